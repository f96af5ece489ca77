"""What a sender on another machine may ask for. Files, code and models are kept from them in parts.py."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from onrecord.assets import trial
from onrecord.domain.calls import Message
from onrecord.domain.errors import BadInput
from onrecord.domain.prompts import templates_in
from onrecord.domain.values import encode
from onrecord.domain.ways_out import WayOut
from onrecord.evaluators.catalog import BUILT_IN

# Others can make a provider or a gateway fetch a URL, run a template, or send the key elsewhere.
PARAMS = (
    "frequency_penalty", "logit_bias", "logprobs", "max_completion_tokens", "max_tokens", "min_p", "presence_penalty",
    "reasoning_effort", "repetition_penalty", "response_format", "seed", "stop", "stop_sequences", "stream",
    "stream_options", "temperature", "thinking", "top_k", "top_logprobs", "top_p", "verbosity",
)  # fmt: skip
_OPERATOR_CAN = WayOut("register_evaluator")
_PLACEHOLDER = re.compile(r"""\{\{ {0,4}\w{1,200}(?:\.\w{1,200}|\["[\w -]{1,200}"\]){0,4} {0,4}\}\}""")
_SMALL_PATTERN = re.compile(r"[^{+]{0,99}(?:\+[^{+]{0,99}){0,6}")  # compiling writes out {n} and each nested +
# With these, checking an answer can take exponential time, or runs a pattern that has no time limit.
_UNBOUNDED_KEYWORDS = ("patternProperties", "unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef")
_MAX_SCHEMA_PARTS = 5000


def check_params(params: Mapping[str, Any]) -> None:
    for name in params.keys() - PARAMS:
        raise BadInput(
            f"The parameter {name!r} cannot be set here. The operator can put it in a connection. "
            f"These can be set: {', '.join(PARAMS)}."
        )


def check_evaluator(settings: Mapping[str, Any]) -> None:
    """Comes before the settings are resolved, since resolving loads and compiles what they name."""
    kind = settings.get("type")
    if not isinstance(kind, str):
        return  # freezing says what is wrong
    if kind == "python" or kind not in BUILT_IN:
        types = ", ".join(name for name in BUILT_IN if name != "python")
        raise BadInput(f"The evaluator {kind[:200]!r} cannot be defined here. Use one of {types}.", _OPERATOR_CAN)
    if settings.get("method") == "model" and "model" in settings:
        raise BadInput("Here the method `model` takes only its default weights. Leave `model` out.", _OPERATOR_CAN)
    patterns = [settings.get("pattern")]
    if isinstance(schema := settings.get("schema"), dict):
        if re.search("draft-0[34]", str(schema.get("$schema"))):  # there a plain `id` changes what a $ref means
            raise BadInput("The schema must be of draft 6 or later here.", _OPERATOR_CAN)
        parts = list(islice(_parts_of(schema, schema), _MAX_SCHEMA_PARTS + 1))
        if len(parts) > _MAX_SCHEMA_PARTS:
            raise BadInput(
                f"The schema has over {_MAX_SCHEMA_PARTS:,} values with each $ref written out.", _OPERATOR_CAN
            )
        patterns += [part.get("pattern") for part in parts if isinstance(part, dict)]
    if dear := [one for one in patterns if isinstance(one, str) and not _SMALL_PATTERN.fullmatch(one)]:
        _try("The pattern", {"patterns": dear}, ())


def _parts_of(part: Any, root: dict[str, Any], depth: int = 0) -> Iterator[Any]:
    """Yields every value in a schema, and yields it again wherever a $ref leads to it."""
    if depth > 100:
        raise BadInput("The schema refers to itself, or is nested more than 100 deep.", _OPERATOR_CAN)
    yield part
    inner = part if isinstance(part, list) else []
    if isinstance(part, dict):
        rebasing = [key for key in ("$id", "$schema") if part is not root and isinstance(part.get(key), str)]
        for keyword in (*part.keys() & _UNBOUNDED_KEYWORDS, *rebasing):
            raise BadInput(f"The schema cannot use {keyword} here.", _OPERATOR_CAN)
        inner = [*part.values(), *([_target(part["$ref"], root)] if isinstance(part.get("$ref"), str) else [])]
    for one in inner:
        yield from _parts_of(one, root, depth + 1)


def _target(reference: str, root: dict[str, Any]) -> Any:
    match = re.fullmatch(r"#/(\$defs|definitions)/([\w.-]+)", reference)
    definitions = match and root.get(match[1])
    if not match or not isinstance(definitions, dict) or match[2] not in definitions:
        raise BadInput(f"Here a $ref must be #/$defs/NAME in the same schema, and {reference[:200]!r} is not.")
    return definitions[match[2]]


def check_template(messages: list[Message], cases: Iterable[Mapping[str, Any]] = ()) -> None:
    """Tries a template that does more than fill in values on each case, in a process of its own."""
    rest, count = _PLACEHOLDER.subn("_", "\n".join(templates_in(messages)))
    if count + len(messages) > 200 or re.search(r"\{[{%#_]", rest):
        _try("The prompt", {"messages": messages}, cases)


def _try(what: str, order: dict[str, Any], cases: Iterable[Mapping[str, Any]]) -> None:
    with tempfile.TemporaryFile() as lines:
        lines.writelines(encode(one) + b"\n" for one in chain([order], cases))
        seconds = trial.SECONDS + lines.tell() // trial.BYTES_A_SECOND
        lines.seek(0)
        command = [sys.executable, "-P", "-m", trial.__name__, str(seconds)]
        kept = {name: os.environ[name] for name in ("PYTHONPATH", "HOME", "SYSTEMROOT") if name in os.environ}
        try:
            code = subprocess.run(command, stdin=lines, capture_output=True, env=kept, timeout=10 * seconds).returncode
        except subprocess.TimeoutExpired:
            code = 1
    if code:
        raise BadInput(
            f"{what} needs more than {seconds} s or {trial.MEMORY_MIB} MiB, which is the limit. Simplify it."
        )
