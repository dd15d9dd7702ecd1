from typing import Annotated

from tenon import tool


@tool
def greet(name: Annotated[str, "Who to greet."]) -> str:
    """Greet someone by name."""
    return f"Hello, {name}!"
