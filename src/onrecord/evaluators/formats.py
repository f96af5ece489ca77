"""Evaluators of the answer's form: a regular expression, or a JSON Schema."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

from pydantic import Field, field_validator

from onrecord.domain.cases import Case
from onrecord.domain.errors import BadInput
from onrecord.domain.metrics import Verdict
from onrecord.domain.values import as_text, decode, encode
from onrecord.evaluators.base import Evaluator, Resolver, Unscorable, named_file
from onrecord.evaluators.strict_json import STRICT_JSON

PATTERN_TIMEOUT_S = 2.0


def is_found(pattern: str, text: str) -> bool:
    import regex  # type: ignore[import-untyped, unused-ignore]

    try:
        return regex.search(pattern, text, timeout=PATTERN_TIMEOUT_S, concurrent=True) is not None
    except regex.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from None
    except TimeoutError:
        raise Unscorable(
            f"The pattern took more than {PATTERN_TIMEOUT_S:g} s on this answer. Avoid nested repeats."
        ) from None


class Regex(Evaluator):
    """Scores 1 if the pattern is found anywhere in the answer. One that names a thinking tag sees the thinking too."""

    revision: ClassVar[int] = 2
    pattern: str = Field(min_length=1)

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        is_found(pattern, "")
        return pattern

    def evaluate(self, case: Case) -> Verdict:
        checks_thinking = re.search(r"(?i)(?:<|\\\[)\\?/?\??(?:think|thought|reasoning)", self.pattern)
        return self.scored(is_found(self.pattern, as_text(case.response if checks_thinking else case.output)))


class JsonSchema(Evaluator):
    """Scores 1 if the whole answer is JSON that the schema accepts."""

    revision: ClassVar[int] = 2
    definition: dict[str, Any] = Field(default_factory=dict, alias="schema")

    @classmethod
    def resolve(cls, settings: dict[str, Any], resolver: Resolver) -> dict[str, Any]:
        if (path := named_file(settings.get("schema"))) is None:
            return settings
        try:
            return settings | {"schema": STRICT_JSON.decode(resolver.text(path))}
        except (ValueError, RecursionError) as error:
            raise BadInput(f"The schema in {path} is not JSON: {error}.") from None

    @field_validator("definition")
    @classmethod
    def _sound(cls, schema: dict[str, Any]) -> dict[str, Any]:
        from jsonschema import SchemaError
        from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
        from referencing import Resource
        from referencing.jsonschema import DRAFT202012

        try:
            schema = dict(decode(encode(schema)))
            _dialect(schema).check_schema(schema)
        except TypeError:
            raise ValueError("a key in it is not text. Put it in quotes") from None
        except SchemaError as error:
            raise ValueError(f"at {error.json_path}, {error.message}") from None
        root = Resource.from_contents(schema, default_specification=DRAFT202012)
        _check_references(root, REGISTRY.resolver_with_root(root))
        return schema

    @cached_property
    def _validator(self) -> Any:
        from jsonschema.validators import extend
        from referencing import Registry

        ours = extend(_dialect(self.definition), {"pattern": _pattern, "multipleOf": _multiple_of})  # type: ignore[no-untyped-call]
        # With $schema left in, a $ref to the root would go back to the library's own keywords.
        schema = {key: value for key, value in self.definition.items() if key != "$schema"}
        return ours(schema, registry=Registry())  # the default registry fetches URLs

    def evaluate(self, case: Case) -> Verdict:
        from jsonschema.exceptions import best_match

        try:
            value = STRICT_JSON.decode(case.output if isinstance(case.output, str) else encode(case.output).decode())
        except (ValueError, RecursionError) as error:
            return self.scored(0, f"The answer is not JSON: {error}.")
        if fault := best_match(self._validator.iter_errors(value)):
            return self.scored(0, f"At {fault.json_path}, {fault.message:.300}.")
        return self.scored(1)


def _dialect(schema: dict[str, Any]) -> Any:
    from jsonschema.validators import Draft202012Validator, validator_for

    named = isinstance(schema.get("$schema"), str)
    return validator_for(schema, default=Draft202012Validator) if named else Draft202012Validator


def _check_references(resource: Any, resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and keyword in resource.contents:
            try:
                resolver.lookup(target := resource.contents[keyword])
            except Unresolvable:
                raise ValueError(
                    f"{keyword} {target!r} is not in the schema, and nothing is fetched. Put it under $defs"
                ) from None
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Exception]:
    """Checks the `pattern` keyword as the library does, but with a time limit."""
    from jsonschema import ValidationError

    if isinstance(value, str) and not is_found(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[Exception]:
    """Checks the `multipleOf` keyword in decimal, so that 19.99 is a multiple of 0.01."""
    from jsonschema import ValidationError

    if validator.is_type(value, "number") and Fraction(
        repr(float(value)) if isinstance(value, float) else value
    ) % Fraction(repr(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step!r}")
