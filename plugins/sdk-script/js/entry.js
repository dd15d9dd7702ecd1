// What componentize-qjs is given. It looks here for an object for each export of the world.

export * from "../../../plugin.js";
export { lifecycle, tools as tool } from "./tenon.js";
