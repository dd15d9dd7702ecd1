from typing import Any

from tenon.policy import Decision, deny, policy


def decide(tool: str, arguments: Any) -> Decision | None:
    if tool == "bash" and "git push" in arguments["command"]:
        # `ask` would leave it to the user.
        return deny("pushing is left to people")
    return None


PreExecute = policy(decide)
