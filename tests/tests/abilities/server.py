"""An MCP server on stdio for tests. Its argument, `hang` or `die`, makes it fail at its start."""

import json
import os
import socket
import sys
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]
LONG_NAME = "a_tool.with_a_name_that_is_far_longer_than_any_provider_would_take"
tools = ["pid", "env", "write", "read", "connect", "die", "freeze", "ignore", "grow", "form", "raw", LONG_NAME]
HINTS = {"pid": {"readOnlyHint": True}, "read": {"readOnlyHint": True, "openWorldHint": False}}
cancelled: list[int] = []


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def run(name: str, arguments: Json) -> object:
    match name:
        case "pid":
            return {"pid": os.getpid(), "started": STARTED, "cancelled": cancelled}
        case "env":
            return dict(os.environ)
        case "write":
            return Path(arguments["path"]).expanduser().write_text("x")
        case "read":
            return Path(arguments["path"]).expanduser().read_text()
        case "connect":
            socket.create_connection(("127.0.0.1", arguments["port"]), 5).close()
            return "connected"
        case "die":
            sys.exit("out of luck")
        case "freeze":
            time.sleep(600)
        case "grow":
            tools[tools.index("grow")] = "grown"
            send(method="notifications/tools/list_changed")
        case "form":
            send(id="form", method="elicitation/create", params={"message": "Please", "requestedSchema": arguments})
            return json.loads(input())["result"]
    return f"{name} got {json.dumps(arguments)}"


def answer(method: str, parameters: Json) -> Json:
    if method == "initialize":
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "instructions": "Use me wisely"}
    if method == "tools/list":
        start = int(parameters.get("cursor", 0))
        page = [{"name": name, "annotations": HINTS.get(name, {})} for name in tools[start : start + 5]]
        return {"tools": page, "nextCursor": str(start + 5) if start + 5 < len(tools) else None}
    if method != "tools/call":
        return {}
    if parameters["name"] == "raw":
        return dict(parameters["arguments"])
    try:
        return {"content": [{"type": "text", "text": json.dumps(run(parameters["name"], parameters["arguments"]))}]}
    except OSError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}


STARTED = time.time_ns()
if sys.argv[1:] == ["die"]:
    sys.exit("no token")
if sys.argv[1:] == ["hang"]:
    time.sleep(600)
print("A banner, which is not JSON", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "notifications/cancelled":
        cancelled.append(request["params"]["requestId"])
    elif "id" in request and request["params"].get("name") != "ignore":
        send(id=request["id"], result=answer(request["method"], request["params"]))
