"""Whether an experiment's candidates can be stopped early, which is settled before the first call."""

from collections.abc import Iterator, Mapping

from onrecord.analysis.measures import USAGE_STRATEGIES
from onrecord.domain.errors import BadInput
from onrecord.domain.values import encode
from onrecord.experiments.design import Design

_MANY_CASES, _MANY_EXECUTIONS = 100, 1000


def _needing_every_case(design: Design) -> Iterator[str]:
    ranking = design.ranking
    if ranking.strategy in USAGE_STRATEGIES:
        yield f"ranking by {ranking.strategy} needs every candidate's quality on every case"
    given = {"require": ranking.require, "no_worse_than": ranking.no_worse_than, "gate": design.gate}
    yield from (f"`{key}` needs every case" for key, value in given.items() if value)
    wanted = {encode(part.spec) for part in design.evaluators}
    for candidate in design.candidates:
        if not wanted <= {encode(part.spec) for part in candidate.evaluators}:
            yield f"{candidate.name} lacks some of the experiment's evaluators, and so cannot be set against the others"


def check_early_stop(design: Design, on_basis: Mapping[str, bool]) -> None:
    """Refuses `stop_early` where it could not be used. `on_basis` says which candidates have all of the cases."""
    lacking = (f"the dataset of {name} lacks some of the cases" for name, whole in on_basis.items() if not whole)
    if design.stop_early and (why := next(_needing_every_case(design), None) or next(lacking, None)):
        raise BadInput(f"No candidate can be stopped early, because {why}. Change that, or turn `stop_early` off.")


def could_stop_early(design: Design, executions: int) -> bool:
    """Says whether to point the option out: it is off, it could be used, and there is much to save."""
    calling = [one for one in design.candidates if one.adapter != "column"]
    is_large = executions >= max(_MANY_EXECUTIONS, _MANY_CASES * design.repeats * len(design.candidates))
    return not design.stop_early and len(calling) > 1 and is_large and not any(_needing_every_case(design))
