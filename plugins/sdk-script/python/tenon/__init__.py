"""Write plugins for tenon in Python.

A tool is a function with `@tool`. Every interface that `world.wit` imports is also a module of `wit_world.imports`,
and a class in `plugin.py` with the name of an exported interface implements it.
"""

import inspect
import json
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from componentize_py_types import Err
from wit_world.imports import context, http, log, messages, registry, streams
from wit_world.imports.tenon_host_types import Error, ErrorKind
from wit_world.imports.tenon_tools_types import Outcome

from .schema import parameters

Function = Callable[..., Any]

_MAX_RESPONSE_BYTES = 16 << 20
_registrations: list[registry.Registration] = []
_tools: dict[str, Function] = {}


def tool(
    function: Function | None = None, *, parallel: bool = False, read_only: bool = False, timeout_ms: int | None = None
) -> Function:
    """Offers a function to the model, which reads its name, docstring and annotations.

    It returns text, or anything else that has a JSON form. An exception becomes a failed result.
    """

    def offer(function: Function) -> Function:
        data = {"description": inspect.getdoc(function) or "", "parameters": parameters(function)}
        traits = {"parallel": parallel, "readOnly": read_only, "timeoutMs": timeout_ms}
        register("tools/tool", function.__name__, data | traits)
        _tools[function.__name__] = function
        return function

    return offer(function) if function else offer


def register(kind: str, name: str, data: Mapping[str, Any] | None = None) -> None:
    """Adds an entry to the registry, such as a `prompt/section`. Call it while the module loads."""
    _registrations.append(registry.Registration(kind, name, json.dumps(data or {})))


def config() -> Any:
    """The row's configuration."""
    return json.loads(context.config())


def failure(code: str, message: str) -> Err[Error]:
    """An exception that an export can raise, and that its caller gets as an error."""
    return Err(Error(ErrorKind.FAILED, code, message, None))


@dataclass
class Response:
    status: int
    headers: dict[str, str]
    body: bytes

    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.body)


def fetch(
    url: str,
    *,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    secrets: Mapping[str, tuple[str, str]] | None = None,
    body: bytes | None = None,
) -> Response:
    """An HTTP request to a granted host. It follows no redirect.

    `secrets` gives headers that the host fills in: `{"authorization": ("Bearer ", "WEATHER_KEY")}`.
    """
    fields = [http.Field(name, value) for name, value in (headers or {}).items()]
    hidden = [http.SecretField(name, prefix, secret) for name, (prefix, secret) in (secrets or {}).items()]
    request = http.HttpRequest(method, url, fields, hidden, None, False, None)
    response = http.send(request, None if body is None else streams.Buffer(body))
    content = response.body.read_all(_MAX_RESPONSE_BYTES)
    received = {field.name: field.value for field in response.headers}
    return Response(response.status, received, content.read(0, content.size()))


def arguments(call: log.Call) -> Any:
    """A call's arguments."""
    return json.loads(call.arguments().strip() or "{}")


class Lifecycle:
    def activate(self, config: str) -> list[registry.Registration]:
        return _registrations


class Tool:
    def invoke(self, tool: registry.Entry, call: log.Call) -> Outcome:
        function = _tools[tool.name()]
        given = arguments(call)
        # Null means left out, unless there is no default to fall back on.
        accepted = {
            name: given.get(name)
            for name, parameter in inspect.signature(function).parameters.items()
            if given.get(name) is not None or parameter.default is parameter.empty
        }
        try:
            result = function(**accepted)
            if isinstance(result, Outcome):
                return result
            value = None if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
        except Err:
            raise
        except Exception as error:
            traceback.print_exc()
            raise failure("FAILED", f"{type(error).__name__}: {error}") from error
        return Outcome([messages.Block_Text(value or result)], None, value, None, [], False, None)
