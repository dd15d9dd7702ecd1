"""The client for plain code: the asyncio one, on a thread of its own."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ._async import AsyncSession, AsyncTenon
from ._tools import Tool
from ._types import ClosedError, Event, Options, Prompt, Result

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")


class Tenon:
    """A tenon process, which any number of threads can use at once. Use it with `with`."""

    def __init__(self, **options: "Unpack[Options]") -> None:
        self._inner = AsyncTenon(**options)
        self._loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> "Self":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        if self._loop:
            return
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=_spin, args=[self._loop], name="tenon", daemon=True).start()
        try:
            self._wait(self._inner.start())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Stop running turns and end the process. Sessions stay stored."""
        if loop := self._loop:
            self._wait(self._inner.close())
            self._loop = None
            loop.call_soon_threadsafe(loop.stop)

    def set_tools(self, tools: Sequence[Tool | Callable[..., object]]) -> None:
        """Replace the tools that this program supplies, in every session."""
        self._wait(self._inner.set_tools(tools))

    def session(self, id: str | None = None) -> "Session":
        """The session of this id, which its first prompt creates if there is none."""
        return Session(self, self._inner.session(id))

    def resume(self, id: str) -> "Session":
        """A stored session. It is an error if there is none."""
        return Session(self, self._wait(self._inner.resume(id)))

    def run(self, prompt: Prompt) -> Result:
        """Do one task in a session of its own, which can be resumed."""
        return self._wait(self._inner.run(prompt))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        if not self._loop:
            work.close()
            raise ClosedError("tenon is not running; use `with`, or call start()", "CLOSED")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            # After Ctrl-C, this stops the turn.
            future.cancel()


class Session:
    """One conversation."""

    def __init__(self, tenon: Tenon, inner: AsyncSession) -> None:
        self._tenon, self._inner = tenon, inner
        self.id = inner.id

    def run(self, prompt: Prompt) -> Result:
        """Send a prompt, and wait until the agent is idle. A failed turn raises `TurnError`."""
        return self._tenon._wait(self._inner.run(prompt))

    def stream(self, prompt: Prompt) -> Iterator[Event]:
        """As `run`, event by event. Ctrl-C while it waits stops the turn; `break` does not."""
        events = self._inner.stream(prompt)

        async def following() -> Event | None:
            return await anext(events, None)

        while event := self._tenon._wait(following()):
            yield event

    def steer(self, prompt: Prompt) -> None:
        """Give the agent a message before its next step."""
        self._tenon._wait(self._inner.steer(prompt))

    def cancel(self) -> None:
        """Stop the turn, and discard the messages that wait."""
        self._tenon._wait(self._inner.cancel())

    def command(self, line: str) -> str:
        """Run a slash command, such as `/compact`, and return what it says."""
        return self._tenon._wait(self._inner.command(line))

    def fork(self, id: str | None = None) -> "Session":
        """A new session that starts with this one's finished turns."""
        return Session(self._tenon, self._tenon._wait(self._inner.fork(id)))

    def close(self) -> None:
        """Stop the session and free its memory. It stays stored, and a later prompt opens it again."""
        self._tenon._wait(self._inner.close())


def _spin(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    # Other threads may still wait for these.
    if left := asyncio.all_tasks(loop):
        loop.run_until_complete(asyncio.wait(left, timeout=1))
    loop.close()
