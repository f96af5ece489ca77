"""Whether one candidate's lead over another is more than chance, and more than the error of the scorers."""

from onrecord.analysis.measurements import Measurements
from onrecord.analysis.measures import Measure, Paired
from onrecord.analysis.statistics import ALPHA, Z, cases_to_see, tidy
from onrecord.domain.leaderboards import Rival

# People gave different verdicts to two systems' answers on about this share of real cases.
_LABELS_DIFFER = 1 / 3


def paired_for_a_lead(measure: Measure, leader: Measurements, other: Measurements) -> Paired:
    """Pairs two candidates, with the leader's missing cases at the worst and the other's unscored ones left out."""
    return measure.pair(measure.by_case(leader, "worst"), measure.by_case(other, "omit"))


def judge_lead(measure: Measure, leader: Measurements, other: Measurements) -> Rival:
    """Tests a lead. It stands if it passes the paired test, and exceeds chance and the scorers' error combined."""
    paired, error = paired_for_a_lead(measure, leader, other), measure.scorer_error(leader, other)
    lead, p_value = paired.sample().mean if len(paired.differences) else 0.0, paired.p_value()
    beaten = lead > 0 and p_value < ALPHA and (not error or paired.exceeds(error))
    needs_labels = not beaten and 0 < abs(lead) <= Z * error
    return Rival(
        candidate=other.name,
        cases=len(paired.differences),
        lead=lead,
        p_value=p_value,
        beaten=beaten,
        cases_needed=None if beaten else paired.cases_needed(error),
        scorer_error=tidy(Z * error),
        labels_needed=labels_to_see(measure, lead) if needs_labels else None,
    )


def labels_to_see(measure: Measure, gap: float) -> int:
    """Estimates on how many cases people's labels, with no help from the scorer, would show a gap of this size."""
    return cases_to_see(gap, _LABELS_DIFFER * (measure.high - measure.low) ** 2)
