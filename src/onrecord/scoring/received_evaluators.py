"""Evaluators that came with an application's recording. Their settings are the sender's, so each is vetted."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from onrecord.assets.restrictions import check_evaluator
from onrecord.domain.assets import Asset
from onrecord.domain.errors import BadInput
from onrecord.domain.values import encode
from onrecord.domain.ways_out import WayOut
from onrecord.evaluators import Evaluator, evaluator_version, is_outdated, load_evaluator, settings_of
from onrecord.evaluators.catalog import BUILT_IN
from onrecord.providers.routing import route
from onrecord.scoring.confined_scoring import CannotScore, ConfinedPython
from onrecord.store.assets import put_asset
from onrecord.store.store import Store
from onrecord.workflows.confinement import code_not_allowed


def received_as_computed_here(store: Store, asset: Asset) -> Asset:
    """Returns the operator's twin of a received evaluator, or else the evaluator itself, at this revision."""
    kind = asset.spec["type"]
    with suppress(BadInput):  # loading it says what is wrong
        if kind in BUILT_IN and is_outdated(asset.spec):
            if kind != "python":
                check_evaluator(asset.spec)
            spec = settings_of(asset.spec)
            is_bare = asset.name == kind and _is_default(spec)  # then nothing in it is the sender's choice
            asset = put_asset(store, "evaluator", asset.name, spec, received=not is_bare)
    return (asset.received and _operators_twin(store, asset)) or asset


def _is_default(spec: dict[str, Any]) -> bool:
    try:
        return spec == settings_of({"type": spec["type"], "name": spec["type"]})
    except BadInput:  # it has a required setting
        return False


def _operators_twin(store: Store, asset: Asset) -> Asset | None:
    """Returns an evaluator of the same name and version that the operator has made since."""
    version, named = evaluator_version(asset.spec), store.find(Asset, kind="evaluator", name=asset.name)
    alike = (one for one in named if not one.received and one.spec["name"] == asset.spec["name"])
    return next((one for one in alike if evaluator_version(one.spec) == version), None)


def load_received(store: Store, asset: Asset) -> Evaluator:
    """Raises BadInput, saying what the operator would have to allow."""
    spec, title = asset.spec, f"The evaluator {asset.name}"
    if spec["type"] == "python":
        if not store.allow_code:
            raise CannotScore(*code_not_allowed(title, store.tenant))
        settings = {key: value for key, value in spec.items() if key not in ("type", "revision")}
        try:
            if spec.get("revision") == ConfinedPython.revision:
                return ConfinedPython.model_validate(settings)
        except ValidationError:
            pass
        raise CannotScore(f"{title} was frozen by another release of onrecord. Score the answers again.")
    if spec["type"] not in BUILT_IN or spec.get("method") == "model":
        raise CannotScore(
            f"{title} would load weights or a package of the sender's choosing.", WayOut("allow_evaluator")
        )
    check_evaluator(spec)
    evaluator = load_evaluator(spec)
    for judge in evaluator.models:
        route(store, judge, encode({**judge.params, "model": judge.model}))
    return evaluator
