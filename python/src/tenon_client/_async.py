"""The client, for asyncio."""

import asyncio
import os
import uuid
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import TYPE_CHECKING, cast

from ._connection import Connection
from ._tools import Tool, call
from ._types import Approval, Choice, ClosedError, Event, Json, Options, Prompt, Question, Result, TurnError

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AsyncTenon:
    """A tenon process, which runs any number of sessions at once. Use it with `async with`."""

    def __init__(self, **options: "Unpack[Options]") -> None:
        if unknown := options.keys() - Options.__annotations__:
            raise TypeError(f"there is no option {min(unknown)}; the options are {', '.join(Options.__annotations__)}")
        self._options = options
        self._tools: dict[str, Tool] = {}
        self._started: Connection | None = None

    async def __aenter__(self) -> "Self":
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(self) -> None:
        if self._started:
            return
        options = self._options
        self._started = await Connection.start(
            _command(options), _cwd(options), {**os.environ, **options.get("env", {})}, self._serve
        )
        try:
            await self._started.request("initialize", **_initialization(options))
            if "tools" in options:
                await self.set_tools(options["tools"])
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Stop running turns and end the process. Sessions stay stored."""
        connection, self._started = self._started, None
        if connection:
            await connection.close()

    async def set_tools(self, tools: Sequence[Tool | Callable[..., object]]) -> None:
        """Replace the tools that this program supplies, in every session."""
        wrapped = [tool if isinstance(tool, Tool) else Tool(tool) for tool in tools]
        await self._connection.request("tools/register", tools=[tool.definition for tool in wrapped])
        # A call of one that has gone may be on its way.
        self._tools |= {tool.name: tool for tool in wrapped}

    def session(self, id: str | None = None) -> "AsyncSession":
        """The session of this id, which its first prompt creates if there is none."""
        return AsyncSession(self, id or str(uuid.uuid4()))

    async def resume(self, id: str) -> "AsyncSession":
        """A stored session. It is an error if there is none."""
        await self._connection.request("session/resume", sessionId=id)
        return AsyncSession(self, id)

    async def run(self, prompt: Prompt) -> Result:
        """Do one task in a session of its own, which can be resumed."""
        session = self.session()
        try:
            return await session.run(prompt)
        finally:
            # A program that runs thousands of tasks should not keep them all in memory.
            if self._started:
                self._started.notify("session/close", sessionId=session.id)

    @property
    def _connection(self) -> Connection:
        if not self._started:
            raise ClosedError("tenon is not running; use `with`, or call start()", "CLOSED")
        return self._started

    async def _serve(self, method: str, params: Json) -> Json:
        session_id = params["sessionId"]
        match method:
            case "tool/call":
                return await self._tools[params["name"]].invoke(params["arguments"])
            case "approval/request":
                request = Approval(session_id, params["toolName"], params["reason"], params["preview"], params["rule"])
                verdict = await call(self._options["approve"], request)
                if verdict == "session":
                    return {"outcome": "allowed-for-session"}
                return {"outcome": "allowed-once" if verdict is True else "rejected"}
            case "questions/request":
                return {"answers": [await self._ask(session_id, question) for question in params["questions"]]}
        raise LookupError(f"this client has no method {method}")

    async def _ask(self, session_id: str, asked: Json) -> Json:
        choices = [Choice(choice["label"], choice["description"]) for choice in asked["choices"]]
        question = Question(session_id, asked["text"], asked["detail"], choices, asked["multiSelect"])
        answer = await call(self._options["answer"], question)
        given = [answer] if isinstance(answer, str) else list(cast(Sequence[str], answer))
        labels = {choice.label for choice in choices}
        custom = "\n".join(text for text in given if text not in labels)
        return {"id": asked["id"], "selected": [text for text in given if text in labels], "custom": custom or None}


class AsyncSession:
    """One conversation."""

    def __init__(self, tenon: AsyncTenon, id: str) -> None:
        self._tenon = tenon
        self.id = id

    async def run(self, prompt: Prompt) -> Result:
        """Send a prompt, and wait until the agent is idle. A failed turn raises `TurnError`."""
        events = [event async for event in self.stream(prompt)]
        replies = (event.data["message"]["content"] for event in events if event.type == "assistant/message")
        texts = ("".join(block["text"] for block in reply if block["type"] == "text") for reply in replies)
        endings = [event.data["reason"]["kind"] for event in events if event.type == "turn/end"]
        said = [text for text in texts if text.strip()]
        return Result(self.id, said[-1] if said else "", endings[-1] if endings else "aborted", events)

    async def stream(self, prompt: Prompt) -> AsyncGenerator[Event, None]:
        """As `run`, event by event. Cancelling the task while it waits here stops the turn; `break` does not."""
        connection = self._tenon._connection
        is_received, failure = False, None
        with connection.listen(self.id) as notifications:
            try:
                receipt = await connection.request("session/prompt", sessionId=self.id, contentBlocks=_blocks(prompt))
                while params := await notifications.get():
                    if "event" not in params:
                        if is_received and params["status"] == "idle":
                            break
                        continue
                    event = Event(*(params["event"][key] for key in ("type", "seq", "time", "data")))
                    is_received = is_received or _is_receipt(event, receipt["messageId"])
                    if is_received:
                        failure = event.data["reason"].get("error") if event.type == "turn/end" else failure
                        yield event
                else:
                    raise connection.closed_error()
            except asyncio.CancelledError:
                connection.notify("session/cancel", sessionId=self.id)
                raise
        if failure:
            raise TurnError(failure["message"], failure["code"])

    async def steer(self, prompt: Prompt) -> None:
        """Give the agent a message before its next step."""
        await self._request("session/steer", contentBlocks=_blocks(prompt))

    async def cancel(self) -> None:
        """Stop the turn, and discard the messages that wait."""
        await self._request("session/cancel")

    async def command(self, line: str) -> str:
        """Run a slash command, such as `/compact`, and return what it says."""
        return str((await self._request("session/command", line=line))["text"])

    async def fork(self, id: str | None = None) -> "AsyncSession":
        """A new session that starts with this one's finished turns."""
        return AsyncSession(self._tenon, (await self._request("session/fork", newSessionId=id))["sessionId"])

    async def close(self) -> None:
        """Stop the session and free its memory. It stays stored, and a later prompt opens it again."""
        await self._request("session/close")

    async def _request(self, method: str, **params: object) -> Json:
        return await self._tenon._connection.request(method, sessionId=self.id, **params)


