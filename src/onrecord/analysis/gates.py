"""Whether the evidence rules out a drop against an incumbent."""

from typing import Any

from onrecord.analysis.leads import labels_to_see
from onrecord.analysis.measurements import Measurements
from onrecord.analysis.measures import Measure
from onrecord.analysis.statistics import Z
from onrecord.analysis.wording import counted, figure, what_would_help
from onrecord.domain.leaderboards import GateResult


def judge_gate(measure: Measure, candidate: Measurements, incumbent: Measurements, max_drop: float) -> GateResult:
    """Judges a gate. To pass, all that is missing counts against the candidate. To regress, only what is known does."""

    def result(outcome: Any, reason: str, **figures: Any) -> GateResult:
        names: dict[str, Any] = {"candidate": candidate.name, "against": incumbent.name, "metric": measure.name}
        return GateResult(result=outcome, reason=reason, max_drop=max_drop, **names, **figures)

    def show(value: float) -> str:
        return figure(measure.name, value)

    if candidate is incumbent:
        return result("passed", f"{candidate.name} is the incumbent itself.", difference=0.0)
    cautious = measure.pair(measure.by_case(candidate, "worst"), measure.by_case(incumbent, "best"))
    if not len(cautious.differences):
        return result("inconclusive", f"No case has {measure.name} for both candidates.")
    error = measure.scorer_error(candidate, incumbent)
    sample = cautious.sample(error)
    low, high = sample.interval()
    figures: dict[str, Any] = {"difference": sample.mean, "interval": (low, high)}
    if low >= -max_drop:
        reason = f"{counted(len(cautious.differences), 'case')} rule out that {candidate.name} is more than"
        return result("passed", f"{reason} {show(max_drop)} behind {incumbent.name}.", **figures)

    known = measure.pair(measure.by_case(candidate, "omit"), measure.by_case(incumbent, "omit"))
    seen = known.sample(error) if len(known.differences) else None
    if seen and seen.mean < -max_drop and seen.interval()[1] < 0:
        worst, best = seen.interval()
        reason = (
            f"{candidate.name} is {show(-seen.mean)} behind {incumbent.name} on {measure.name} "
            f"(95% interval {show(-best)} to {show(-worst)}), and {show(max_drop)} is allowed."
        )
        return result("regressed", reason, difference=seen.mean, interval=(worst, best))

    if seen and seen.mean < -max_drop:
        needed = seen.cases_until(lambda interval: interval[1] < 0)
        gap = -seen.mean
    else:
        needed = sample.cases_until(lambda interval: interval[0] >= -max_drop)
        gap = sample.mean + max_drop
    reason = (
        f"{candidate.name} may be up to {show(-low)} behind {incumbent.name} on {measure.name}, "
        f"and {show(max_drop)} is allowed. "
    )
    if seen is None or seen.mean != sample.mean:
        reason += "Missing results count against it. "
    if not needed and error and gap > 0:
        reason += f"{what_would_help(measure.name, Z * error, labels_to_see(measure, gap))}."
    else:
        reason += f"{measure.what_would_settle(needed)}."
    return result("inconclusive", reason, cases_needed=needed, **figures)
