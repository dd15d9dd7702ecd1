import json

from tenon import register
from wit_world.imports import log, messages, registry, streams
from wit_world.imports.tenon_host_types import Parcel

register("llm/adapter", "my-plugin")


class Adapter:
    def send(self, adapter: registry.Entry, route: str, request: log.Request) -> streams.Reply:
        """Returns at once. The task in `Worker.run` writes the reply while the loop reads it."""
        return streams.produce_reply("answer", Parcel(route, [request.share()]))

    def discover(self, adapter: registry.Entry, route: str) -> list[str]:
        return [json.dumps({"id": "echo"})]


class Worker:
    def run(self, name: str, input: Parcel) -> Parcel:
        request = log.Request.from_shared(input.handles[0])
        reply = streams.ReplyWriter.from_shared(input.handles[-1])
        # A real adapter would call `tenon.fetch` here, and translate what comes back.
        history = request.messages(0, request.length())
        said = [message for message in history if isinstance(message.source, messages.Source_User)]
        text = "".join(block.value for block in said[-1].content if isinstance(block, messages.Block_Text))
        reply.write([messages.Chunk_Text(messages.Delta(0, text))])
        reply.write([messages.Chunk_Finish(messages.Finish(messages.FinishReason_Stop(), None))])
        return Parcel("", [])
