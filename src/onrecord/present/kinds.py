"""What each kind of record puts in a report."""

from collections.abc import Callable
from dataclasses import dataclass

from onrecord.domain.calibrations import Calibration
from onrecord.domain.comparisons import Comparison
from onrecord.domain.errors import BadInput
from onrecord.domain.experiments import Experiment
from onrecord.domain.ids import short_id
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.record import Record
from onrecord.domain.replays import DriftStudy, Replay
from onrecord.evidence.views import View
from onrecord.present import checks, findings, rankings, rows
from onrecord.present.checks import Check
from onrecord.present.outline import Outline
from onrecord.store.store import Store


@dataclass(frozen=True)
class Kind:
    name: str
    outline: Callable[[Store, View], Outline]
    rows: Callable[[Store, View], rows.Rows]
    checks: Callable[[View], list[Check]] | None = None


def kind_of(record: Record) -> Kind:
    match record:
        case Experiment(origin="backtest"):
            return Kind("backtest", findings.backtest, rows.of_backtest)
        case Experiment():
            return Kind("experiment", rankings.experiment, rows.of_experiment, checks.experiment_checks)
        case Leaderboard():
            return Kind("leaderboard", rankings.leaderboard, rows.of_leaderboard, checks.leaderboard_checks)
        case Comparison():
            return Kind("comparison", findings.comparison, rows.of_comparison)
        case Replay():
            return Kind("replay", findings.replay, rows.of_replay, checks.replay_checks)
        case DriftStudy():
            return Kind("drift study", findings.study, rows.of_study, checks.study_checks)
        case Calibration():
            return Kind("calibration", findings.calibration, rows.of_calibration)
    raise BadInput(
        "A report is of an experiment, leaderboard, comparison, replay, drift study, backtest or calibration. "
        f"`onrecord show {short_id(record.id)} --json` prints this record."
    )
