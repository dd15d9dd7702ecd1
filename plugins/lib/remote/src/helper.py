"""The far end of a link: serves file requests, or runs one program, over its standard streams.

It is sent anew with each connection, so nothing is installed. A frame is a line of JSON, followed by
as many bytes as its `size` says. It needs Python 3.8 and nothing beyond the standard library.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import heapq
import json
import os
import queue
import re
import select
import signal
import stat
import struct
import subprocess
import sys
import termios
import threading
import time
from typing import Any, Callable, Dict, Iterator, NoReturn, Pattern, Tuple

Json = Dict[str, Any]
# An ignore file's line: its directory, its pattern, and whether it is negated or only for directories.
Rule = Tuple[str, Pattern[str], bool, bool]

VERSION_CONTROL = {".git", ".hg", ".svn", ".jj", ".bzr"}
SEARCH_SECONDS = 35
MAX_SEARCHED_BYTES = 256 << 20
ERRORS = {
    errno.ENOENT: ("NotFound", "FS_NOT_FOUND"),
    errno.ENOTDIR: ("Invalid", "FS_NOT_DIRECTORY"),
    errno.EACCES: ("Denied", "FS_PERMISSION_DENIED"),
    errno.EROFS: ("Denied", "FS_PERMISSION_DENIED"),
}


class Refusal(Exception):
    """Its arguments are an error's kind, code and message."""


def send(header: Json, payload: bytes = b"") -> None:
    line = json.dumps({**header, "size": len(payload)}, ensure_ascii=False).encode(errors="replace")
    sys.stdout.buffer.write(line + b"\n" + payload)
    sys.stdout.buffer.flush()


def frames() -> Iterator[tuple[Json, bytes]]:
    """Ends with the connection. A frame that was cut short is never given out."""
    for line in sys.stdin.buffer:
        if not line.endswith(b"\n"):
            return
        header = json.loads(line)
        payload = sys.stdin.buffer.read(header["size"])
        if len(payload) < header["size"]:
            return
        yield header, payload


# Files


def places(workspace: str) -> Json:
    home = os.path.realpath(os.path.expanduser("~"))
    workspace = os.path.realpath(os.path.join(home, os.path.expanduser(workspace)))
    if not os.path.isdir(workspace):
        raise Refusal("Unavailable", "REMOTE_WORKSPACE", f"{workspace} is no directory there; create it, or set `cwd`")
    temp = os.path.join(os.path.realpath(os.environ.get("TMPDIR") or "/tmp"), f"tenon-{os.geteuid()}")
    os.makedirs(temp, 0o700, exist_ok=True)
    found = os.lstat(temp)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise Refusal("Failed", "FS_IO_ERROR", f"{temp} is not private to you; remove it")
    return {"workspace": workspace, "home": home, "temp": temp}


def kind_of(mode: int) -> str:
    return {stat.S_IFREG: "File", stat.S_IFDIR: "Directory", stat.S_IFLNK: "Link"}.get(stat.S_IFMT(mode), "Other")


