"""A candidate's results as arrays of cases by repeats. NaN stands for a missing figure."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from onrecord.analysis.confusion import Classes, Positions, confusion
from onrecord.analysis.statistics import Floats, tidy
from onrecord.domain.classes import Confusion
from onrecord.domain.leaderboards import Counts
from onrecord.domain.metrics import COST, LATENCY, Metric

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Scores:
    metric: Metric
    version: str  # the evaluator's type and version: scores compare only where these agree
    values: Floats
    applies: Mask  # by case
    error: float = 0.0  # of the scorer, as in `Metric.error`
    classes: Classes | None = None


@dataclass
class Measurements:
    name: str
    candidate_id: str
    failed: Mask  # a case that was never run counts as failed
    latency: Floats
    cost: Floats
    scores: dict[str, Scores] = field(default_factory=dict)
    on_basis: bool = True
    run_failed: bool = False
    cut_off: int = 0
    reused: int = 0
    served: set[str] = field(default_factory=set)  # each different list of the models that served an execution
    absent: int = 0  # cases that a stored incumbent never had
    order: NDArray[np.intp] | None = None  # the random order of all cases, in an experiment that stops early
    stopped_after: int | None = None  # so many of them
    horizon: int | None = None  # in a comparison that an early stop cut short, how many cases there could have been

    def subset(self, cases: NDArray[np.intp]) -> "Measurements":
        scores = {
            name: replace(
                own,
                values=own.values[cases],
                applies=own.applies[cases],
                classes=own.classes and own.classes.of_cases(cases),
            )
            for name, own in self.scores.items()
        }
        arrays = {name: getattr(self, name)[cases] for name in ("failed", "latency", "cost")}
        return replace(self, scores=scores, order=None, stopped_after=None, **arrays)

    def ran(self, most: int | None = None) -> NDArray[np.intp]:
        """Returns the cases that it was given, or the first of them, in the order of their turns."""
        return (np.arange(len(self.failed)) if self.order is None else self.order)[: self.stopped_after][:most]

    def as_run(self) -> "Measurements":
        """Leaves out the cases that it was stopped before."""
        return self if self.stopped_after is None else self.subset(np.sort(self.ran()))

    def on_cases(self, cases: Sequence[int | None], applies: Mapping[str, Mask]) -> "Measurements":
        """Rearranges the results for another experiment, with its metrics alone. None stands for an unscored case."""
        present = np.array([case is not None for case in cases], bool)[:, None]
        rows = np.array([case or 0 for case in cases], int)

        def taken(values: Floats) -> Floats:
            return np.where(present, values[rows], np.nan)

        return replace(
            self,
            failed=self.failed[rows] & present,
            latency=taken(self.latency),
            cost=taken(self.cost),
            scores={
                name: replace(
                    own,
                    values=taken(own.values),
                    applies=applies[name],
                    classes=own.classes and own.classes.of_cases(rows, present[:, 0]),
                )
                for name, own in self.scores.items()
                if name in applies
            },
            on_basis=True,
            absent=int((~present).sum()),
        )

    def taken_as_exact(self) -> "Measurements":
        """Returns the same results, with no error ascribed to any scorer."""
        return replace(self, scores={name: replace(own, error=0.0) for name, own in self.scores.items()})

    def confusions(self) -> dict[str, Confusion]:
        """Returns the figures by class, for each metric that has classes."""
        return {
            name: confusion(own.metric, own.classes, self.failed | np.isnan(own.values))
            for name, own in self.scores.items()
            if own.classes
        }

    def counts(self, versions: Mapping[str, str]) -> Counts:
        """Counts the cases by the metrics that everyone is ranked by.

        A candidate's own evaluator counts only where it has no other.
        """
        unscored, applies = np.zeros_like(self.failed), np.zeros_like(self.failed)
        shared = [own for name, own in self.scores.items() if versions.get(name) == own.version]
        for scores in shared or self.scores.values():
            applies |= scores.applies[:, None]
            unscored |= np.isnan(scores.values) & scores.applies[:, None]
        answered = ~self.failed
        return Counts(
            total=self.failed.size,
            scored=int((answered & applies & ~unscored).sum()),
            failed=int(self.failed.sum()),
            unscored=int((answered & unscored).sum()),
            left_out=int((answered & ~applies).sum()),
            cut_off=self.cut_off,
            reused=self.reused,
        )

    def too_incomplete(self, versions: Mapping[str, str], max_missing: float) -> list[str]:
        """Says why it has too few results to be eligible, if it has."""
        if self.run_failed:
            return ["has a run that failed"]
        counts = self.counts(versions)
        missing, total = counts.failed + counts.unscored, counts.total - counts.left_out
        if missing > tidy(max_missing * total):
            return [
                f"has {missing:,} of {total:,} results failed or unscored, past the limit of {max_missing * 100:g}%"
            ]
        return []

    def usage(self, name: str) -> Floats:
        """Returns each case's latency or cost.

        A failed case takes the candidate's own worst, so that failing is no way to be fast or cheap.
        """
        values = {LATENCY: self.latency, COST: self.cost}[name]
        return values if self.failed.all() else np.where(self.failed, values[~self.failed].max(), values)

    def mean_usage(self, name: str) -> float | None:
        """Returns the mean latency or cost, which is unknown if that of any answered case is."""
        values = self.usage(name).ravel()
        return None if self.failed.all() or np.isnan(values).any() else tidy(math.fsum(values) / len(values))


def evidence_digest(candidates: list[Measurements]) -> str:
    hasher = hashlib.sha256()
    for evidence in candidates:
        arrays: list[Floats | Mask | Positions] = [evidence.failed, evidence.latency, evidence.cost]
        for name in sorted(evidence.scores):
            arrays += [evidence.scores[name].values, evidence.scores[name].applies]
            if classes := evidence.scores[name].classes:
                arrays += [classes.expected, classes.given]
        for array in arrays:
            hasher.update(np.nan_to_num(array.astype("<f8"), nan=-np.inf).tobytes())
    return "sha256:" + hasher.hexdigest()
