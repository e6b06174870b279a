"""A thin layer over typer, which gives a command its `Client` and the options that configure it.

A command whose first parameter is `client: Client` gets `--as` and `--json`, after its own options. One that
concerns the whole node says `client: NodeClient`, and gets only `--json`. Any other is left as it is.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, TypeVar

import typer

from holon_node.cli.client import Client, home_of
from holon_node.cli.options import As, Json

NodeClient = Annotated[Client, "without --as"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_CONTEXT = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)
_AS = inspect.Parameter("acting", inspect.Parameter.KEYWORD_ONLY, annotation=As, default=None)
_JSON = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, annotation=Json, default=False)


class Commands(typer.Typer):
    """Its decorators return the function as it was written, so one command can call another."""

    def command(self, name: str | None = None, **settings: Any) -> Callable[[_Function], _Function]:
        return _decorator(super().command(name, **settings))

    def callback(self, **settings: Any) -> Callable[[_Function], _Function]:
        return _decorator(super().callback(**settings))


def _decorator(register: Callable[[Any], object]) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        register(_with_client(function) if "client" in function.__annotations__ else function)
        return function

    return decorate


def _with_client(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as typer must see it: with the shared options in place of `client`."""
    own = dict(inspect.signature(function).parameters)
    shared = [_AS, _JSON] if own.pop("client").annotation is Client else [_JSON]
    wants_context = own.pop("context", None) is not None

    @wraps(function)
    def run(context: typer.Context, as_json: bool, acting: str | None = None, **arguments: Any) -> None:
        # `runs` takes both options itself, so they may stand on either side of `show`.
        if context.parent and "acting" in (above := context.parent.params):
            acting, as_json = acting or above["acting"], as_json or above["as_json"]
        if wants_context:
            arguments["context"] = context
        function(Client(home_of(context), acting, as_json), **arguments)

    vars(run)["__signature__"] = inspect.Signature([*own.values(), _CONTEXT, *shared])
    return run