def describe(found: os.stat_result) -> Json:
    return {
        "kind": kind_of(found.st_mode),
        "size": found.st_size,
        "modified": max(found.st_mtime_ns // 1_000_000, 0),
        "mode": stat.S_IMODE(found.st_mode),
        "version": f"{found.st_ino:x}-{found.st_size:x}-{found.st_mtime_ns:x}-{found.st_ctime_ns:x}",
    }


def resolve(path: str) -> Json:
    real = os.path.realpath(path)
    try:
        return {"path": real, "info": describe(os.stat(real))}
    except FileNotFoundError:
        return {"path": real, "info": None}


def require_regular(path: str, found: os.stat_result) -> os.stat_result:
    if not stat.S_ISREG(found.st_mode):
        raise Refusal("Invalid", "FS_NOT_REGULAR_FILE", f"{path} is not a regular file")
    return found


def read(path: str, offset: int, limit: int) -> tuple[Json, bytes]:
    require_regular(path, os.lstat(path))
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        found = os.fstat(file.fileno())
        file.seek(min(offset, found.st_size))
        return describe(found), file.read(min(limit, found.st_size))


def list_directory(path: str) -> list[Json]:
    entries = sorted(os.scandir(path), key=lambda entry: entry.name)
    return [{"name": entry.name, "kind": kind_of(entry.stat(follow_symlinks=False).st_mode)} for entry in entries]


def check(path: str, expected: str | Json) -> os.stat_result | None:
    found = require_regular(path, os.lstat(path)) if os.path.lexists(path) else None
    if expected not in ("Anything", {"Version": describe(found)["version"]} if found else "Absent"):
        raise Refusal("Conflict", "FS_STALE_VERSION", f"{path} has changed since it was read; read it again")
    return found


@contextlib.contextmanager
def guarded(path: str, expected: str | Json) -> Iterator[None]:
    """Each connection is a process of its own, so racing writers meet at a lock on the directory."""
    directory = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Network file systems have no such locks.
            fcntl.flock(directory, fcntl.LOCK_EX)
        check(path, expected)
        yield
    finally:
        os.close(directory)


def write(path: str, expected: str | Json, payload: bytes) -> Json:
    old, directory = check(path, expected), os.path.dirname(path)
    os.makedirs(directory, exist_ok=True)
    if old and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
    reproducible = old and os.geteuid() in (0, old.st_uid) and os.access(directory, os.W_OK)
    if old and (old.st_nlink > 1 or not reproducible):
        with guarded(path, expected), open(path, "r+b") as file:
            file.write(payload)
            file.truncate()
        return describe(os.lstat(path))
    staged = os.path.join(directory, f".tenon-{os.urandom(6).hex()}.tmp")
    try:
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666), "wb") as new:
            new.write(payload)
            new.flush()
            if old:
                with contextlib.suppress(OSError, AttributeError):  # Not all can be set, and not everywhere.
                    os.chown(staged, old.st_uid, old.st_gid)
                    for name in os.listxattr(path):
                        os.setxattr(staged, name, os.getxattr(path, name))
                os.chmod(staged, stat.S_IMODE(old.st_mode))
            os.fsync(new.fileno())
            with guarded(path, expected):
                os.rename(staged, path)
                return describe(os.fstat(new.fileno()))
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(staged)


def remove(path: str, expected: str | Json) -> None:
    with guarded(path, expected):
        os.unlink(path)


# Search


def glob_pattern(glob: str, alternatives: bool = True) -> Pattern[str]:
    """Matches relative paths. A glob with no slash matches names at any depth."""
    words = {"**/": "(?:.*/)?", "/**": "/.*", "*": "[^/]*", "?": "[^/]"}
    words.update({"{": "(?:", "}": ")", ",": "|"} if alternatives and "{" in glob else {})

    def translate(token: str) -> str:
        if token == "[":
            raise re.error("unclosed character class")
        return re.sub(r"^\[!", "[^", token) if token[0] == "[" else words.get(token) or re.escape(token[-1])

    tokens = re.findall(r"\*\*/|/\*\*$|\[[^\]]+\]|\\.|.", re.sub(r"^\.?/", "", glob), re.DOTALL)
    return re.compile(("" if "/" in glob else "(?:.*/)?") + "".join(map(translate, tokens)), re.DOTALL)


def ignore_rules(directory: str) -> list[Rule]:
    rules = []
    for name in (".git/info/exclude", ".gitignore", ".ignore"):
        with contextlib.suppress(OSError, Refusal):
            for line in read(os.path.join(directory, name), 0, 1 << 20)[1].decode("utf-8-sig", "replace").splitlines():
                glob = line.rstrip().lstrip("!")
                with contextlib.suppress(re.error):
                    if glob and line[0] != "#":
                        pattern = glob_pattern(glob.rstrip("/"), alternatives=False)
                        rules.append((os.path.join(directory, ""), pattern, line[0] == "!", glob[-1] == "/"))
    return rules


def walk(start: str, skip: list[str], hidden_too: bool, glob: str) -> Iterator[str]:
    """The files and links that match, and that no ignore file names."""
    wanted, prefix, closed = glob_pattern(glob), len(os.path.join(start, "")), {path.lower() for path in skip}
    if not stat.S_ISDIR(os.lstat(start).st_mode):
        yield start
        return
    above = [start]
    while above[0] != "/" and not os.path.exists(os.path.join(above[0], ".git")):
        above.insert(0, os.path.dirname(above[0]))
    pending = [(start, [rule for parent in above[:-1] if above[0] != "/" for rule in ignore_rules(parent)])]
    while pending:
        directory, rules = pending.pop()
        rules = rules + ignore_rules(directory)
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(directory)):
                path, is_directory = entry.path, entry.is_dir(follow_symlinks=False)
                if entry.name in VERSION_CONTROL or path.lower() in closed or (entry.name[0] == "." and not hidden_too):
                    continue
                verdicts = (
                    negated
                    for base, pattern, negated, only_directories in reversed(rules)
                    if (is_directory or not only_directories) and pattern.fullmatch(path, len(base))
                )
                if not next(verdicts, True):
                    continue
                if is_directory:
                    pending.append((path, rules))
                elif entry.is_file() and wanted.fullmatch(path, prefix):
                    yield path


