"""What a user says about a workflow or a tool, and how a call to it is read."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any
from uuid import UUID

from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.values import subjects_in
from onrecord.workflows.scope import Process
from onrecord.workflows.snapshots import Snapshot, is_record, snapshot
from onrecord.workflows.warning import warn_once

Names = str | Iterable[str] | None
NOT_GIVEN: Any = object()


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def pick(value: Any, path: str) -> Any:
    """Gives the field at a path such as `claim.id`, from each item where it meets a list."""
    for name in path.split("."):
        if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            value = [pick(item, name) for item in value]
        elif isinstance(value, Mapping):
            value = value.get(name)
        else:
            value = None if isinstance(value, str | int | float) else getattr(value, name, None)
    return value


def _subjects_at(source: Any, path: str) -> list[str]:
    """Reads the object itself, so that a property or an ORM's row, which no snapshot holds, still names its subject."""
    try:
        found = snapshot(pick(source, path))
    except Exception:  # the application must not fail because a value of its own resists being read
        return []
    return [] if found["lost"] else subjects_in(found["value"])


@dataclass(eq=False)
class Declared:
    function: Callable[..., Any]
    subject: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.function.__qualname__.rpartition("<locals>.")[2]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return dict(bound.arguments)

    def check_arguments(self, what: str, names: Iterable[str]) -> None:
        for name in names:
            if name not in (known := self.signature.parameters):
                raise BadInput(f"{what} {name!r} is no argument of {self.name}. {suggestion(name, known)}")

    def subjects(self, *sources: Any, warn: bool = True) -> list[str]:
        """Gives the subjects that these name, and warns of a path that leads to none."""
        found = {path: [one for source in sources for one in _subjects_at(source, path)] for path in self.subject}
        for path in (path for path, subjects in found.items() if not subjects and warn and not Process.hosted):
            warn_once(
                f"subject={path!r} of {self.name} led to no value, so a search or an erasure by subject will not find "
                "this execution. Name a field that holds the id."
            )
        return [one for subjects in found.values() for one in subjects]


@dataclass(eq=False)
class Workflow(Declared):
    decision: str | None = None
    evaluators: list[Any] = field(default_factory=list)
    allow: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.check_arguments("The subject", (path.partition(".")[0] for path in self.subject))

    def given(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Snapshot:
        """Snapshots the arguments. A default that cannot be recorded, such as a client, is left to the frozen code."""
        arguments, defaults = self.arguments(args, kwargs), self.signature.parameters
        return snapshot(
            {
                name: value
                for name, value in arguments.items()
                if value is not defaults[name].default or not snapshot(value)["lost"]
            }
        )

    def outcome(self, returned: Any) -> dict[str, Any]:
        output = snapshot(returned)
        decision = pick(output["value"], self.decision) if self.decision else None
        return {"output": output["value"], "lost": output["lost"], "decision": decision}


@dataclass(eq=False)
class Tool(Declared):
    read_only: bool = False
    dry_run: Any = NOT_GIVEN
    ignore: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.check_arguments("The ignored name", self.ignore)
        # Tools that one factory or decorator made share a name, and differ in what they close over.
        self.closure: dict[str, Any] = {}
        code = getattr(self.function, "__code__", None)
        if code and not hasattr(self.function, "__wrapped__"):
            for name, cell in zip(code.co_freevars, self.function.__closure__ or (), strict=True):
                with suppress(ValueError):  # it is not yet bound
                    held = cell.cell_contents
                    if isinstance(held, str | int) or inspect.isfunction(held):
                        self.closure[name] = getattr(held, "__qualname__", held)

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Gives the arguments that are stored and matched."""
        left_out = ("cls", *self.ignore)
        arguments = {name: value for name, value in super().arguments(args, kwargs).items() if name not in left_out}
        return arguments | ({"self": _identity_of(arguments["self"])} if "self" in arguments else {})

    def call(self, arguments: dict[str, Any]) -> dict[str, Any]:
        request = snapshot(arguments | ({"<closure>": self.closure} if self.closure else {}))["value"]
        returns = self.signature.return_annotation not in (inspect.Signature.empty, None, "None", type(None))
        return {
            "name": self.name,
            "request": request,
            "read_only": self.read_only,
            "subjects": self.subjects(arguments, warn=False),
            "stand_in": None if self.dry_run is NOT_GIVEN else snapshot(self.dry_run),
            "returns": returns,
        }


def _identity_of(instance: Any) -> dict[str, Any]:
    """Gives what a method's object was made with, which tells one customer from another, without its clients."""
    made_with = inspect.signature(type(instance).__init__).parameters.keys() | getattr(
        type(instance), "__annotations__", {}
    )
    found = {name: getattr(instance, name, getattr(instance, f"_{name}", None)) for name in sorted(made_with)}
    return {
        name: value for name, value in found.items() if isinstance(value, str | int | UUID | Enum) or is_record(value)
    }


def joined(pieces: list[Any]) -> Any:
    """Gives the output of a workflow that yields."""
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces
