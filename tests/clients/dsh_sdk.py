"""Drives tenon with the published deepseek-harness-sdk, as whichever release is installed expects."""

import json
import os
import shutil
from collections.abc import Callable
from typing import Any

from deepseek_harness import DeepSeekHarness
from deepseek_harness.errors import JsonRpcError

TENON = shutil.which("tenon")
CAN_RESUME = hasattr(DeepSeekHarness, "resume_session")
LAUNCH: dict[str, Any] = (
    {"dsh_bin": TENON, "dsh_home": os.environ["TENON_HOME"]} if CAN_RESUME else {"launch_args_override": (TENON, "sdk")}
)


def script(*replies: dict[str, object]) -> str:
    return json.dumps(replies)


def refusal(work: Callable[[], object]) -> str:
    try:
        work()
    except JsonRpcError as error:
        return str(error)
    raise AssertionError("it was not refused")


with DeepSeekHarness(**LAUNCH, max_tokens=500) as harness:
    write = ["write", {"file_path": "note.txt", "content": "榫卯\n"}]
    first = harness.run(script({"calls": [write]}, {"reasoning": "Hm", "text": "Wrote 榫卯"}), session_id="first")
    assert (first.final_response, first.finish_reason) == ("Wrote 榫卯", "completed"), first
    with open("note.txt", encoding="utf-8") as note:
        assert note.read() == "榫卯\n"
    assert harness.run(script({"status": 400, "text": "No"})).finish_reason == "error"

    task = {"description": "Help", "prompt": script({"text": "From the child"}), "run_in_background": False}
    parent = harness.run(script({"calls": [["subagent", task]]}, {"text": "$result"}))
    assert "From the child" in parent.final_response, parent
    methods = [notification.method for notification in parent.notifications]
    start, end = methods.index("subagent.started"), methods.index("subagent.finished")
    finished: Any = parent.notifications[end].payload
    assert (finished["status"], finished["stopReason"], finished["provider"]) == ("ok", "completed", "spawn")
    assert (finished["parentSessionId"], finished["agentId"]) == (parent.session_id, finished["childSessionId"])
    assert finished["lastAssistantMessage"] == [{"type": "text", "text": "From the child"}]
    payloads: list[Any] = [notification.payload for notification in parent.notifications]
    own = [at for at, it in enumerate(payloads) if it.get("sessionId") == finished["agentId"] and "event" in it]
    assert start < own[0] and own[-1] < end, methods
    assert [payloads[at]["event"]["seq"] for at in own] == list(range(len(own)))
    assert "turn/end" in [payloads[at]["event"]["type"] for at in own]

with DeepSeekHarness(**LAUNCH) as harness:
    session = harness.resume_session("first") if CAN_RESUME else harness.start_session("first")
    assert "note.txt" in session.run(script({"text": "$said"})).final_response
    if CAN_RESUME:
        assert session.get_working_directory() == session.set_working_directory(".") == os.getcwd()
        assert "missing" in refusal(lambda: harness.resume_session("missing"))

unknown = DeepSeekHarness(**LAUNCH, provider="nobody")
assert "nobody" in refusal(unknown.start)
unknown.close()
print("All checks passed")