def find_names(query: Json, skip: list[str]) -> Json:
    found = []
    for path in walk(query["path"], skip, True, query["pattern"]):
        with contextlib.suppress(OSError):
            found.append((-os.lstat(path).st_mtime_ns, path))
    return {"paths": [path for _, path in heapq.nsmallest(query["max_paths"], found)], "total": len(found)}


def find_lines(query: Json, skip: list[str]) -> Json:
    if re.search(r"\[:\^?[a-z]+:\]", query["pattern"]):
        raise re.error("classes such as [:alpha:] do not work on a remote machine; use a range")
    pattern = re.compile(query["pattern"], re.MULTILINE | (re.IGNORECASE if query["ignore_case"] else 0))
    include, context, width = query["include"] or "*", query["context"], query["max_line_bytes"]
    files, total = [], 0
    for path in sorted(walk(query["path"], skip, "/." in "/" + include, include)):
        try:
            content = read(path, 0, MAX_SEARCHED_BYTES)[1]
        except (OSError, Refusal):
            continue
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
        text = text.replace("\r\n", "\n")
        if not text or "\0" in text or not pattern.search(text):
            continue
        lines = (text[:-1] if text[-1] == "\n" else text).split("\n")
        matches = [at for at, line in enumerate(lines) if pattern.search(line)]
        shown = set(matches[: max(query["max_matches"] - total, 0)])
        total += len(matches)
        near = {line for at in shown for line in range(max(at - context, 0), min(at + context + 1, len(lines)))}
        kept = [(at, lines[at].encode()) for at in sorted(near)]
        found = [
            {
                "number": at + 1,
                "text": line[:width].decode(errors="ignore"),
                "matched": at in shown,
                "cut": len(line) > width,
            }
            for at, line in kept
        ]
        files += [{"path": path, "lines": found}] if found else []
    return {"files": files, "total": total}


# Programs


