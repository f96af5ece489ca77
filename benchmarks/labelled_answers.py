"""Labelled answers of real systems, split once into a part to fit on and a part to report on.

docs/accuracy.md describes the files. The split depends on names alone, so no result can influence it.
"""

import gzip
import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache

from harness import PEERS_FOLDER, sized

from onrecord.domain.cases import Case
from onrecord.evaluators import cross_encoders, freeze_evaluator, load_evaluator

MODEL_ANSWERS = sized(300, 20)  # long ones in each part, for the entailment model, which reads about one a second
HELD_OUT_SHARE = 0.4  # of the sources, and of the systems


@dataclass(frozen=True)
class Labelled:
    task: str
    source: str
    system: str  # empty in a file that does not compare systems
    labelled_by: str
    case: Case
    grounded: bool

    @property
    def source_held_out(self):
        return draw(f"source {self.source}") < HELD_OUT_SHARE

    @property
    def system_held_out(self):
        return bool(self.system) and draw(f"system {model_of(self.system)}") < HELD_OUT_SHARE

    @property
    def is_for_fitting(self):
        return not (self.source_held_out or self.system_held_out)

    @property
    def is_held_out(self):
        return self.source_held_out and (self.system_held_out or not self.system)


def draw(name):
    """Returns a number from 0 to 1 that depends on the name alone."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) / 2**64


def model_of(system):
    """Returns the name without its reasoning effort, so that one model's settings stay on one side of the split."""
    return re.sub(r"-(?:high|medium|low|thinking|exp-03-25)\b", "", system)


def read(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def long_answers(folder):
    return [
        Labelled(
            path.name.partition(".")[0],
            row["doc"],
            one["system"],
            one["labelled_by"],
            Case(input={}, output=one["answer"], question=row["question"], context=row["context"]),
            one["grounded"],
        )
        for path in sorted(folder.glob("*.jsonl.gz"))
        for row in read(path)
        for one in row["answers"]
    ]


def short_answers(folder):
    return [
        Labelled(
            path.stem,
            str(row.get("doc", number)),
            "",
            "people",
            Case(input={}, output=row["answer"], question=row.get("question"), context=row["context"]),
            bool(row["grounded"]),
        )
        for path in sorted(folder.glob("grounded-*.jsonl"))
        for number, row in enumerate(read(path))
    ]


def subsample(answers):
    """Returns the first answers in a fixed random order, for a method that is too slow to score them all."""
    return sorted(answers, key=lambda one: draw(f"subsample {one.source} {one.system} {one.case.output}"))[
        :MODEL_ANSWERS
    ]


class CachedModel:
    """A cross-encoder whose outputs are kept in a file for its revision, so that it reads no pair twice."""

    def __init__(self, name, revision, load=cross_encoders.load):
        self.encoder = load(name, revision)
        self.labels = self.encoder.labels
        self.path = PEERS_FOLDER / "model-outputs" / f"{name.replace('/', '--')}@{revision}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()
        self.known = {(first, second): logits for first, second, logits in read(self.path)}

    def run(self, pairs):
        pairs = list(pairs)
        new = self.encoder.run(pair for pair in pairs if pair not in self.known)
        self.known |= new
        with self.path.open("ab", buffering=0) as file:  # in one write, since two benchmarks may share the file
            file.write("".join(json.dumps([*pair, logits]) + "\n" for pair, logits in new.items()).encode())
        return {pair: self.known[pair] for pair in pairs}


def cache_model_outputs():
    cross_encoders.load = cache(CachedModel)


def entailment_model():
    model = load_evaluator(freeze_evaluator({"type": "groundedness", "method": "model"}, resolver=None)).model
    return CachedModel(model.model, model.revision)
