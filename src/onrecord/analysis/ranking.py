"""From evidence to ranked entries, with who is eligible and why not."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from onrecord.analysis.confusion import ClassFigure, class_figure_named, figures_by_name
from onrecord.analysis.corrections import Corrected, Corrections, explained
from onrecord.analysis.gates import judge_gate
from onrecord.analysis.measurements import Measurements
from onrecord.analysis.measures import USAGE_STRATEGIES, Installed, Measure, OneMetric, UsageMeasure, measure_named
from onrecord.analysis.recommendation import recommend
from onrecord.analysis.sampling import Labels
from onrecord.analysis.statistics import tidy
from onrecord.analysis.stopped import interval_after_stop, not_shown, stop_of, unseen_failures, with_defeats
from onrecord.analysis.wording import counted, figure, listed
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.leaderboards import Entry, Gate, GateResult, Ranking, Standing, meets, names_a_stored_candidate
from onrecord.domain.metrics import COST, LATENCY, Metric

# Raise this with any change that could alter a stored leaderboard's figures.
ANALYSIS_REVISION = 2  # revision 1 took every scorer as exact


@dataclass(frozen=True)
class Basis:
    """The experiment's metrics, and the evaluator type and version behind each."""

    metrics: list[Metric]
    versions: dict[str, str]
    unusable: Mapping[str, str] = dataclasses.field(
        default_factory=dict
    )  # the metrics whose scores say nothing, and why


def _precisions_in(required: Mapping[str, str], metrics: list[Metric]) -> dict[str, ClassFigure]:
    named = {name: class_figure_named(name, metrics) for name in required}
    return {name: one for name, one in named.items() if one and one.kind == "precision"}


def _means_in(required: Mapping[str, str], metrics: list[Metric]) -> dict[str, str]:
    """Returns the requirements on a mean over cases, which is all of them but those on a precision."""
    precisions = _precisions_in(required, metrics)
    return {name: condition for name, condition in required.items() if name not in precisions}


def check_ranking(metrics: list[Metric], names: list[str], ranking: Ranking, gate: Gate | None) -> None:
    """Refuses what could not be ranked, before anything is spent."""
    for name in ["overall", ranking.strategy, *_means_in(ranking.require, metrics), *([gate.metric] if gate else [])]:
        measure_named(name, metrics, ranking, [])
    named = {"no_worse_than": ranking.no_worse_than}
    if gate:
        named["gate.against"] = gate.against
        named["gate.candidate"] = None if gate.candidate == "recommended" else gate.candidate
        if gate.candidate == gate.against:
            raise BadInput(f"The gate sets {gate.against!r} against itself, so it could never fail.")
        measure = measure_named(gate.metric, metrics, ranking, [])
        if gate.metric not in USAGE_STRATEGIES and gate.max_drop >= measure.high - measure.low:
            raise BadInput(
                f"The gate allows a drop of {gate.max_drop:g}, the whole range of {measure.name}, so it could never "
                "fail. `max_drop` is in the metric's own unit: 5 points of a share are 0.05."
            )
    for key, candidate in named.items():
        stored = key != "gate.candidate" and names_a_stored_candidate(candidate or "")
        if candidate is not None and candidate not in names and not stored:
            raise BadInput(f"`{key}` names {candidate!r}, which is no candidate. {suggestion(candidate, names)}")


def rank(
    basis: Basis,
    candidates: list[Measurements],
    ranking: Ranking,
    gate: Gate | None = None,
    incumbents: Mapping[str, Measurements] | None = None,
    revision: int = ANALYSIS_REVISION,
    labels: Sequence[Labels] = (),
) -> Standing:
    """Ranks the candidates. `incumbents` are stored candidates by id, which gates name and which get no entry.

    People's `labels` take the place of their metrics' scorers. Only a verifier asks for an earlier `revision`.
    """
    if revision < 2:
        candidates = [measured.taken_as_exact() for measured in candidates]
        incumbents = {key: measured.taken_as_exact() for key, measured in (incumbents or {}).items()}
    check_ranking(basis.metrics, [measured.name for measured in candidates], ranking, gate)
    field = _Field(basis, candidates, ranking, incumbents or {}, Corrections(labels, ranking.max_missing))
    sign = -1 if field.measure.direction == "higher" else 1
    entries = [field.entry(measured) for measured in candidates]
    # A tie keeps the order of the file, with the eligible first.
    entries = sorted(
        with_defeats(field.measure, entries, field.by_name, basis.versions, ranking.max_missing),
        key=lambda entry: (
            not entry.comparable,
            entry.has_lost,
            entry.score is None,
            sign * (entry.score or 0),
            not entry.eligible,
        ),
    )
    entries = [
        entry.model_copy(update={"rank": place if entry.comparable else None}) for place, entry in enumerate(entries, 1)
    ]
    recommendation = recommend(field.measure, entries, field.by_name)
    if recommendation:
        basis_of_figures = map(explained, field.measure.corrections if isinstance(field.measure, Corrected) else [])
        leader = next(entry for entry in entries if entry.eligible)
        reason = " ".join([recommendation.reason, *unseen_failures(leader, ranking.max_missing), *basis_of_figures])
        recommendation = recommendation.model_copy(update={"reason": reason})
    elif field.unusable:
        reason = f"Nothing is ranked by {listed(field.unusable)}. {basis.unusable[field.unusable[0]]}"
    else:
        reason = "No candidate is eligible. " + " ".join(f"{e.candidate} {e.why_not[0]}." for e in entries[:3])
    return Standing(
        analysis_revision=revision,
        strategy_package=field.package,
        direction=field.measure.direction,
        entries=entries,
        recommendation=recommendation,
        reason=reason,
        gate=field.gate(gate, recommendation.candidate if recommendation else None) if gate else None,
        corrections=list(field.corrections.by_metric.values()),
    )


class _Field:
    """The candidates of one ranking."""

    def __init__(
        self,
        basis: Basis,
        candidates: list[Measurements],
        ranking: Ranking,
        incumbents: Mapping[str, Measurements],
        corrections: Corrections,
    ) -> None:
        self.basis, self.ranking, self.incumbents, self.corrections = basis, ranking, incumbents, corrections
        self.by_name = {measured.name: measured for measured in candidates}
        strategy, self.own_overall = self.named(ranking.strategy), self.named("overall")
        self.package = strategy.package if isinstance(strategy, Installed) else None
        self.measure, self.overall = corrections.applied_to(strategy), corrections.applied_to(self.own_overall)
        self.required = [
            (corrections.applied_to(self.named(name)), bound)
            for name, bound in _means_in(ranking.require, basis.metrics).items()
        ]
        self.precisions = _precisions_in(ranking.require, basis.metrics)
        self.needs = [self.measure, *(measure for measure, _ in self.required)]
        self.needs += [OneMetric.of(one.metric) for one in self.precisions.values()]
        if ranking.strategy in USAGE_STRATEGIES or ranking.no_worse_than:
            self.needs.append(self.overall)
        self.unusable = [name for name in basis.unusable if any(name in one.metrics for one in self.needs)]
        self.quality = {
            measured.name: self.overall.score(measured.as_run())[0]
            for measured in candidates
            if not self.incomparable(measured, [self.overall])
        }

    def named(self, name: str) -> Measure:
        on_basis = [measured for measured in self.by_name.values() if measured.on_basis]
        return measure_named(name, self.basis.metrics, self.ranking, on_basis)

    def incomparable(self, measured: Measurements, measures: list[Measure]) -> list[str]:
        if not measured.on_basis:
            return ["is not comparable: its dataset lacks some of the experiment's cases"]
        if measured.stopped_after and any(isinstance(measure, Corrected) for measure in measures):
            return ["is not comparable: it was stopped early on the evaluator's word, and people did not label it"]
        lacking = [
            name
            for name in dict.fromkeys(name for measure in measures for name in measure.metrics)
            if name not in measured.scores or measured.scores[name].version != self.basis.versions[name]
        ]
        return [f"is not comparable: it lacks the experiment's version of {listed(lacking)}"] if lacking else []

    def too_incomplete(self, measured: Measurements) -> list[str]:
        return measured.as_run().too_incomplete(self.basis.versions, self.ranking.max_missing)

    def unmet(self, measured: Measurements) -> list[str]:
        reasons = []
        for measure, condition in self.required:
            value = measure.score(measured.as_run())[0]
            if value is None or not meets(value, condition):
                reasons.append(f"has {measure.name} {figure(measure.name, value)}, and {condition} is required")
            elif measured.stopped_after:
                reasons += not_shown(measure.name, interval_after_stop(measure, measured), condition)
        for name, wanted in self.precisions.items():
            row, condition = (
                measured.as_run().confusions()[wanted.metric.name][wanted.position],
                self.ranking.require[name],
            )
            if row.precision is None or not meets(row.precision_at_worst or 0.0, condition):
                has_gaps = row.precision not in (None, row.precision_at_worst)
                at_worst = (
                    f", or {figure(name, row.precision_at_worst)} at worst for its unreadable and missing answers"
                )
                reasons.append(
                    f"has {name} {figure(name, row.precision)}{at_worst * has_gaps}, and {condition} is required"
                )
            elif measured.stopped_after:
                reasons += not_shown(name, row.precision_interval, condition)
        if incumbent := self.ranking.no_worse_than:
            gate = Gate(candidate=measured.name, against=incumbent, max_drop=self.ranking.max_drop)
            if (verdict := self.gate(gate, measured.name)).result != "passed":
                reasons.append(f"is not shown to be no worse than {verdict.against}: {verdict.reason.rstrip('.')}")
        elif isinstance(self.measure, UsageMeasure):
            best = max(value or 0 for value in self.quality.values())
            drop = tidy(best - (self.quality[measured.name] or 0))
            if drop > self.ranking.max_drop:
                reasons.append(f"is {drop:.3f} below the best overall, and {self.ranking.max_drop:g} is allowed")
            elif drop and measured.stopped_after:
                least = f">= {best - self.ranking.max_drop:.3f}"
                reasons += not_shown("overall", interval_after_stop(self.overall, measured), least)
        return reasons

    def entry(self, measured: Measurements) -> Entry:
        incomparable = self.incomparable(measured, self.needs)
        ran = measured.as_run()
        score, interval = (None, None) if incomparable else self.measure.score(ran)
        if interval and measured.stopped_after:
            interval = interval_after_stop(self.measure, measured)
        why_not = incomparable or self.too_incomplete(measured)
        if not why_not and self.unusable:
            why_not = [f"has no answer that {listed(self.unusable)} can compare with its label"]
        if not why_not:
            why_not = [f"has unknown {self.measure.name}"] if score is None else self.unmet(measured)
        metrics = {name: OneMetric.of(own.metric).score(ran)[0] for name, own in measured.scores.items()}
        metrics |= {
            "overall": None if self.incomparable(measured, [self.own_overall]) else self.own_overall.score(ran)[0]
        }
        metrics |= {name: ran.mean_usage(name) for name in (LATENCY, COST)}
        classes = ran.confusions()
        metrics |= figures_by_name(classes, [own.metric for own in measured.scores.values()])
        return Entry(
            rank=None,
            candidate=measured.name,
            candidate_id=measured.candidate_id,
            score=score,
            interval=interval,
            eligible=not why_not,
            comparable=not incomparable,
            why_not=why_not,
            counts=ran.counts(self.basis.versions),
            metrics=metrics,
            classes=classes,
            corrected=self.corrected(measured),
            stop=stop_of(measured),
        )

    def corrected(self, measured: Measurements) -> dict[str, float]:
        measures = [
            *(self.corrections.applied_to(self.named(name)) for name in self.corrections.by_metric),
            self.overall,
        ]
        complete = (one for one in measures if isinstance(one, Corrected) and one.is_complete)
        scores = {one.name: one.score(measured)[0] for one in complete if not self.incomparable(measured, [one])}
        return {name: score for name, score in scores.items() if score is not None}

    def gate(self, gate: Gate, recommended: str | None) -> GateResult:
        name = recommended if gate.candidate == "recommended" else gate.candidate
        if (incumbent := self.by_name.get(gate.against) or self.incumbents.get(gate.against)) is None:
            raise BadInput(f"The gate is against {gate.against}, whose results are not given.")
        undecided = {**gate.model_dump(), "candidate": name, "against": incumbent.name, "result": "inconclusive"}
        if name is None:
            return GateResult(**undecided, reason="No candidate is recommended.")
        candidate = self.by_name[name]
        measure = measure_named(gate.metric, self.basis.metrics, self.ranking, [candidate, incumbent])
        if unusable := [name for name in measure.metrics if name in self.basis.unusable]:
            return GateResult(**undecided, reason=self.basis.unusable[unusable[0]])
        for measured in (candidate, incumbent):
            if why := self.incomparable(measured, [measure]):
                return GateResult(**undecided, reason=f"{measured.name} {why[0]}.")
            if measured.stopped_after:
                return GateResult(**undecided, reason=f"{measured.name} was stopped before it ran every case.")
        by_people, is_stored = self.corrections.applied_to(measure), gate.against not in self.by_name
        verdict = judge_gate(measure if is_stored else by_people, candidate, incumbent, gate.max_drop)
        if is_stored and by_people is not measure:
            unlabelled = f"This goes by the evaluators alone, since the sample has no answers of {incumbent.name}."
            verdict = verdict.model_copy(update={"reason": f"{verdict.reason} {unlabelled}"})
        if verdict.result == "passed" and (why := self.too_incomplete(candidate)):
            return GateResult(**undecided, reason=f"{name} {why[0]}.")
        if incumbent.absent:
            absent = f"{incumbent.name} has no answer to {counted(incumbent.absent, 'new or changed case')}."
            return verdict.model_copy(update={"reason": f"{verdict.reason} {absent}"})
        return verdict
