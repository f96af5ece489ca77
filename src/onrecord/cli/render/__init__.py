"""Each record's JSON as a page for people. No figure is computed here."""

from collections.abc import Callable
from typing import Any

from onrecord.cli.render import calibrations, comparisons, executions, experiments, leaderboards, replays
from onrecord.cli.terminal import Page
from onrecord.domain.ids import short_id


def _render_asset(page: Page, asset: dict[str, Any]) -> None:
    version = f"{asset['name']}@{asset['version']}"
    page.title(version, asset["kind"], short_id(asset["id"]), "registered" if asset["registered"] else "")
    page.fields([("digest", asset["digest"]), ("created", f"{asset['created_at']} by {asset['created_by']}")])
    page.fields(asset["spec"].items())
    page.next(["list", "executions", "--uses", version])


def _render_fields(page: Page, record: dict[str, Any]) -> None:
    page.fields(record.items())


_BY_PREFIX: dict[str, Callable[[Page, Any], None]] = {
    "asset": _render_asset,
    "cal": calibrations.render_calibration,
    "cand": experiments.render_candidate,
    "cmp": comparisons.render_comparison,
    "exe": executions.render_execution,
    "exp": experiments.render_experiment,
    "lb": leaderboards.render_leaderboard,
    "rev": replays.render_review,
    "rpl": replays.render_replay,
    "study": replays.render_study,
}


def render(page: Page, view: dict[str, Any]) -> None:
    if view.get("dry_run"):
        experiments.render_dry_run(page, view)
    else:
        prefix = (view["id"] or "lb").partition("_")[0]  # only a leaderboard's preview has no id
        renderer: Callable[[Page, Any], None] = _BY_PREFIX.get(prefix, _render_fields)
        renderer(page, view)
