"""The JSON Schema of a function's parameters, from their annotations."""

import inspect
from collections.abc import Callable
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

Schema = dict[str, Any]

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


def parameters(function: Callable[..., Any]) -> Schema:
    hints = get_type_hints(function, include_extras=True)
    listed = inspect.signature(function).parameters
    required = [name for name, parameter in listed.items() if parameter.default is parameter.empty]
    return _object({name: hints.get(name, Any) for name in listed}, required)


def _object(hints: dict[str, Any], required: list[str]) -> Schema:
    return {"type": "object", "properties": {name: _schema(hint) for name, hint in hints.items()}, "required": required}


def _schema(hint: Any) -> Schema:
    origin, inner = get_origin(hint), get_args(hint)
    if origin is Annotated:
        # Text is a description, and a dict holds further keywords, such as `minimum`.
        notes = [note if isinstance(note, dict) else {"description": str(note)} for note in inner[1:]]
        return _schema(inner[0]) | {key: value for note in notes for key, value in note.items()}
    if origin in (Required, NotRequired):
        return _schema(inner[0])
    if origin in (Union, UnionType):
        choices = [_schema(choice) for choice in inner if choice is not NoneType]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}
    if origin is Literal:
        return _schema(type(inner[0])) | {"enum": list(inner)}
    if origin is list:
        return {"type": "array", "items": _schema(inner[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": _schema(inner[1])}
    if is_typeddict(hint):
        return _object(get_type_hints(hint, include_extras=True), sorted(hint.__required_keys__))
    if hint is Any:
        return {}
    if hint in _TYPES:
        return {"type": _TYPES[hint]}
    raise TypeError(f"a tool cannot take {hint!r}; use str, int, float, bool, list, dict, Literal or a TypedDict")
