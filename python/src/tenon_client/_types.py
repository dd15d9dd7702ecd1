"""What callers pass in and get back."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

from ._tools import Tool

Json: TypeAlias = dict[str, Any]
Path: TypeAlias = str | PathLike[str]
Prompt: TypeAlias = str | Sequence[Mapping[str, Any]]
"""Text, or content blocks such as `{"type": "image", "data": BASE64}`."""
Verdict: TypeAlias = bool | Literal["session"]
"""True allows one call, and "session" also remembers the request's rule. Anything else rejects."""


@dataclass(frozen=True, slots=True)
class Event:
    """An entry of a session's log."""

    type: str
    seq: int
    time: int
    data: Json

    @property
    def text_delta(self) -> str:
        """What this event adds to the reply that is streaming, if anything."""
        return self._delta("text-delta")

    @property
    def reasoning_delta(self) -> str:
        return self._delta("reasoning-delta")

    def _delta(self, kind: str) -> str:
        is_kind = self.type == "assistant/chunk" and self.data["chunk"]["type"] == kind
        return str(self.data["chunk"]["text"]) if is_kind else ""


@dataclass(frozen=True, slots=True)
class Result:
    """What a prompt led to, until the agent was idle."""

    session_id: str
    text: str
    """The last thing that the model said."""
    finish_reason: str
    """`completed`, `aborted` after a cancel or a timeout, `blocked` by a budget or a policy, or `max-tokens`."""
    events: list[Event] = field(repr=False)


@dataclass(frozen=True, slots=True)
class Approval:
    """A call that needs more rights than the session has."""

    session_id: str
    tool_name: str
    reason: str
    preview: str
    """The command, the diff or the arguments."""
    rule: str | None
    """What the verdict "session" would allow from now on."""


@dataclass(frozen=True, slots=True)
class Choice:
    label: str
    description: str | None


@dataclass(frozen=True, slots=True)
class Question:
    """Something that the agent asks the user."""

    session_id: str
    text: str
    detail: str | None
    """Markdown to read first, such as a plan."""
    choices: list[Choice]
    multi_select: bool


Answer: TypeAlias = str | Sequence[str]
"""A choice's label, several labels, or free text."""


class Options(TypedDict, total=False):
    """The keyword arguments of `Tenon` and `AsyncTenon`. What is left out follows tenon's own settings."""

    cwd: Path
    model: str
    reasoning_effort: str
    preset: str
    permission: Literal["read-only", "workspace-write", "danger-full-access"]
    plan: bool
    allow_network: bool
    add_dirs: Sequence[Path]
    max_steps: int
    max_tokens: int
    timeout: float
    tools: Sequence[Tool | Callable[..., object]]
    approve: Callable[[Approval], Verdict | Awaitable[Verdict]]
    answer: Callable[[Question], Answer | Awaitable[Answer]]
    program: Path
    patches: Sequence[Path]
    env: Mapping[str, str]


class TenonError(Exception):
    """The base of this package's errors. `code` is a stable name, such as `SESSION_NOT_FOUND`."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class RequestError(TenonError):
    """Tenon refused a request."""


class TurnError(TenonError):
    """A turn failed, such as when the provider could not be reached. Its session can go on."""


class ClosedError(TenonError):
    """Tenon could not start, or is no longer running."""
