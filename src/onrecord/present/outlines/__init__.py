"""The outline of each result, made from its view alone. No figure is computed here."""

from collections.abc import Callable
from typing import Any, cast

from onrecord.present.outline import Facts, Outline, View, message
from onrecord.present.outlines import (
    alerts,
    assets,
    calibrations,
    channels,
    comparisons,
    executions,
    experiments,
    labels,
    leaderboards,
    replays,
    reviews,
)

_BY_PREFIX: dict[str, Callable[[Any], Outline]] = {
    "alert": alerts.alert,
    "asset": assets.asset,
    "cal": calibrations.calibration,
    "cand": experiments.candidate,
    "chan": channels.channel,
    "cmp": comparisons.comparison,
    "exe": executions.execution,
    "exp": experiments.experiment,
    "lb": leaderboards.leaderboard,
    "lbl": labels.label,
    "msg": channels.notification,
    "rev": reviews.review,
    "rpl": replays.replay,
    "smp": labels.sample,
    "study": replays.study,
}


def outline_of(view: View) -> Outline:
    """Returns the outline of any record, of a dry run, or of a leaderboard's preview."""
    if view.get("dry_run"):
        return experiments.dry_run(cast(Any, view))
    prefix = (view["id"] or "lb").partition("_")[0]  # only a leaderboard's preview has no id
    return _BY_PREFIX[prefix](view) if prefix in _BY_PREFIX else message(Facts(view.items()))
