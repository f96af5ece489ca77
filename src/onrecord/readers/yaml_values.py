"""YAML as JSON's values, with the line of each. `no`, `007` and `2026-03-01` stay the text that was typed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_EXPERIMENT_FILE_BYTES, MAX_NESTING, MIB
from onrecord.domain.values import read_number
from onrecord.readers.plain_text import read_text

Place = tuple[str | int, ...]
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_CUT_TEMPLATE = re.compile(r" #\S.*\{\{")
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,999})")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


@dataclass(frozen=True)
class Document:
    name: str
    value: Any
    lines: dict[Place, int]

    def locate(self, place: Place) -> str:
        """Names a place in the file, such as "experiment.yaml, line 7 (models.hosted)"."""
        line = next((self.lines[place[:end]] for end in range(len(place), 0, -1) if place[:end] in self.lines), None)
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place).lstrip(".")
        return self.name + (f", line {line}" if line else "") + (f" ({path})" if path else "")


def read_yaml(path: Path) -> Document:
    builder = _Builder(str(path), read_text(path, MAX_EXPERIMENT_FILE_BYTES))
    try:
        return Document(str(path), builder.document(), builder.lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(
            f"{path}, line {line}: this is not valid YAML ({error.problem}). Indent with spaces, "
            "and put quotes around text that holds `: ` or starts with a brace, > or *."
        ) from None
    except yaml.YAMLError as error:
        raise BadInput(f"{path} is not valid YAML: {str(error).splitlines()[0]}. Save it as UTF-8 text.") from None


class _Builder:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        self.events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
        self.lines: dict[Place, int] = {}
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size and its height
        self.size = self.deepest = 0

    def refuse(self, event: Any, problem: str) -> BadInput:
        return BadInput(f"{self.name}, line {_line_of(event)}: {problem}")

    def document(self) -> Any:
        values = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                values.append(self.value(event, ()))
                if len(values) > 1 and values[-1] is not None:
                    raise self.refuse(event, "a second document starts here. Remove the `---` above it.")
        return values[0] if values else None

    def grow(self, event: Any, size: int, depth: int) -> None:
        self.size, self.deepest = self.size + size, max(self.deepest, depth)
        if self.size > MAX_EXPERIMENT_FILE_BYTES:
            limit = MAX_EXPERIMENT_FILE_BYTES // MIB
            raise self.refuse(event, f"with its aliases expanded the file is over {limit} MiB, which is the limit.")
        if depth > MAX_NESTING:
            raise self.refuse(event, f"this is nested more than {MAX_NESTING} deep, which is the limit.")

    def value(self, event: Any, place: Place) -> Any:
        self.lines.setdefault(place, _line_of(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refuse(event, f"*{event.anchor} has no &{event.anchor} above it. Quote it if it is text.")
            value, size, height = self.anchors[event.anchor]
            self.grow(event, size, len(place) + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self.refuse(event, f"the tag {event.tag} is not supported. Quote it if it is text.")
        size, deepest, self.deepest = self.size, self.deepest, 0
        self.grow(event, 1 + len(getattr(event, "value", "")), len(place))
        if isinstance(event, yaml.ScalarEvent):
            if not event.style and _CUT_TEMPLATE.match(self.text, event.end_mark.index if event.end_mark else 0):
                raise self.refuse(event, "a # starts a comment here, which cuts the text short. Put quotes around it.")
            value = _scalar(event.value) if event.implicit[0] else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, (*place, index)) for index, item in enumerate(self.members())]
        else:
            value = self.mapping(place)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - size, self.deepest - len(place)
        self.deepest = max(self.deepest, deepest)
        return value

    def members(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key in self.members():
            if not isinstance(key, yaml.ScalarEvent):
                raise self.refuse(key, 'put quotes around a template that starts with a brace: "{{ question }}".')
            if key.value in own:
                raise self.refuse(key, f"{key.value!r} is set twice. Remove or rename one.")
            self.grow(key, len(key.value), len(place))
            self.lines[*place, key.value] = _line_of(key)
            own[key.value] = self.value(next(self.events), (*place, key.value))
        merged = own.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise BadInput(f"{self.name}, line {self.lines[*place, '<<']}: `<<` merges mappings only.")
            own = other | own
        return own


def _line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return read_number(text) if len(text) < 100 and _DECIMAL.fullmatch(text) else text
