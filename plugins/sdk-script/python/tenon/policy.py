"""Policy for tool calls. The world must import and export `tenon:tools/pre-execute`."""

from collections.abc import Callable
from typing import Any

from wit_world.imports import log, pre_execute, registry
from wit_world.imports.pre_execute import Decision
from wit_world.imports.pre_execute import Decision_Ask as ask
from wit_world.imports.pre_execute import Decision_Deny as deny
from wit_world.imports.tenon_host_types import Next

from . import arguments

__all__ = ["Decision", "ask", "deny", "policy"]


def policy(decide: Callable[[str, Any], Decision | None]) -> type:
    """Makes the `PreExecute` export from a function of a tool's name and arguments.

    It returns `deny(reason)`, `ask(reason)` or None. The stricter of its decision and the other policies' holds.
    """

    class PreExecute:
        def intercept(
            self, next: Next, session: log.Session, tool: registry.Entry, call: log.Call, decision: Decision
        ) -> Decision:
            others = pre_execute.intercept(next, session, tool, call, decision)
            return others if isinstance(others, deny) else decide(tool.name(), arguments(call)) or others

    return PreExecute
