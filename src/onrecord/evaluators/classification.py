"""Reads which of a fixed set of classes an answer gives, and scores it against the label."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pydantic import Field, field_validator

from onrecord.domain.cases import Case, Role
from onrecord.domain.classes import MAX_CLASS_LENGTH, MAX_CLASSES, class_key, class_of
from onrecord.domain.field_paths import MISSING, value_at
from onrecord.domain.metrics import Metric, Verdict
from onrecord.domain.values import as_text
from onrecord.evaluators.base import Evaluator, Unscorable
from onrecord.evaluators.expectations import Comparison
from onrecord.evaluators.findings import Fit, taken
from onrecord.evaluators.reading import Said
from onrecord.evaluators.script import UNSPACED
from onrecord.evaluators.stems import stem

_NAMES = (
    r"label|class|classification|category|verdict|decision|sentiment|intent|prediction|result|outcome|answer"
    r"|kategorie|entscheidung|catégorie|décision|categoría|decisión|分类|类别|分類"
)
_NAMES_THE_CLASS = re.compile(rf"(?:final[ _]?|predicted[ _]?)?(?:{_NAMES})", re.IGNORECASE)
_ANNOUNCED = re.compile(
    rf"(?:^|[.!] )[ \t#>-]*+(?:final )?(?:{_NAMES}) ?[:：=]\s*+([^\n]*)", re.IGNORECASE | re.MULTILINE
)
_TAGGED = re.compile(rf"<({_NAMES})>([^<]*)</\1>", re.IGNORECASE)
_ENDS_A_STATEMENT = re.compile(r"[.!:;](?:\s|$)|[。\n]|, | [-–—(]|—| (?=because\b|since\b)")
_FILLER = re.compile(r"^[\s#>-]*(?:(?:actually|so|therefore|thus|hence|wait|overall)\b[, ]*)*", re.IGNORECASE)
_CALLS_IT = re.compile(
    r"(?:^|(?<=[.!]) )(?:this|the|it)\b(?: \w+){0,6}? (?:is|should be)(?: (?:classified|labell?ed|categorized) as)? "
    r"([^.!,\n]{1,80})(?:[.!]|$)",
    re.IGNORECASE | re.MULTILINE,
)
_RECONSIDERS = re.compile(
    r"\b(?:actually|wait|however|instead|correction|second thought|therefore|so)\b", re.IGNORECASE
)
_OFFERED = re.compile(r"(?:(?:or|and|maybe|perhaps|possibly) )+(.*)", re.IGNORECASE)
_ANSWERED_NO = re.compile(r"[^.,\n]{1,80}: (?:no|false)(?=[.,\n]|\Z)", re.IGNORECASE)
_CLAUSE = re.compile(r"[^.!?;:,\n。，]+\??")
_TURNS = re.compile(
    r"\b(?:but|so|because|since|therefore|aber|sondern|weil|mais|pero)\b|(?=\b(?:rather than|instead of)\b)"
)
_DOUBTS = re.compile(
    r"\b(?:not|no|non|never|neither|nor|cannot|unable|without|unlikely|hardly|refuse|rather than|instead of|if|whether"
    r"|wrong to|mistake to"
    r"|unless|maybe|perhaps|might|nicht|keine?[nmrs]?|pas|ne|não|niet|geen|не)\b|n['’]t\b|[不非没未无]"
)
_DOUBTS_AFTER = re.compile(
    r" ?(?:free|less)\b| (?:is|would be) (?:not|wrong|incorrect)\b|.* nicht\b|では(?:ない|ありません)"
)
_WORD = re.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}])[^\W_])+[+#]*")
_LONGEST_READ = 4000  # characters at each end of an answer, where a class is stated


class Classification(Evaluator):
    """Scores 1 if the answer gives the expected class. One that gives none, or several, scores 0."""

    labels: list[str] = Field(default_factory=list, max_length=MAX_CLASSES)  # an experiment fills in its dataset's
    field: str | None = None  # the path to the class, where answers are JSON

    @field_validator("labels", mode="before")
    @classmethod
    def _as_text(cls, labels: Any) -> Any:
        return list(map(as_text, labels)) if isinstance(labels, list) else labels

    @field_validator("labels")
    @classmethod
    def _distinct(cls, labels: list[str]) -> list[str]:
        if not all(label.strip() and label.isprintable() and len(label) <= MAX_CLASS_LENGTH for label in labels):
            raise ValueError(f"each is one line of 1 to {MAX_CLASS_LENGTH} characters")
        if len(set(map(class_key, labels))) < len(labels):
            raise ValueError("two of them differ only in letter case, spacing or punctuation")
        return labels

    @cached_property
    def _metrics(self) -> tuple[Metric, ...]:
        return (Metric(name=self.name, classes=tuple(self.labels)),)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return self._metrics

    @property
    def needs(self) -> frozenset[Role]:
        return frozenset({"expected"})

    def evaluate(self, case: Case) -> Verdict:
        label = case.expected[0] if isinstance(case.expected, list) and len(case.expected) == 1 else case.expected
        if isinstance(label, dict | list):
            raise Unscorable("A class is one name, and this label is a list or an object.")
        classes = self.labels or [as_text(label)]
        if (expected := class_of(label, classes)) is None:
            raise Unscorable("The label is none of the evaluator's `labels`.")
        given = sorted(_Reading(case, classes).classes(self.field))
        if len(given) != 1:
            several = f"The answer does not settle on one class: {', '.join(classes[one] for one in given[:5])}."
            return self.scored(0.0, several if given else "The answer gives none of the classes.")
        is_plain = given == [expected] and class_of(case.output, classes) == expected
        reason = None if is_plain else taken(classes[given[0]])
        return Verdict({self.name: float(given == [expected])}, reason, given_class=given[0] if self.labels else None)


class _Reading:
    """Finds the classes that an answer gives, in the plainest place that has any."""

    def __init__(self, case: Case, classes: list[str]) -> None:
        self.case, self.names = case, classes

    def classes(self, field: str | None) -> set[int]:
        if (whole := class_of(self.case.output, self.names)) is not None:
            return {whole}
        said = Said(self.case.output)
        objects = [one for one in said.values if isinstance(one, dict)]
        if said.calls:
            objects = [call.arguments for call in said.calls if isinstance(call.arguments, dict)]
        if field and objects:
            values = [value for one in objects if (value := value_at(one, field)) is not MISSING]
            return {one for value in values for one in self._named(value)}
        if found := {one for value in objects for one in self._in_object(value)}:
            return found
        if isinstance(said.value, list):
            return self._named(said.value)
        if said.value is not None:
            return self._in_text(Said(said.final)) if said.final else set()
        return set() if said.text.startswith("{") else self._in_text(said)  # JSON that is broken or cut off

    def _named(self, value: Any) -> set[int]:
        """Returns the class that a value is, as it is or in another form of its words, such as "denied" for `deny`."""
        if isinstance(value, list):
            return {one for item in value for one in self._named(item)}
        if isinstance(value, dict) or len(as_text(value)) > 2 * MAX_CLASS_LENGTH:
            return set()
        if (exact := class_of(value, self.names)) is not None:
            return {exact}
        key = class_key(value)
        is_words = key.replace(" ", "").isalpha()
        return {place for place, stems in enumerate(self._stems) if is_words and stems == _stems_of(key)}

    @cached_property
    def _stems(self) -> list[list[str]]:
        return [_stems_of(class_key(name)) for name in self.names]

    def _in_object(self, value: dict[str, Any]) -> set[int]:
        fields = list(_fields_in(value))
        if announced := [item for key, item in fields if _NAMES_THE_CLASS.fullmatch(key)]:
            return self._named(announced)
        texts = [item for _, item in fields if isinstance(item, str)]  # a confidence of 1 is not the class 1
        return self._named(texts) or (self._named(fields[0][1]) if len(fields) == 1 else set())

    def _in_text(self, said: Said) -> set[int]:
        text = said.text
        if len(text) > 2 * _LONGEST_READ:
            text = f"{text[:_LONGEST_READ]}\n…\n{text[-_LONGEST_READ:]}"
        marked = [found[2] for found in _TAGGED.finditer(text)] or _ANNOUNCED.findall(text)
        for part in (text, said.final, re.split(r"(?<=\w\w)\. ", marked[-1])[0] if marked else None):
            if part and (found := self._named(part) or (part is not text and self._in_prose(part))):
                return found
        return set() if marked else self._in_prose(text)

    def _in_prose(self, text: str) -> set[int]:
        comparison = Comparison(Case(self.case.input, text, question=self.case.question))
        wanted = list(map(comparison.read, self.names))
        by_value = {place for place, one in enumerate(wanted) if one.kind in ("option", "yes or no", "number")}
        fits = {place: comparison.find(wanted[place]).fit for place in by_value}
        if not by_value and (stated := self._stated(text)):
            return stated
        exact = {place for place, fit in fits.items() if fit == Fit.EXACT}
        others = self._stated(text) - by_value or (set() if exact else self._mentioned(text, by_value))
        return others | (exact or {place for place, fit in fits.items() if fit == Fit.HELD})

    def _stated(self, text: str) -> set[int]:
        """Returns the classes that stand alone as a statement, if one opens or closes the answer."""
        parts = [*filter(None, (_FILLER.sub("", part).strip() for part in _ENDS_A_STATEMENT.split(text)))]
        named = [
            set() if following.casefold() in ("no", "false") else self._named(part)  # as in "Spam: no"
            for part, following in zip(parts, [*parts[1:], ""], strict=False)
        ]
        if not named or not (named[0] or named[-1]):
            return self._called(text)
        return set[int]().union(*named, *(self._named(found[1]) for part in parts if (found := _OFFERED.match(part))))

    def _called(self, text: str) -> set[int]:
        """Returns the classes of sentences like "This review is neutral.", if one opens the answer and it stands."""
        opening = _CALLS_IT.match(text)
        if not opening or not self._named(opening[1]) or _RECONSIDERS.search(text):
            return set()
        return self._named([found[1] for found in _CALLS_IT.finditer(text)])

    def _mentioned(self, text: str, without: set[int]) -> set[int]:
        """Returns the classes that a text names and neither denies nor doubts. A longer name hides one inside it."""
        found, by_length = set(), sorted(enumerate(self._stems), key=lambda one: -len(one[1]))
        sentences = (
            one
            for one in _CLAUSE.findall(class_key(_ANSWERED_NO.sub("", text).replace("\n", ". ")))
            if not one.endswith("?")
        )
        for clause in (part for sentence in sentences for part in _TURNS.split(sentence)):
            words = list(_WORD.finditer(clause))
            stems: list[str | None] = [stem(word[0]) for word in words]
            for place, wanted in by_length:
                for start in range(len(stems)) if wanted and wanted[0] in stems and place not in without else ():
                    if stems[start : (end := start + len(wanted))] == wanted:
                        stems[start:end] = [None] * len(wanted)
                        before, after = clause[: words[start].start()], clause[words[end - 1].end() :]
                        if not _DOUBTS.search(before) and not _DOUBTS_AFTER.match(after):
                            found.add(place)
        return found


def _stems_of(key: str) -> list[str]:
    return [stem(word) for word in _WORD.findall(key)]


def _fields_in(value: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, item in value.items():
        yield from _fields_in(item) if isinstance(item, dict) else [(key, item)]
