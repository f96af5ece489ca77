"""From a user's settings to a frozen spec, and from a spec to its version and its evaluator."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.values import digest, encode
from onrecord.evaluators.base import Evaluator, Resolver
from onrecord.evaluators.catalog import find_class

_NO_PART_OF_A_SCORE = ("price", "api_key_env")


def freeze_evaluator(settings: str | Mapping[str, Any], resolver: Resolver) -> dict[str, Any]:
    """Returns a self-contained JSON spec, with every default spelled out."""
    if isinstance(settings, str):
        settings = {"type": settings}
    if not isinstance(settings, Mapping) or not isinstance(settings.get("type"), str):
        raise BadInput("An evaluator is a type such as exact_match, or a mapping that has a `type`.")
    kind, identity = find_class(settings)
    given = {"name": settings["type"]} | {key: settings[key] for key in settings if key not in identity}
    for key in given:
        if key not in _keys(kind):
            hint = suggestion(str(key), [*_keys(kind), *identity])
            if key == "model" and "method" in identity:
                hint = "To have a model score it, set the method to judge."
            raise BadInput(f"{_title(identity)} has no setting {key!r}. {hint}")
    return _spec(_build(kind, identity, kind.resolve(given, resolver)), identity)


def load_evaluator(spec: Mapping[str, Any]) -> Evaluator:
    kind, identity = find_class(spec)
    if spec.get("revision") != kind.revision:
        raise BadInput(
            f"{_title(identity)} was frozen at revision {spec.get('revision')}, and this installation "
            f"computes revision {kind.revision}. Score the answers again, or install the earlier release."
        )
    evaluator = _build(kind, identity, {k: v for k, v in spec.items() if k not in (*identity, "revision")})
    evaluator.prepare()
    return evaluator


def is_outdated(spec: Mapping[str, Any]) -> bool:
    """Tells whether the spec was frozen at another revision than the one that this installation computes."""
    return spec.get("revision") != find_class(spec)[0].revision


def settings_of(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the same spec, brought to this installation's revision."""
    kind, identity = find_class(spec)
    return _spec(_build(kind, identity, {key: spec[key] for key in _keys(kind) if key in spec}), identity)


def evaluator_version(spec: Mapping[str, Any]) -> str:
    """Returns a digest of all that shapes the score. It can be taken of a spec that cannot be loaded here."""
    shaping = {key: value for key, value in spec.items() if key != "name"}
    if isinstance(judge := shaping.get("model"), Mapping):
        shaping["model"] = {key: value for key, value in judge.items() if key not in _NO_PART_OF_A_SCORE}
    return digest(encode(_canonical(shaping)))


def _canonical(value: Any) -> Any:
    """Returns a form that is the same whichever way a store orders keys and spells numbers."""
    if isinstance(value, Mapping):
        return {key: _canonical(value[key]) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    return value


def _keys(kind: type[Evaluator]) -> list[str]:
    return [field.alias or name for name, field in kind.model_fields.items()]


def _title(identity: Mapping[str, str]) -> str:
    method = f" (method {identity['method']})" if "method" in identity else ""
    return f"The evaluator {identity['type']}{method}"


def _spec(evaluator: Evaluator, identity: Mapping[str, str]) -> dict[str, Any]:
    return {**identity, "revision": evaluator.revision, **evaluator.model_dump(by_alias=True)}


def _build(kind: type[Evaluator], identity: Mapping[str, str], settings: Mapping[str, Any]) -> Evaluator:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] == "missing":
            raise BadInput(f"{_title(identity)} needs the setting `{key}`.") from None
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise BadInput(f"{_title(identity)} cannot use its `{key or 'settings'}`: {problem}.") from None
