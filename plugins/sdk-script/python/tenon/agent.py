"""Asking the model, for agent loops. The world must import `tenon:llm/models`."""

import json
from collections import defaultdict
from collections.abc import Iterator

from componentize_py_types import Err
from wit_world.imports import log, models
from wit_world.imports import messages as m

from . import failure


def chosen_model(session: log.Session) -> m.CallConfig:
    """The model in the agent's options, else the user's default."""
    options = session.last("agent/options")
    name = json.loads(options.data).get("model", "") if options else ""
    provider, model = name.split("/", 1) if "/" in name else ("", name)
    return models.resolve(m.CallConfig(provider, model, None, None, None, [], None)).config


def ask_model(session: log.Session, header: m.Header) -> tuple[list[m.ToolCall], bool]:
    """Makes one attempt, and logs it. Returns the model's calls, and whether its reply was cut at its limit."""
    session.append([log.LogEntry_RequestHeader(header)], None)
    pieces: dict[int, list[m.Chunk]] = defaultdict(list)
    usage = None
    for chunk in _chunks(session):
        match chunk:
            case m.Chunk_Text() | m.Chunk_Reasoning() | m.Chunk_ToolCall() | m.Chunk_BlockEnd():
                pieces[chunk.value.index].append(chunk)
            case m.Chunk_Usage():
                usage = chunk.value
            case m.Chunk_Finish(m.Finish(m.FinishReason_Error(error))):
                raise Err(error)
            case m.Chunk_Finish(m.Finish(reason, replay)):
                truncated = isinstance(reason, m.FinishReason_MaxTokens)
                # A truncated call may be incomplete.
                blocks = [
                    b for b in map(_block, pieces.values()) if not (truncated and isinstance(b, m.Block_ToolCall))
                ]
                model = m.ModelSource(header.config.provider, header.config.model, None if truncated else replay)
                message = m.Message("", m.Source_Model(model), blocks, None)
                session.append([log.LogEntry_AssistantMessage(log.AssistantMessage(message, usage, None))], None)
                return [block.value for block in blocks if isinstance(block, m.Block_ToolCall)], truncated
    raise failure("STREAM_CLOSED", "the model's reply ended before it was complete")


def _chunks(session: log.Session) -> Iterator[m.Chunk]:
    reply = models.send(session.request(None))
    while chunks := reply.read():
        session.append([log.LogEntry_Chunks(chunks)], None)
        yield from chunks


def _block(pieces: list[m.Chunk]) -> m.Block:
    if ends := [piece.value.block for piece in pieces if isinstance(piece, m.Chunk_BlockEnd)]:
        return ends[0]
    if calls := [piece.value for piece in pieces if isinstance(piece, m.Chunk_ToolCall)]:
        name = next((call.name for call in reversed(calls) if call.name), "")
        return m.Block_ToolCall(m.ToolCall(calls[-1].id, name, "".join(call.arguments for call in calls)))
    text = "".join(piece.value.text for piece in pieces if isinstance(piece, m.Chunk_Text | m.Chunk_Reasoning))
    return m.Block_Text(text) if isinstance(pieces[0], m.Chunk_Text) else m.Block_Reasoning(text)
