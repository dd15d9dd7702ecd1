import log from "tenon:host/log@0.1.0";
import streams from "tenon:host/streams@0.1.0";
import { register } from "./.tenon-kit/sdk-script/js/tenon.js";

register("llm/adapter", "my-plugin");

export const adapter = {
  // Returns at once. The task in `worker.run` writes the reply while the loop reads it.
  send: (_adapter, route, request) => streams.produceReply("answer", { data: route, handles: [request.share()] }),
  discover: () => [JSON.stringify({ id: "echo" })],
};

export const worker = {
  run(_name, { handles }) {
    const request = log.Request.fromShared(handles[0]);
    const reply = streams.ReplyWriter.fromShared(handles.at(-1));
    // A real adapter would call `fetch` here, and translate what comes back.
    const said = request.messages(0, request.length()).findLast((message) => message.source.tag === "user");
    const text = said.content.flatMap((block) => (block.tag === "text" ? [block.val] : [])).join("");
    reply.write([{ tag: "text", val: { index: 0, text } }]);
    reply.write([{ tag: "finish", val: { reason: { tag: "stop" }, replay: null } }]);
    return { data: "", handles: [] };
  },
};
