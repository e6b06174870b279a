"""A holon's workspace: the folder that its code and commands work in, and who may change what there."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from holon_node.automation.sandbox.grant_syntax import inner_path, whole_path
from holon_node.core.config import Section, Settings
from holon_node.core.steps import Scope, Step
from holon_node.core.tables import table_of
from holon_protocol.values import Items, Text, Value

GIT = ".git"  # always protected: a hook that code wrote there would run outside the sandbox

InnerPaths = Annotated[
    tuple[Annotated[Text, Field(max_length=255), AfterValidator(inner_path)], ...], Field(max_length=64)
]


def _pattern(typed: str) -> str:
    return f"/{inner_path(typed.lstrip('/'))}" if typed.startswith("/") else inner_path(typed)


class WorkspaceSettings(Settings):
    path: Annotated[Text, Field(max_length=4096), AfterValidator(whole_path)] | None = None
    protected: Annotated[
        tuple[Annotated[Text, Field(max_length=255), AfterValidator(_pattern)], ...], Field(max_length=64)
    ] = ()
    owns: InnerPaths = ()

    @model_validator(mode="after")
    def _has_a_folder(self) -> Self:
        if self.path is None and (self.protected or self.owns):
            raise ValueError('name the folder too, like path = "~/projects/site"')
        return self


SECTION = Section("workspace", WorkspaceSettings)


class Workspace(Value):
    holon: str
    name: str  # the holon's
    path: str
    protected: Items[str] = ()
    owns: Items[str] = ()  # if any, it changes only these, and no other holon here does
    read_only: bool = False
    lenders: Items[str] = ()  # its parent, grandparent and so on. It may write to what they own

    @property
    def root(self) -> Path:
        return Path(os.path.realpath(self.path))

    @property
    def owned(self) -> list[Path]:
        return [self.root / each for each in self.owns]

    def protects(self, inner: PurePath) -> str | None:
        """As in .gitignore, a pattern with no slash matches at any depth. Some disks ignore case."""
        parts = [each.casefold() for each in inner.parts]
        for pattern in (GIT, *self.protected):
            wanted = PurePath(pattern.casefold().lstrip("/")).parts
            if _begins_with(parts, wanted if "/" in pattern else ("**", *wanted)):
                return pattern
        return None

    def holds(self, path: Path) -> bool:
        """A worktree lies in its repository's .git, and is no part of what anyone owns there."""
        return any(_within(path, each) and GIT not in path.parts[len(each.parts) :] for each in self.owned)


WORKSPACES = table_of("workspaces", Workspace)


def _begins_with(parts: Sequence[str], wanted: Sequence[str]) -> bool:
    """`**` stands for any number of folders."""
    ends = {0}
    for each in wanted:
        if each == "**":
            ends = set(range(min(ends), len(parts) + 1)) if ends else ends
        else:
            ends = {at + 1 for at in ends if at < len(parts) and fnmatchcase(parts[at], each)}
    return bool(ends)


def _within(path: Path, folder: Path) -> bool:
    return PurePath(str(path).casefold()).is_relative_to(str(folder).casefold())


def of(scope: Scope) -> Workspace | None:
    return scope.get(WORKSPACES)


def reconfigure(step: Step) -> None:
    settings, before = SECTION.of(step), of(step)
    if settings.path is not None:
        step.put(WORKSPACES, b"", Workspace(holon=step.id, name=step.holon.name, **dict(settings)))
    elif before is not None and not before.lenders:
        step.put(WORKSPACES, b"", None)


def _others(scope: Scope, ours: Workspace | None) -> Iterator[Workspace]:
    kin = (scope.id,) if ours is None else (ours.holon, *ours.lenders)
    return (each for _, each in scope.view.scan(WORKSPACES) if each.owns and each.holon not in kin)


def _lent_by(scope: Scope, ours: Workspace) -> Iterator[Workspace]:
    return (each for _, each in scope.view.scan(WORKSPACES) if each.holon in ours.lenders)


def rival_of(scope: Scope, wanted: Workspace) -> Workspace | None:
    """A holon that owns some of what `wanted` would."""
    for other in _others(scope, wanted):
        if any(map(other.holds, wanted.owned)) or any(map(wanted.holds, other.owned)):
            return other
    return None


def objection_to_writing(scope: Scope, ours: Workspace | None, path: Path) -> str | None:
    """Why the path may not be changed, under any grant, or None. Its symbolic links are already resolved."""
    if ours is not None and _within(path, ours.root):
        if ours.read_only:
            return f"{ours.name} may only read its workspace"
        if pattern := ours.protects(PurePath(*path.parts[len(ours.root.parts) :])):
            return f"{pattern} is protected"
        if ours.owns and not ours.holds(path):
            return f"{ours.name} owns only {', '.join(ours.owns)}"
    elif ours is not None and GIT in map(str.casefold, path.parts):
        return f"{GIT} is protected"
    elif ours is not None and any(_within(path, each.root) for each in _lent_by(scope, ours)):
        return f"{ours.name} works in a copy of it"
    owner = next((each for each in _others(scope, ours) if each.holds(path)), None)
    return None if owner is None else f"{owner.name} owns it{' until it ends' if owner.lenders else ''}"
