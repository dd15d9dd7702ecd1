"""Run the tenon agent harness from Python."""

from ._async import AsyncSession, AsyncTenon
from ._sync import Session, Tenon
from ._tools import Tool
from ._types import (
    Answer,
    Approval,
    Choice,
    ClosedError,
    Event,
    Options,
    Prompt,
    Question,
    RequestError,
    Result,
    TenonError,
    TurnError,
    Verdict,
)

__all__ = [
    "Answer",
    "Approval",
    "AsyncSession",
    "AsyncTenon",
    "Choice",
    "ClosedError",
    "Event",
    "Options",
    "Prompt",
    "Question",
    "RequestError",
    "Result",
    "Session",
    "Tenon",
    "TenonError",
    "Tool",
    "TurnError",
    "Verdict",
]
