"""JSON-RPC with a `tenon sdk` process."""

import asyncio
import contextlib
import itertools
import json
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence

from ._types import ClosedError, Json, RequestError

MAX_SENT_BYTES = 32 << 20
MAX_RECEIVED_BYTES = 1 << 30
EXIT_SECONDS = 10
log = logging.getLogger("tenon_client")

Server = Callable[[str, Json], Awaitable[Json]]
"""Answers tenon's requests, given the method and its params."""


class Connection:
    def __init__(self, process: asyncio.subprocess.Process, serve: Server) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._stdin, self._serve = process, process.stdin, serve
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Json | None]] = {}
        self._serving: dict[str, asyncio.Task[None]] = {}
        self._listeners: dict[str, list[asyncio.Queue[Json | None]]] = {}
        self._stderr: deque[str] = deque(maxlen=20)
        self._has_ended = False
        self._reader = asyncio.create_task(self._read(process.stdout, process.stderr))

    @classmethod
    async def start(cls, command: Sequence[str], cwd: str, env: Mapping[str, str], serve: Server) -> "Connection":
        pipe = asyncio.subprocess.PIPE
        try:
            # In a session of its own, Ctrl-C reaches only Python, which decides what to stop.
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=cwd,
                env=env,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                limit=MAX_RECEIVED_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            raise ClosedError(f"cannot start tenon: {error}; check `program` and `cwd`", "NOT_STARTED") from error
        return cls(process, serve)

    async def request(self, method: str, **params: object) -> Json:
        number = next(self._ids)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            self._send({"id": number, "method": method, "params": params})
            response = await self._waiting[number]
        finally:
            del self._waiting[number]
        if response is None:
            raise self.closed_error()
        if error := response.get("error"):
            raise RequestError(error["message"], error["data"]["code"])
        return dict(response["result"])

    def notify(self, method: str, **params: object) -> None:
        with contextlib.suppress(ClosedError):
            self._send({"method": method, "params": params})

    @contextlib.contextmanager
    def listen(self, session_id: str) -> Iterator["asyncio.Queue[Json | None]"]:
        """The params of a session's notifications, and None when tenon has gone."""
        queue: asyncio.Queue[Json | None] = asyncio.Queue()
        self._listeners.setdefault(session_id, []).append(queue)
        try:
            yield queue
        finally:
            self._listeners[session_id].remove(queue)
            if not self._listeners[session_id]:
                del self._listeners[session_id]

    async def close(self) -> None:
        """At the end of its input tenon stops its sessions, stores them and exits."""
        self._stdin.close()
        await asyncio.wait([self._reader], timeout=EXIT_SECONDS)
        if self._process.returncode is None:
            self._process.kill()
        await self._reader

    def closed_error(self) -> ClosedError:
        status = "" if self._process.returncode is None else f" with status {self._process.returncode}"
        return ClosedError("\n".join([f"tenon has exited{status}", *self._stderr]), "CLOSED")

    def _send(self, message: Json) -> None:
        if self._has_ended:
            raise self.closed_error()
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, allow_nan=False).encode(errors="replace")
        # Tenon would skip it without knowing whom to answer.
        if len(line) >= MAX_SENT_BYTES:
            raise RequestError("the message is larger than 32 MiB; put it in a file, and name that", "LINE_TOO_LONG")
        # Otherwise tenon is on its way out, and the reader says so.
        if not self._stdin.is_closing():
            self._stdin.write(line + b"\n")

    async def _read(self, stdout: asyncio.StreamReader, stderr: asyncio.StreamReader) -> None:
        warnings = asyncio.create_task(self._log(stderr))
        try:
            # A line with no end was cut short by the process's own end.
            while (line := await stdout.readline()).endswith(b"\n"):
                self._take(json.loads(line))
        except ValueError as error:
            self._stderr.append(f"its output is not the SDK protocol: {error}")
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            await stdout.read()
        finally:
            await self._process.wait()
            await warnings
            self._end()

    def _end(self) -> None:
        self._has_ended = True
        for future in self._waiting.values():
            if not future.done():
                future.set_result(None)
        for queue in itertools.chain.from_iterable(self._listeners.values()):
            queue.put_nowait(None)
        for task in self._serving.values():
            task.cancel()

    async def _log(self, stderr: asyncio.StreamReader) -> None:
        async for line in stderr:
            self._stderr.append(line.decode(errors="replace").rstrip())
            log.warning("tenon: %s", self._stderr[-1])

    def _take(self, message: Json) -> None:
        match message:
            case {"id": str(key), "method": method, "params": params}:
                self._serving[key] = asyncio.create_task(self._answer(key, method, params))
                self._serving[key].add_done_callback(lambda _: self._serving.pop(key))
            case {"id": int(number)} if number in self._waiting and not self._waiting[number].done():
                self._waiting[number].set_result(message)
            case {"method": "$/cancel_request", "params": {"requestId": key}} if key in self._serving:
                self._serving[key].cancel()
            case {"params": {"sessionId": session_id} as params}:
                for queue in self._listeners.get(session_id, ()):
                    queue.put_nowait(params)

    async def _answer(self, key: str, method: str, params: Json) -> None:
        try:
            self._send({"id": key, "result": await self._serve(method, params)})
        except Exception as error:
            log.debug("%s failed", method, exc_info=True)
            with contextlib.suppress(ClosedError):
                self._send(
                    {"id": key, "error": {"code": -32603, "message": f"{type(error).__name__}: {error}"[:20_000]}}
                )
