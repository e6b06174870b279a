"""An operation is something that a node can be asked to do: a typed function, declared once in its feature.

`command`, `query` and `procedure` declare one, and their `Options` say who may call it. Its HTTP route, its
Python method, its function in the sandbox and its dashboard role all derive from that declaration. With no
options only the owner can call it, on a running node.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Concatenate, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import SkipJsonSchema

from holon_node.core.errors import HolonError
from holon_node.core.holons import find_holon
from holon_node.core.joint_decisions import Joint
from holon_node.core.large_data import in_slices, packing, unpacking
from holon_node.core.loading import Loading
from holon_node.core.problems import describe
from holon_node.core.runtime import Runtime
from holon_node.core.steps import OWNER, Cause, Scope, Step
from holon_protocol.packed import any_is_packed
from holon_protocol.payloads import Fields, fields_of, gather, payload_weight
from holon_protocol.slices import SLICE

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

Role = Literal["view", "operate", "own"]  # of a dashboard login
Deliver = Callable[[R], Awaitable[None]]

# Annotates a keyword parameter that the node fills in. No help or description shows it, so it is not public.
INTERNAL: Any = SkipJsonSchema()  # type: ignore[type-arg]


@dataclass(frozen=True)
class Call:
    """Who calls, and as which holon. `acting` is a name or an id, and None picks the only holon."""

    runtime: Runtime
    acting: str | None = None
    source: str = OWNER
    cause: Cause | None = None

    @cached_property
    def holon_id(self) -> str:
        return find_holon(self.runtime.view, self.acting)

    @property
    def person(self) -> str | None:
        """Who uses the owner's rights on the dashboard. The source stays `owner`, which workflows match."""
        return None

    def scope(self) -> Scope:
        return Scope(self.runtime, self.runtime.view, self.holon_id)

    async def decide(self, decide: Callable[[Step], T], joint: Joint | None = None) -> T:
        holon_id = self.holon_id
        return await self.runtime.writer.decide(
            lambda transaction: decide(Step(self.runtime, transaction, holon_id, self.source, self.cause)),
            joint,
        )


