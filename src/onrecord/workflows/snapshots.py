"""Python values as readable JSON, with a note of their types beside it so that they can be rebuilt.

No pickle: stored evidence must stay readable, and must not be able to run code.
"""

import base64
import dataclasses
import math
import os
import sys
from abc import ABC
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import reduce
from importlib import import_module
from pathlib import Path, PurePath
from types import NoneType, SimpleNamespace
from typing import Any, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

from onrecord.domain import errors
from onrecord.domain.limits import MAX_NESTING, MAX_VALUE_BYTES, MIB
from onrecord.domain.values import as_text, encode
from onrecord.workflows.places import own_files
from onrecord.workflows.scope import Invocation, Process

Types = dict[str, Any] | None  # None where JSON says it all


class Snapshot(TypedDict):
    value: Any
    types: Types
    lost: str | None  # the first part that could not be recorded


# kind: (its class, to JSON, and back). A subclass comes before its base.
_SCALARS: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes | bytearray, lambda value: base64.b64encode(value).decode(), base64.b64decode),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, timedelta.total_seconds, lambda seconds: timedelta(seconds=seconds)),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "path": (PurePath, str, Path),
}
_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


class _TooLarge(Exception):
    pass


@dataclasses.dataclass
class _Walk:
    """One pass over a value."""

    lost: list[str] = dataclasses.field(default_factory=list)
    size: int = 0  # of the JSON so far, at the least
    # By id and depth: the value itself, so that its id is not used again, its frozen form, and its size.
    done: dict[tuple[int, int], tuple[Any, tuple[Any, Types], int]] = dataclasses.field(default_factory=dict)

    def grow(self, size: int) -> None:
        self.size += size + 1
        if self.size > MAX_VALUE_BYTES:
            raise _TooLarge


def snapshot(value: Any) -> Snapshot:
    walk, problem = _Walk(), None
    try:
        plain, types = _freeze(value, 0, walk)
        if len(encode(plain)) > MAX_VALUE_BYTES:
            raise _TooLarge
    except _TooLarge:
        problem = f"a value over {MAX_VALUE_BYTES // MIB} MiB"
    except RecursionError:
        problem = "a value that is nested too deep"
    except Exception as error:  # the application must not fail because a value of its own resists being read
        problem = f"a value that raised {type(error).__name__} when it was read"
    if problem:
        return {"value": f"<{problem}>", "types": None, "lost": problem}
    return {"value": plain, "types": types, "lost": walk.lost[0] if walk.lost else None}


def class_name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def find_class(name: str) -> Any:
    module, _, path = name.partition(":")
    return reduce(getattr, path.split("."), import_module(Process.main_module if module == "__main__" else module))


