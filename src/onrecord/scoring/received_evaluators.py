"""Evaluators that came with an application's recording. Their settings are the sender's, so each is vetted."""

from pydantic import ValidationError

from onrecord.assets.restrictions import check_evaluator
from onrecord.domain.assets import Asset
from onrecord.domain.values import encode
from onrecord.domain.ways_out import WayOut
from onrecord.evaluators import Evaluator, evaluator_version, load_evaluator
from onrecord.evaluators.catalog import BUILT_IN
from onrecord.providers.routing import route
from onrecord.scoring.confined_scoring import CannotScore, ConfinedPython
from onrecord.store.store import Store
from onrecord.workflows.confinement import code_not_allowed


def operators_twin(store: Store, asset: Asset) -> Asset | None:
    """Returns an evaluator of the same name and version that the operator has made since."""
    version, named = evaluator_version(asset.spec), store.find(Asset, kind="evaluator", name=asset.name)
    alike = (one for one in named if not one.received and one.spec["name"] == asset.spec["name"])
    return next((one for one in alike if evaluator_version(one.spec) == version), None)


def load_received(store: Store, asset: Asset) -> Evaluator:
    """Raises BadInput, saying what the operator would have to allow."""
    spec, title = asset.spec, f"The evaluator {asset.name}"
    if spec["type"] == "python":
        if not store.allow_code:
            raise CannotScore(code_not_allowed(title, store.tenant))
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
