"""A guard rail against slips. It sees only the names that the file tools are given, not links or shell commands."""

from pathlib import PurePosixPath
from posixpath import normpath
from typing import Any

from tenon import config
from tenon.policy import Decision, ask, deny, policy


def decide(tool: str, arguments: Any) -> Decision | None:
    if tool not in ("write", "edit"):
        return None
    path = PurePosixPath(normpath(arguments["file_path"]))
    if any(map(path.match, config().get("deny", []))):
        return deny(f"{path} is protected")
    if any(map(path.match, config().get("ask", []))):
        return ask(f"{path} changes only with approval")
    return None


PreExecute = policy(decide)