def _fields_of(value: Any) -> tuple[str, dict[str, Any]] | None:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return "dataclass", {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if "pydantic" in sys.modules and isinstance(value, sys.modules["pydantic"].BaseModel):
        return "pydantic", {name: getattr(value, name) for name in type(value).model_fields} | (value.model_extra or {})
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return "namedtuple", value._asdict()
    if isinstance(value, SimpleNamespace):
        return "namespace", vars(value)
    # Only the workflow's own plain classes: a library's may keep state where `vars` does not see it.
    plain = all(_is_own(kind) and "__slots__" not in vars(kind) for kind in type(value).__mro__[:-1] if kind is not ABC)
    return ("object", vars(value)) if plain and type(value) is not object else None


def _is_own(kind: type) -> bool:
    return os.path.abspath(getattr(sys.modules.get(kind.__module__), "__file__", None) or "") in own_files  # noqa: PTH100


def is_record(value: Any) -> bool:
    return (_fields_of(value) or ("object",))[0] != "object"


def _freeze(value: Any, depth: int, walk: _Walk) -> tuple[Any, Types]:
    """Freezes a value that is held in many places once, so that one which doubles at each level is refused quickly."""
    if type(value) in (str, int, bool, NoneType):
        walk.grow(len(value) if type(value) is str else 0)
        return value, None
    if (key := (id(value), depth)) in walk.done:
        _, frozen, size = walk.done[key]
        walk.grow(size - 1)
        return frozen
    before, frozen = walk.size, _freeze_anew(value, depth, walk)
    walk.grow(len(frozen[0]) if isinstance(frozen[0], str) else 0)
    walk.done[key] = value, frozen, walk.size - before
    return frozen


def _freeze_anew(value: Any, depth: int, walk: _Walk) -> tuple[Any, Types]:
    if depth > MAX_NESTING // 3:  # the note of types is up to three times as deep
        raise RecursionError
    if type(value) is dict:
        return _freeze_mapping(value, depth, walk)
    if isinstance(value, Enum):
        plain, inner = _freeze(value.value, depth + 1, walk)
        return plain, {"kind": "enum", "class": _importable(value, walk.lost), "of": inner}
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        plain, inner = _freeze(value.tolist(), depth + 1, walk)
        return plain, {"kind": "numpy", "dtype": str(value.dtype), "of": inner}
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value, None
    for kind, (python_type, write, _) in _SCALARS.items():
        if isinstance(value, python_type):
            zone = getattr(getattr(value, "tzinfo", None), "key", None) if kind == "datetime" else None
            return write(value), {"kind": kind, **({"zone": zone} if zone else {})}
    if "pydantic.networks" in sys.modules and isinstance(value, sys.modules["pydantic.networks"].AnyUrl):
        return str(value), {"kind": "url", "class": _importable(value, walk.lost), "of": None}
    if found := _fields_of(value):
        plain, inner = _freeze(found[1], depth + 1, walk)
        given = {"given": sorted(value.model_fields_set)} if found[0] == "pydantic" else {}
        return plain, {"kind": found[0], "class": _importable(value, walk.lost), "of": inner, **given}
    if isinstance(value, Mapping):
        return _freeze_mapping(value, depth, walk)
    for kind, python_type in _COLLECTIONS.items():
        if isinstance(value, python_type):
            pairs = [_freeze(item, depth + 1, walk) for item in value]
            if kind.endswith("set"):
                pairs.sort(key=lambda pair: encode(pair[0]))
            items = {str(index): types for index, (_, types) in enumerate(pairs) if types}
            return [plain for plain, _ in pairs], {"kind": kind, "items": items} if items or kind != "list" else None
    walk.lost.append(f"a value of type {type(value).__name__}")
    return f"<{type(value).__name__}>", None


def _freeze_mapping(value: Mapping[Any, Any], depth: int, walk: _Walk) -> tuple[Any, Types]:
    plain, items, keys = {}, {}, {}
    for key, item in value.items():
        name = key
        if type(key) is not str:
            frozen = _freeze(key, depth + 1, walk)
            name = as_text(frozen[0])
            keys[name] = list(frozen)
        plain[name], types = _freeze(item, depth + 1, walk)
        if types:
            items[name] = types
    if len(plain) < len(value):
        walk.lost.append("a mapping whose keys read alike")
    note: dict[str, Any] = {"kind": "dict", "items": items, "keys": keys}
    if type(value).__module__ == "collections":  # a Counter or defaultdict answers for keys that it lacks
        note |= {
            "class": type(value).__name__,
            "default": getattr(getattr(value, "default_factory", 0), "__name__", None),
        }
    return plain, note if items or keys or "class" in note else None


def _importable(value: Any, lost: list[str]) -> str:
    if "<" in (name := class_name(type(value))):
        lost.append(f"a value of the local class {type(value).__name__}")
    return name.partition("[")[0]


def restore(value: Any, types: Types) -> Any:
    if types is None:
        return value
    kind = types["kind"]
    if kind in _SCALARS:
        scalar = _SCALARS[kind][2](value)
        return scalar.astimezone(ZoneInfo(types["zone"])) if "zone" in types else scalar
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](restore(item, types["items"].get(str(index))) for index, item in enumerate(value))
    if kind == "dict":
        return _restore_mapping(value, types)
    inner = restore(value, types["of"])
    if kind == "numpy":
        return import_module("numpy").array(inner, types["dtype"])[()]
    return _rebuild(kind, find_class(types["class"]), inner, types)


