"""What a user says about a workflow or a tool, and how a call to it is read."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.secrets import REDACTED, could_be_secret, is_secret_name
from onrecord.domain.values import subjects_in
from onrecord.runtime.workflows.snapshots import Snapshot, snapshot

Names = str | Iterable[str] | None
NOT_GIVEN: Any = object()


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def pick(value: Any, path: str) -> Any:
    """The field at a path such as `claim.id`, from each item where it meets a list."""
    for name in path.split("."):
        if isinstance(value, list):
            value = [pick(item, name) for item in value]
        else:
            value = value.get(name) if isinstance(value, Mapping) else None
    return value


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
        return {
            name: REDACTED if isinstance(value, str) and is_secret_name(name) and could_be_secret(value) else value
            for name, value in bound.arguments.items()
        }

    def subjects(self, *sources: Any) -> list[str]:
        return [one for path in self.subject for source in sources for one in subjects_in(pick(source, path))]


@dataclass(eq=False)
class Workflow(Declared):
    decision: str | None = None
    evaluators: list[Any] = field(default_factory=list)
    allow: list[str] = field(default_factory=list)

    def check(self) -> None:
        known = self.signature.parameters
        for name in (path.partition(".")[0] for path in self.subject):
            if name not in known:
                raise BadInput(f"The subject {name!r} is no argument of {self.name}. {suggestion(name, known)}")

    def given(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Snapshot:
        """A default that cannot be recorded, such as a client, is left to the frozen code to supply."""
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

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        arguments = {name: value for name, value in self.arguments(args, kwargs).items() if name not in ("self", "cls")}
        request = snapshot(arguments)["value"]
        returns = self.signature.return_annotation not in (inspect.Signature.empty, None, "None", type(None))
        return {
            "name": self.name,
            "request": request,
            "read_only": self.read_only,
            "subjects": self.subjects(request),
            "stand_in": None if self.dry_run is NOT_GIVEN else snapshot(self.dry_run),
            "returns": returns,
        }


def joined(pieces: list[Any]) -> Any:
    """The output of a workflow that yields."""
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces
