"""Stands in for E2B on loopback: the sandbox API, and the process service inside a sandbox.

`stand_in.py ROOT KEY` prints its port, and then a line for each event in a sandbox's life. Programs run
on this machine, with ROOT/user as their home. Creating ROOT/expire ends every sandbox. Messages are read
and written by the official SDK's own classes, so one that the real service would not know is refused.
"""

import base64
import contextlib
import itertools
import json
import os
import queue
import secrets
import signal
import struct
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO, Any

from e2b.api.client.models import NewSandboxV2
from e2b.envd.process import process_pb

ROOT, KEY = Path(sys.argv[1]), sys.argv[2]


@dataclass
class Sandbox:
    expires: float
    token: str = field(default_factory=secrets.token_hex)
    processes: dict[int, subprocess.Popen[bytes]] = field(default_factory=dict)


SANDBOXES: dict[str, Sandbox] = {}
NUMBERS = itertools.count(1)


def delete(name: str) -> None:
    for process in list(SANDBOXES.pop(name).processes.values()):
        process.terminate()
    print("deleted", name, flush=True)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def answer(self, status: int, value: object = None) -> None:
        body = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def body(self) -> bytes:
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        sizes = iter(lambda: int(self.rfile.readline(), 16), 0)
        whole = b"".join(self.rfile.read(size + 2)[:-2] for size in sizes)
        self.rfile.readline()
        return whole

    def route(self) -> None:
        body, expire_all = self.body(), (ROOT / "expire").exists()
        (ROOT / "expire").unlink(missing_ok=True)
        for name in [name for name, sandbox in list(SANDBOXES.items()) if expire_all or sandbox.expires < time.time()]:
            delete(name)
        if "sandboxes" in self.path:
            self.control(body)
        else:
            self.inside(body)

    do_GET = do_POST = do_DELETE = route

    def control(self, body: bytes) -> None:
        if self.headers["X-API-Key"] != KEY:
            return self.answer(401, {"code": 401, "message": "Invalid API key"})
        if (self.command, self.path) == ("POST", "/v2/sandboxes"):
            wanted, name = NewSandboxV2.from_dict(json.loads(body)), str(next(NUMBERS))
            if wanted.additional_properties:
                return self.answer(400, {"code": 400, "message": f"unknown: {wanted.additional_properties}"})
            SANDBOXES[name] = Sandbox(time.time() + (wanted.timeout or 300))
            print(f"created {name} internet={wanted.allow_internet_access}", flush=True)
            made = {"templateID": wanted.template_id, "sandboxID": name, "clientID": "local", "envdVersion": "0.6.4"}
            return self.answer(201, {**made, "envdAccessToken": SANDBOXES[name].token})
        name, _, action = self.path.removeprefix("/sandboxes/").partition("/")
        if name in SANDBOXES and (self.command, action) == ("DELETE", ""):
            delete(name)
        elif name in SANDBOXES and (self.command, action) == ("POST", "timeout"):
            SANDBOXES[name].expires = time.time() + json.loads(body)["timeout"]
            print("renewed", name, flush=True)
        else:
            return self.answer(404, {"code": 404, "message": "sandbox not found"})
        self.answer(204)

    def inside(self, body: bytes) -> None:
        sandbox = SANDBOXES.get(self.headers["E2b-Sandbox-Id"])
        if sandbox is None or self.headers["E2b-Sandbox-Port"] != "49983":
            return self.answer(502, {"code": 502, "message": "The sandbox was not found"})
        if self.headers["X-Access-Token"] != sandbox.token or KEY in str(self.headers):
            return self.answer(401, {"code": "unauthenticated", "message": "a wrong token, or the API key"})
        if self.path == "/health":
            return self.answer(204)
        method = self.path.removeprefix("/process.Process/")
        if self.headers["Content-Type"] != ("application/connect+json" if method == "Start" else "application/json"):
            return self.answer(415)
        request = getattr(process_pb, f"{method}Request").from_json(body[5:] if method == "Start" else body)
        if method == "Start":
            return self.start(sandbox, request)
        process = sandbox.processes.get(request.process.selector.value)
        if process is None:
            return self.answer(404, {"code": "not_found", "message": "process not found"})
        try:
            if method == "SendSignal":
                process.send_signal(int(request.signal))
            elif process.stdin is None:
                raise ValueError("stdin is not enabled")
            elif method == "SendInput":
                process.stdin.write(request.input.input.value)
                process.stdin.flush()
            else:
                process.stdin.close()
        except (OSError, ValueError) as error:
            return self.answer(500, {"code": "internal", "message": str(error)})
        self.answer(200, {})

    def start(self, sandbox: Sandbox, request: Any) -> None:
        home, wanted = ROOT / "user", request.process
        process = subprocess.Popen(
            [wanted.cmd, *wanted.args],
            cwd=home / wanted.cwd,
            env={"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(ROOT / "tmp"), **wanted.envs},
            stdin=subprocess.PIPE if request.stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        sandbox.processes[process.pid] = process
        events: queue.Queue[dict[str, Any] | None] = queue.Queue(64)

        def pump(name: str, stream: IO[bytes]) -> None:
            while chunk := os.read(stream.fileno(), 32 << 10):
                events.put({"data": {name: base64.b64encode(chunk).decode()}})
            events.put(None)

        for output in (("stdout", process.stdout), ("stderr", process.stderr)):
            threading.Thread(target=pump, args=output, daemon=True).start()
        self.send_response(200)
        self.send_header("Content-Type", "application/connect+json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.event({"start": {"pid": process.pid}})
        self.event({"keepalive": {}})
        for _stream in range(2):
            for event in iter(events.get, None):
                self.event(event)
        code = process.wait()
        del sandbox.processes[process.pid]
        status = f"exit status {code}" if code >= 0 else f"signal: {signal.Signals(-code).name}"
        self.event({"end": {"exitCode": max(code, -1), "exited": code >= 0, "status": status}})
        self.chunk(struct.pack(">BI", 2, 2) + b"{}")
        self.chunk(b"")

    def event(self, event: dict[str, Any]) -> None:
        message = process_pb.StartResponse.from_json(json.dumps({"event": event})).to_json().encode()
        self.chunk(struct.pack(">BI", 0, len(message)) + message)

    def chunk(self, data: bytes) -> None:
        # As with the real service, a program runs on when its client has gone.
        with contextlib.suppress(OSError):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