class Program:
    """One program and all that it starts, which end with the connection."""

    def __init__(self, argv: list[str], cwd: str, env: list[list[str]], wiring: str | Json) -> None:
        # With SSH_CLIENT set, every `bash -c` would run the account's .bashrc.
        secret = re.compile("KEY|PASSWORD|PASSWD|SECRET|TOKEN|^SSH_AUTH_SOCK$|^SSH2?_CLIENT$", re.IGNORECASE)
        variables = {name: value for name, value in os.environ.items() if not secret.search(name)}
        variables.update((name, value) for name, value in env)
        with contextlib.suppress(ImportError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER: orphans stay ours.
        self.terminal = isinstance(wiring, dict)
        if isinstance(wiring, dict):
            self.input, stdin = os.openpty()
            self.resize(wiring["Terminal"])
            stdout = stderr = stdin
            self.outputs = {self.input: "stdout"}
        else:
            (stdin, self.input), (out, stdout) = os.pipe(), os.pipe()
            err, stderr = (out, stdout) if wiring == "Merged" else os.pipe()
            self.outputs = {err: "stderr", out: "stdout"}
        self.child = subprocess.Popen(
            argv,
            cwd=cwd,
            env=variables,
            stdin=stdin if self.terminal or wiring == "Pipes" else subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            # No thread has been started yet.
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if self.terminal else None,  # noqa: PLW1509
        )
        for descriptor in {stdin, stdout, stderr}:
            os.close(descriptor)
        self.typed: queue.Queue[bytes] = queue.Queue()
        self.status: int | None = None
        self.terminating = False

    def resize(self, window: Json) -> None:
        fcntl.ioctl(self.input, termios.TIOCSWINSZ, struct.pack("4H", window["rows"], window["columns"], 0, 0))

    def signal_all(self, number: int) -> bool:
        """Whether anything was there to signal."""
        parents: dict[int, list[int]] = {}
        for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else []):
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
                parents.setdefault(int(file.read().rpartition(b")")[2].split()[1]), []).append(int(name))
        targets, reached = parents.get(os.getpid(), []) if parents else [-self.child.pid], False
        for target in targets:
            targets += parents.get(target, [])
            with contextlib.suppress(OSError):
                os.kill(target, number)
                reached = True
        return reached

    def end(self, *_: object) -> NoReturn:
        for _attempt in range(100):
            if not self.signal_all(signal.SIGKILL):
                break
            time.sleep(0.01)
        os._exit(0)

    def obey(self) -> None:
        for order, payload in frames():
            with contextlib.suppress(OSError, KeyError):
                if "stdin" in order:
                    self.typed.put(payload)
                elif "resize" in order:
                    self.resize(order["resize"])
                elif "signal" in order:
                    group = os.tcgetpgrp(self.input) if self.terminal else 0
                    os.killpg(group if group > 1 else self.child.pid, signal.Signals[order["signal"]])
                elif "terminate" in order:
                    self.terminating = True
                    self.signal_all(signal.SIGHUP if self.terminal else signal.SIGTERM)
                    threading.Timer(order["terminate"] / 1000, self.signal_all, [signal.SIGKILL]).start()
                elif "release" in order and (self.status is None or self.terminal):
                    break
        self.end()

    def feed(self) -> None:
        with contextlib.suppress(OSError), open(self.input, "wb", closefd=not self.terminal) as file:
            for typed in iter(self.typed.get, b""):
                file.write(typed)
                file.flush()

    def reap(self, wake: int) -> None:
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == self.child.pid:
                    self.status = status
                os.write(wake, b".")

    def forward(self, woken: list[int], timeout: float | None) -> bool:
        """Passes on the output that is there, and says whether there was any."""
        ready = select.select([*self.outputs, *woken], [], [], timeout)[0]
        for descriptor in ready:
            try:
                chunk = os.read(descriptor, 1 << 16)
            except OSError:  # How a terminal ends.
                chunk = b""
            if not chunk:
                del self.outputs[descriptor]
            elif descriptor in self.outputs:
                send({"stream": self.outputs[descriptor]}, chunk)
        return bool(ready)

    def run(self) -> NoReturn:
        woken, wake = os.pipe()
        try:
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, self.end)
            for work in (self.obey, self.feed, lambda: self.reap(wake)):
                threading.Thread(target=work, daemon=True).start()
            send({"result": {"Ok": None}})
            while self.status is None or (self.terminating and self.signal_all(0)):
                self.forward([woken], None if self.status is None else 0.1)
            lingers, status = self.signal_all(0), self.status
            # What is left running may never stop printing.
            rounds = 0
            while (rounds < 32 or not lingers) and self.forward([], 0):
                rounds += 1
            killer = {int(known): known.name for known in signal.Signals}.get(os.WTERMSIG(status), "SIGKILL")
            how = {"signal": killer} if os.WIFSIGNALED(status) else {"code": os.WEXITSTATUS(status)}
            send({"exit": {**how, "lingers": lingers}})
            while lingers and (self.forward([woken], 5) and self.outputs or self.signal_all(0)):
                pass
            # E2B may drop what a program printed just before it ended.
            time.sleep(2)
        finally:
            self.end()


def spawn(**launch: Any) -> NoReturn:
    try:
        program = Program(**launch)
    except (OSError, ValueError) as error:
        raise Refusal("NotFound", "PROCESS_NOT_FOUND", f"cannot run {launch['argv'][0]}: {error}") from error
    program.run()


OPERATIONS: dict[str, Callable[..., Any]] = {
    "places": places,
    "resolve": resolve,
    "real_paths": lambda paths: [os.path.realpath(path) for path in paths],
    "read": read,
    "list_directory": list_directory,
    "write": write,
    "remove": remove,
    "create_directory": lambda path: os.makedirs(path, exist_ok=True),
    "glob": find_names,
    "grep": find_lines,
    "spawn": spawn,
}


def serve() -> None:
    # A login script may have printed something first.
    print("\ntenon-helper-ready", flush=True)
    for request, payload in frames():
        name, arguments = request["operation"], request["arguments"]
        # Nothing else stops a search whose caller has gone.
        signal.alarm(SEARCH_SECONDS if name in ("glob", "grep") else 0)
        try:
            value = OPERATIONS[name](**arguments, **({"payload": payload} if name == "write" else {}))
        except Refusal as error:
            failure = error.args
        except re.error as error:
            failure = ("Invalid", "SEARCH_INVALID_PATTERN", f"the pattern is not valid: {error}")
        except OSError as error:
            known = ERRORS.get(error.errno or 0, ("Failed", "FS_IO_ERROR"))
            failure = (*known, f"{arguments.get('path') or error.filename}: {error.strerror}")
        else:
            failure = ()
        signal.alarm(0)
        if failure:
            send({"result": {"Err": dict(zip(("kind", "code", "message"), failure))}})
        elif name == "read":
            send({"result": {"Ok": value[0]}}, value[1])
        else:
            send({"result": {"Ok": value}})


if __name__ == "__main__":
    serve()