class Signature:
    """What a function takes and gives, as models. Its first `given` parameters are the node's to fill."""

    token: "Exposure | None" = None  # what a token needs to call it. None closes it to tokens

    def __init__(self, name: str, function: Callable[..., Any], given: int) -> None:
        self.name = name
        self.summary = inspect.getdoc(function) or ""
        self.module = function.__module__
        self._function = function
        whole = inspect.signature(function)
        self.parameters = whole.replace(parameters=list(whole.parameters.values())[given:])

    @cached_property
    def public(self) -> list[inspect.Parameter]:
        every = self.parameters.parameters.values()
        return [each for each in every if INTERNAL not in getattr(each.annotation, "__metadata__", ())]

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self._function, include_extras=True)

    @cached_property
    def arguments(self) -> type[BaseModel]:
        fields: dict[str, Any] = {
            name: (self.hints[name], ... if each.default is each.empty else each.default)
            for name, each in self.parameters.parameters.items()
        }
        title = self.name.replace(".", " ").replace("_", " ").title().replace(" ", "") + "Arguments"
        return create_model(title, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)

    @cached_property
    def shape(self) -> Fields | None:
        """Where its arguments have payloads, if anywhere."""
        shapes = {name: shape for name, shape in fields_of(self.arguments).shapes.items() if shape}
        return Fields(shapes) if shapes else None

    async def packed(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """With large payloads measured, checked and encoded in slices, ahead of the decision."""
        if self.shape is None or payload_weight(arguments, self.shape) <= SLICE:
            return arguments
        packed: dict[str, Any] = await in_slices(packing(gather(dict(arguments), self.shape)))
        return packed

    def check(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return vars(self.arguments.model_validate(arguments))
        except ValidationError as error:
            problems = describe(error, self.arguments)
            raise HolonError(
                "invalid", " ".join(f"{each.key}: {each.text}" for each in problems[:3])
            ) from None


@dataclass(frozen=True)
class GrantScope:
    """What may follow the colon in a grant for an operation, like the stream in `events:readings`."""

    noun: str  # what a scope is, for people
    parse: Callable[[str], str]  # returns a scope's one spelling, or raises ValueError
    argument: str | None = None  # the argument that holds the scope which a call needs
    is_list: bool = False  # that argument lists scopes, and with none the call needs the unscoped grant
    # Finds the needed scope where that takes a look-up. It gets the arguments and the granted scopes.
    resolve: Callable[[Scope, dict[str, Any], list[str]], str | None] | None = None
    # Cuts a result down to the granted scopes. With it, a call may leave the argument out.
    narrow: Callable[[Any, list[str]], Any] | None = None


@dataclass(frozen=True)
class Exposure:
    """Lets sandboxed code or a program's token call an operation, if it holds the grant."""

    effect: Literal["read", "idempotent", "once"]  # tells recovery whether it may repeat a call
    # The operation's name, if empty. `configure:roles` needs that scope, and `configure:*` any scope.
    grant: str = ""
    scope: GrantScope | None = None
    by_name: bool = False  # code writes `outputs.valve.on(60)` for `outputs.on("valve", 60)`
    # A `once` call whose repeat costs but harms nothing. Recovery replays its result, and is never in doubt.
    repeatable: bool = False
    agent_action: bool = False  # an agent's Task tool offers it too
    without: tuple[str, ...] = ()  # arguments that only the owner may give

    @property
    def permission(self) -> str:
        return self.grant.partition(":")[0]

    @property
    def fixed_scope(self) -> str:
        return self.grant.partition(":")[2]


class Options(TypedDict, total=False):
    """The keywords of `command`, `query` and `procedure`. Each default is the one that allows least."""

    on_node: bool  # its Python method is on `Node`, not on `Holon`
    method: str  # that method's name, where it is not the operation's
    has_method: bool  # False for what only the Python API itself calls
    offline: bool  # it also works on a stopped node's home
    creates_home: bool  # offline, it may be the first command, and then makes the home
    after_loading: bool  # it consults trust, so just after a start it waits until the evidence is loaded
    role: Role  # the least role that may call it from the dashboard
    # As which holons a role below `own` may call it. mine: the person's own. shared: that, and each holon
    # that is no person's. any: all, because the operation filters its answer itself.
    holons: Literal["mine", "shared", "any"]
    # When the dashboard records who called it on a holon that is not theirs. "after" is for what must work
    # on a full disk, and records every call.
    audit: Literal["before", "after", "never"]
    verb: str  # for that record's sentence: "anna asked to VERB"
    as_person: bool  # from the dashboard, it runs with the person as its source, and not as the owner
    code: Exposure  # opens it to sandboxed code, and to tokens
    token: Exposure  # opens it to tokens alone


# The operations that code may call, added as each is declared. Grants are validated inside pydantic models
# and in files that are checked with no node, where no `Features` is at hand.
EXPOSED: dict[str, Exposure] = {}


def _named(exposure: Exposure | None, name: str) -> Exposure | None:
    return exposure and replace(exposure, grant=exposure.grant or name)


class Operation(Signature, Generic[P, R]):
    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        run: Callable[..., Awaitable[R]],
        options: Options,
        is_one_decision: bool = False,
    ) -> None:
        super().__init__(name, function, given=1)
        self._run = run
        self.is_one_decision = is_one_decision
        self.on_node = options.get("on_node", False)
        self.method = options.get("method", name) if options.get("has_method", True) else None
        self.offline = options.get("offline", False)
        self.creates_home = options.get("creates_home", False)
        self._after_loading = options.get("after_loading", False)
        self.role = options.get("role", "own")
        self.holons = options.get("holons", "mine")
        self.audit = options.get("audit", "before")
        self.verb = options.get("verb")
        self.as_person = options.get("as_person", False)
        self.code = _named(options.get("code"), name)
        self.token = _named(options.get("token"), name) or self.code
        if self.code is not None:
            EXPOSED[name] = self.code

    @cached_property
    def result(self) -> TypeAdapter[R]:
        return TypeAdapter(self.hints["return"])

    async def run(self, call: Call, arguments: Mapping[str, Any]) -> R:
        result = await self.run_packed(call, arguments)
        return await in_slices(unpacking(result)) if any_is_packed() else result

    async def run_packed(self, call: Call, arguments: Mapping[str, Any]) -> R:
        """Leaves large data in the result packed, for a caller that only writes it out."""
        if self._after_loading:
            await call.runtime.part(Loading).wait_for(call.holon_id)
        return await self._run(call, **self.check(await self.packed(arguments)))

    def within(self, step: Step, arguments: Mapping[str, Any]) -> R:
        """Makes a command part of a decision that is under way. Large data in its result stays packed."""
        assert self.is_one_decision
        result: R = self._function(step, **self.check(arguments))
        return result


class Feed(Signature, Generic[P, R]):
    """Delivers items until its caller goes away. It first delivers None, once it has started well."""

    def __init__(
        self,
        name: str,
        item: type[R],
        function: Callable[Concatenate[Call, Deliver[R | None], P], Awaitable[None]],
        cursor: Callable[[R], int] | None = None,
        token: Exposure | None = None,
    ) -> None:
        super().__init__(name, function, given=2)
        self.item = item
        self.cursor = cursor  # gives the `after` that resumes the feed behind an item
        self.token = _named(token, name)  # its scope's `narrow` gets each item, and returns None to drop it

    async def run(self, call: Call, arguments: Mapping[str, Any], deliver: Deliver[R | None]) -> None:
        async def deliver_unpacked(item: R | None) -> None:
            await deliver(await in_slices(unpacking(item)) if any_is_packed() else item)

        await self.run_packed(call, arguments, deliver_unpacked)

    async def run_packed(self, call: Call, arguments: Mapping[str, Any], deliver: Deliver[R | None]) -> None:
        await self._function(call, deliver, **self.check(arguments))


@dataclass(frozen=True)
class Jointly:
    """How calls of a command that wait together are decided at once (`joint_decisions.py`)."""

    key: Callable[[dict[str, Any]], object]  # from a call's arguments. None if it must be decided alone
    decide: Callable[[Step, list[dict[str, Any]]], Sequence[Any]]

    def joint_for(self, call: Call, arguments: dict[str, Any]) -> Joint | None:
        if (key := self.key(arguments)) is None:
            return None
        acting = call.holon_id, call.source, call.cause
        return Joint(
            (self.decide, acting, key),
            arguments,
            lambda transaction, calls: self.decide(Step(call.runtime, transaction, *acting), calls),
        )


def command(
    name: str, jointly: Jointly | None = None, **options: Unpack[Options]
) -> Callable[[Callable[Concatenate[Step, P], R]], Operation[P, R]]:
    """One decision inside the transaction. It returns once that is on disk."""

    def declare(function: Callable[..., R]) -> Operation[P, R]:
        async def run(call: Call, **arguments: Any) -> R:
            joint = None if jointly is None else jointly.joint_for(call, arguments)
            return await call.decide(lambda step: function(step, **arguments), joint)

        return Operation(name, function, run, options, is_one_decision=True)

    return declare


def query(
    name: str, **options: Unpack[Options]
) -> Callable[[Callable[Concatenate[Scope, P], R]], Operation[P, R]]:
    """Reads what has been committed."""

    def declare(function: Callable[..., R]) -> Operation[P, R]:
        async def run(call: Call, **arguments: Any) -> R:
            return function(call.scope(), **arguments)

        return Operation(name, function, run, options)

    return declare


def procedure(
    name: str, **options: Unpack[Options]
) -> Callable[[Callable[Concatenate[Call, P], Awaitable[R]]], Operation[P, R]]:
    """Waits for something, or concerns the whole node."""
    return lambda function: Operation(name, function, function, options)
