"""The rows and the checks that each kind of record puts in a report."""

from collections.abc import Callable
from dataclasses import dataclass

from onrecord.domain.calibrations import Calibration
from onrecord.domain.comparisons import Comparison
from onrecord.domain.errors import BadInput
from onrecord.domain.experiments import Experiment
from onrecord.domain.ids import short_id
from onrecord.domain.labels import Sample
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.monitors import Alert
from onrecord.domain.record import Record
from onrecord.domain.replays import DriftStudy, Replay
from onrecord.domain.views import View
from onrecord.domain.ways_out import WayOut
from onrecord.present import checks, rows
from onrecord.present.checks import Check
from onrecord.store.store import Store


@dataclass(frozen=True)
class Reported:
    name: str
    rows: Callable[[Store, View], rows.Rows]
    checks: Callable[[View], list[Check]] | None = None


def reported(record: Record) -> Reported:
    match record:
        case Experiment(origin="backtest"):
            return Reported("backtest", rows.of_backtest)
        case Experiment():
            return Reported("experiment", rows.of_experiment, checks.experiment_checks)
        case Leaderboard():
            return Reported("leaderboard", rows.of_leaderboard, checks.leaderboard_checks)
        case Comparison():
            return Reported("comparison", rows.of_comparison)
        case Replay():
            return Reported("replay", rows.of_replay, checks.replay_checks)
        case DriftStudy():
            return Reported("drift study", rows.of_study, checks.study_checks)
        case Calibration():
            return Reported("calibration", rows.of_calibration)
        case Sample():
            return Reported("sample", rows.of_sample)
        case Alert():
            return Reported("alert", rows.of_alert)
    raise BadInput(
        "A report is of an experiment, leaderboard, comparison, replay, drift study, backtest, calibration, sample or "
        "alert.",
        WayOut("show_json", id=short_id(record.id)),
    )
