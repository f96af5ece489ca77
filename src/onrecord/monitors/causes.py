"""Names the likely cause of a change from the record, or says that the record does not settle it."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice

from onrecord.domain.assets import Pin
from onrecord.domain.monitors import Cause, Finding
from onrecord.domain.replays import DriftStudy
from onrecord.monitors.readings import Ingredient, ended_before, ended_in, ingredients_of, readings_of
from onrecord.monitors.study_evidence import cause_shown_by, latest_study, model_drifted
from onrecord.store.store import Store

_BEFORE = 300  # executions that show what was in use before a change
_LEAD = 10  # something that came into use this many executions before a change can still be its cause
_LEAST_SHARE = 0.05  # of the executions after the change that something new must be in
_LATELY = 50  # executions that show the share of a version that was in use before too
_LEAST_RISE = 0.4  # in that share, as when a version is taken back or its roll-out is completed


def cause_of(store: Store, workflow: str, findings: Sequence[Finding], floor: int) -> Cause:
    """Weighs the versions, served models and drift studies around a change. It reads nothing before `floor`."""
    shifts = [one for one in findings if one.moves and not one.is_return]
    swaps = [one for one in findings if one.signal == "served_model"]
    drifts = [store.get(DriftStudy, one.study_id) for one in findings if one.study_id]
    new, replaced = _newly_in_use(store, workflow, (shifts or swaps)[0], floor) if shifts or swaps else ([], [])
    versions = [one for one in new if isinstance(one, Pin)]
    models = list(dict.fromkeys([*(one.name for one in swaps), *(one for one in new if isinstance(one, str))]))
    old_versions = [one for one in replaced if isinstance(one, Pin)]
    if models:
        if versions and _asks_for_another_model(store, workflow, models, (swaps or shifts)[0], floor):
            return Cause(kind="version", versions=versions, served_models=models, replaced_versions=old_versions)
        if versions and shifts:
            return Cause(kind="unknown", versions=versions, served_models=models)
        old_models = [one for one in replaced if isinstance(one, str)]
        return Cause(kind="served_model", served_models=models, replaced_models=old_models)

    study = drifts[-1] if drifts else latest_study(store, workflow, findings)
    study_id = study.id if study else None
    if versions and study and model_drifted(store, study):
        return Cause(kind="unknown", versions=versions, study_id=study_id)
    if versions:
        return Cause(kind="version", versions=versions, replaced_versions=old_versions, study_id=study_id)
    return Cause(kind=cause_shown_by(store, study, findings) if study else "unknown", study_id=study_id)


def _newly_in_use(
    store: Store, workflow: str, finding: Finding, floor: int
) -> tuple[list[Ingredient], list[Ingredient]]:
    """Finds the versions and served models that came into use where the change began, and those that they displaced.

    A version counts only if it took another's place. A prompt that only denials use is in more executions when
    denials rise, and that is an effect.
    """
    earlier = islice(ended_before(store, workflow, finding.earliest, floor), _BEFORE + _LEAD)
    uses = [ingredients_of(store, execution) for _, execution in earlier]
    lead = min(_LEAD, len(uses) // 2)
    around, before, lately = (Counter(chain(*some)) for some in (uses[:lead], uses[lead:], uses[lead : lead + _LATELY]))
    after, later, mixes = Counter[Ingredient](), 0, set[frozenset[Ingredient]]()
    for position, execution in ended_in(store, workflow, finding.earliest, finding.noticed + 1):
        if position <= finding.latest:
            around.update(ingredients_of(store, execution))
        if position >= finding.began:
            after.update(ingredients_of(store, execution))
            mixes.add(frozenset(ingredients_of(store, execution)))
            later += 1

    def is_new(one: Ingredient) -> bool:
        if not before[one]:
            return after[one] >= _LEAST_SHARE * later > 0 and any(_same_role(one, other) for other in before)
        then, now = (sum(count for other, count in some.items() if _same_role(one, other)) for some in (lately, after))
        return isinstance(one, Pin) and then * now > 0 and after[one] / now - lately[one] / then >= _LEAST_RISE

    new = [one for one in around if is_new(one)]
    kept = {one for mix in mixes if not mix.isdisjoint(new) for one in mix}
    return new, [one for one in before if one not in kept and any(_same_role(one, other) for other in new)]


def _same_role(one: Ingredient, other: Ingredient) -> bool:
    if isinstance(one, Pin) and isinstance(other, Pin):
        return (one.kind, one.name) == (other.kind, other.name)
    return isinstance(one, str) and isinstance(other, str)


def _asks_for_another_model(store: Store, workflow: str, models: list[str], finding: Finding, floor: int) -> bool:
    """Tells whether the new models answer to names that the application did not ask for before."""
    since = ended_in(store, workflow, finding.earliest, finding.noticed + 1)
    with_them = (one.id for _, one in since if set(models) & set(one.served_models))
    earlier = (one.id for _, one in ended_before(store, workflow, finding.earliest, floor))
    now, then = (
        {route for reading in readings_of(store, list(islice(ids, 50))).values() for route in reading.routes}
        for ids in (with_them, earlier)
    )
    asked_now = {asked for asked, served in now if served in models}
    return bool(asked_now) and asked_now.isdisjoint(asked for asked, served in then if served not in models)
