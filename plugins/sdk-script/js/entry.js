// What componentize-qjs is given. It looks here for an object for each export of the world.

import * as plugin from "../../../plugin.js";
import { tools } from "./tenon.js";

export * from "../../../plugin.js";
export { lifecycle, tools as tool } from "./tenon.js";

// A call must let go of the handles that it was lent, even if a closure or a variable still has them.
for (const implementation of [tools, ...Object.values(plugin)].filter((value) => value instanceof Object)) {
  for (const [name, method] of Object.entries(implementation).filter(([, value]) => value instanceof Function)) {
    implementation[name] = (...values) => {
      try {
        return method.apply(implementation, values);
      } finally {
        for (const value of values) value?.[Symbol.dispose]?.();
      }
    };
  }
}