def _blocks(prompt: Prompt) -> list[Json]:
    return [{"type": "text", "text": prompt}] if isinstance(prompt, str) else [dict(block) for block in prompt]


def _is_receipt(event: Event, message_id: str) -> bool:
    return event.type == "agent/inbox/spliced" and any(it["id"] == message_id for it in event.data["inserted"])


def _cwd(options: Options) -> str:
    return os.path.realpath(options.get("cwd", "."))


def _command(options: Options) -> list[str]:
    program = os.fspath(options.get("program", "tenon"))
    patches = (f"--patch={os.path.abspath(patch)}" for patch in options.get("patches", ()))
    # Relative paths mean what they do in this process, not in `cwd`.
    return [os.path.abspath(program) if os.sep in program else program, "sdk", *patches]


def _initialization(options: Options) -> Json:
    return {
        "model": options.get("model"),
        "reasoningEffort": options.get("reasoning_effort"),
        "capabilities": {"approvals": "approve" in options, "questions": "answer" in options, "awaitSubagents": True},
        "options": {
            "preset": options.get("preset"),
            "permission": options.get("permission"),
            "plan": options.get("plan"),
            "allowNetwork": options.get("allow_network"),
            "addDirs": [os.path.abspath(path) for path in options.get("add_dirs", ())],
            "maxSteps": options.get("max_steps"),
            "maxTokens": options.get("max_tokens"),
            "timeoutMs": round(options["timeout"] * 1000) if "timeout" in options else None,
        },
    }