def _restore_mapping(value: dict[str, Any], types: dict[str, Any]) -> Any:
    keys = {name: restore(*frozen) for name, frozen in types["keys"].items()}
    mapping = {keys.get(name, name): restore(item, types["items"].get(name)) for name, item in value.items()}
    if types.get("class") == "defaultdict":
        factories = {factory.__name__: factory for factory in (list, dict, set, int, float, str)}
        return defaultdict(factories.get(types["default"]), mapping)
    named: dict[str, Any] = {"Counter": import_module("collections").Counter, "OrderedDict": OrderedDict}
    return named.get(types.get("class", ""), dict)(mapping)


def _rebuild(kind: str, target: Any, inner: Any, types: dict[str, Any]) -> Any:
    """Without validating again, since a validator that converts would convert twice."""
    if kind == "enum" and issubclass(target, Enum):
        return target(inner)
    if kind == "url" and issubclass(target, import_module("pydantic").AnyUrl):
        return target(inner)
    if kind == "pydantic":
        return target.model_construct(set(types["given"]), **inner)
    if (kind == "namedtuple" and issubclass(target, tuple)) or target is SimpleNamespace:
        return target(**inner)
    built = object.__new__(target)
    if kind == "object" and _is_own(target):
        vars(built).update(inner)
        return built
    for field in dataclasses.fields(target):
        if field.name in inner:
            object.__setattr__(built, field.name, inner[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            object.__setattr__(built, field.name, field.default_factory())
    return built


def snapshot_error(error: BaseException) -> dict[str, Any]:
    importable = next(name for name in map(class_name, type(error).__mro__) if "<" not in name)
    attributes = {name: part for name, value in vars(error).items() if not (part := snapshot(value))["lost"]}
    arguments = snapshot(error.args)
    return {
        "class": importable,
        "arguments": snapshot((str(error),)) if arguments["lost"] else arguments,
        "attributes": attributes,
    }


def restore_error(raised: dict[str, Any]) -> Exception:
    kind = find_class(raised["class"])
    if not issubclass(kind, Exception):
        raise TypeError(f"{kind} is no exception")
    arguments = restore(raised["arguments"]["value"], raised["arguments"]["types"])
    try:
        error: Exception = kind(*arguments)
    except Exception:
        error = kind.__new__(kind)
    error.args = arguments
    vars(error).update({name: restore(part["value"], part["types"]) for name, part in raised["attributes"].items()})
    return error


def refill(target: Any, source: Any) -> Any:
    """Makes a mutable value equal to another of its type in place, and gives it. Any other value is replaced."""
    if type(target) is not type(source):
        return source
    if isinstance(target, dict):
        filled = {key: refill(target.get(key), item) for key, item in source.items()}
        target.clear()
        target.update(filled)
    elif isinstance(target, list | tuple):
        items = [*map(refill, target, source), *source[len(target) :]]
        if isinstance(target, tuple):
            return source
        target[:] = items
    elif isinstance(target, set):
        target.clear()
        target.update(source)
    elif found := not isinstance(target, Enum) and _fields_of(source):
        for name, item in found[1].items():
            object.__setattr__(target, name, refill(getattr(target, name, None), item))
    else:
        return source
    return target


def outcome_of(returned: Any, error: Exception | None = None) -> dict[str, Any]:
    return {"raised": snapshot_error(error), "error": describe(error)} if error else dict(snapshot(returned))


def replayed(invocation: Invocation, outcome: dict[str, Any], arguments: Mapping[str, Any] = {}) -> Any:
    """Returns or raises what a call once did, after filling in its arguments as it did."""
    try:
        for name, filled in (outcome.get("filled") or {}).items():
            refill(arguments[name], restore(filled["value"], filled["types"]))
        if not outcome.get("raised"):
            return restore(outcome.get("value"), outcome.get("types"))
        error = restore_error(outcome["raised"])
    except Exception as problem:
        invocation.stop(
            "not_allowed", f"The recorded result of {outcome['name']} cannot be rebuilt: {describe(problem)}"
        )
    raise error


def describe(error: BaseException) -> str:
    return errors.describe(error)[:20_000]
