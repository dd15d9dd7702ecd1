"""Python functions as tools."""

import asyncio
import inspect
import json
from collections.abc import Callable
from typing import Any, cast


async def call(function: Callable[..., object], *arguments: object) -> object:
    """Call a function of either kind. A plain one runs in a thread, so that it holds nothing up."""
    result = await asyncio.to_thread(function, *arguments)
    return await result if inspect.isawaitable(result) else result


class Tool:
    """A function that the model can call. Its type hints give the parameters, and its docstring the description.

    With `parallel`, calls may overlap. With `read_only`, it is also allowed in plan mode. `timeout` is in seconds.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *,
        name: str | None = None,
        description: str | None = None,
        parallel: bool = False,
        read_only: bool = False,
        timeout: float | None = None,
    ) -> None:
        # Importing it takes longer than starting tenon, so only programs with tools do.
        from pydantic import TypeAdapter

        self.name = name or function.__name__
        description = description or inspect.getdoc(function)
        if not description:
            raise ValueError(f"the tool {self.name} needs a docstring or a description, which the model reads")
        self._adapter: TypeAdapter[Any] = TypeAdapter(cast(Any, function))
        parameters = self._adapter.json_schema()
        if parameters.get("type") != "object":
            raise ValueError(f"every parameter of the tool {self.name} must be one that can be passed by name")
        self._required: list[str] = parameters.get("required", [])
        self.definition: dict[str, object] = {
            "name": self.name,
            "description": description,
            "parameters": parameters,
            "parallel": parallel,
            "readOnly": read_only,
            "timeoutMs": None if timeout is None else round(timeout * 1000),
        }

    async def invoke(self, arguments: dict[str, object]) -> dict[str, object]:
        """Convert the arguments to the function's types, call it, and give the protocol's result."""
        from pydantic_core import to_jsonable_python

        # Models write null for a parameter that they mean to leave out.
        arguments = {key: value for key, value in arguments.items() if value is not None or key in self._required}
        returned = await call(self._adapter.validate_python, arguments)
        value = to_jsonable_python(returned, inf_nan_mode="strings", fallback=str)
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return {"content": [{"type": "text", "text": text}], "value": None if isinstance(value, str) else value}
