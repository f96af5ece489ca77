"""Each record as the JSON that the command line, the Python API and the server all give."""

from onrecord.assets.views import View, asset_view, with_content
from onrecord.domain.assets import Asset
from onrecord.domain.calibrations import Calibration
from onrecord.domain.comparisons import Comparison
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.experiments import EvaluationRun, Experiment, ExperimentCandidate
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.record import Record
from onrecord.domain.replays import DriftStudy, Replay
from onrecord.executions import views as executions
from onrecord.experiments import comparison_views as comparisons
from onrecord.experiments import views as experiments
from onrecord.experiments.backtest_views import then_and_now
from onrecord.replays import views as replays
from onrecord.scoring.views import calibration_view
from onrecord.store.store import Store

__all__ = ["View", "view_of"]


def view_of(store: Store, record: Record) -> View:
    match record:
        case Experiment(origin="backtest"):
            return experiments.experiment_view(store, record) | {"backtest": then_and_now(store, record.id)}
        case Experiment():
            return experiments.experiment_view(store, record)
        case ExperimentCandidate():
            return experiments.candidate_view(store, record)
        case EvaluationRun():
            return experiments.run_view(store, store.get(ExperimentCandidate, record.candidate_id), record)
        case Leaderboard():
            return experiments.leaderboard_view(store, record)
        case WorkflowExecution():
            return executions.execution_view(store, record)
        case EvaluationResult():
            return executions.evaluation_view(store, record)
        case Comparison():
            return comparisons.comparison_view(store, record)
        case Replay():
            return replays.replay_view(store, record)
        case DriftStudy():
            return replays.study_view(store, record)
        case Calibration():
            return calibration_view(store, record)
        case Asset():
            return asset_view(store, record)
    return with_content(store, record)
