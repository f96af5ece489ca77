"""Today's code, prompts and policies on the facts of past executions."""

from pathlib import Path

from sqlalchemy import select

from onrecord.assets.design import CandidateDesign
from onrecord.assets.parts import Parts
from onrecord.domain.assets import split_reference
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.executions import ELSEWHERE, Setup, Site, WorkflowExecution
from onrecord.domain.experiments import Experiment, RunOptions
from onrecord.domain.leaderboards import Ranking
from onrecord.domain.ways_out import WayOut
from onrecord.experiments import lifecycle
from onrecord.experiments.design import Design
from onrecord.experiments.planning import Plan, PlannedCriterion, match_cases
from onrecord.experiments.preflight import models_of
from onrecord.experiments.workflow_binding import bind_workflow, describe_workflow
from onrecord.readers.experiment_file import CandidateEntry, DatasetEntry
from onrecord.scoring.preflight import check_models, evaluators_of
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES
from onrecord.workflows.director import FIELDS

_executions = TABLES[WorkflowExecution]


def _setups_of(store: Store, cohort: list[str]) -> tuple[str, list[Setup]]:
    """Gives the one workflow's name, and its set-ups, oldest first."""
    query = select(_executions.c.workflow, _executions.c.setup_id).distinct()
    rows = {
        tuple(row) for page in batches(cohort) for row in store.rows(query.where(*store.where(_executions, id=page)))
    }
    names = {name for name, _ in rows}
    if len(names) > 1 or None in names:
        known = ", ".join(sorted(filter(None, names))) or "none"
        raise BadInput(
            f"A backtest takes the executions of one workflow. These have: {known}.", WayOut("give_workflow")
        )
    return names.pop(), [store.get(Setup, key) for key in sorted(key for _, key in rows)]


def _todays_code(parts: Parts, name: str, setups: list[Setup], reference: str | None) -> tuple[str, Path]:
    """Says where today's code is, and the folder to run it in."""
    if reference:
        return reference, Path.cwd()
    # Code reads live what the record lacks, so only the operator may set it on inputs that came from elsewhere.
    received = any(setup.site == ELSEWHERE for setup in setups)
    for setup in () if received else reversed(setups):
        if setup.site and setup.configuration.code:
            code = parts.stored[setup.configuration.code.id].spec
            stem = code["module"].replace(".", "/")
            file = Path(setup.site.root, f"{stem}.py" if f"{stem}.py" in code["files"] else f"{stem}/__init__.py")
            if file.is_file():
                return f"{file}:{code['function']}", Path(setup.site.folder)
    place = "ran on another machine" if received else "is not where it was recorded"
    raise BadInput(f"The code of {name} {place}.", WayOut("give_code", name=str(name)))


def _check_live(store: Store, cohort: list[str], live: list[str]) -> None:
    """Refuses a name that is no read of these executions, since the backtest would then say that nothing changed."""
    reads: set[str] = set()
    for page in batches(cohort if live else []):
        for piece in (one for pieces in store.contents(page, ["step", "state", "artifact"]).values() for one in pieces):
            if not piece.erased and (piece.slot != "step" or piece.value.get("read_only")):
                reads.add(piece.value["name"])
        if reads.issuperset(live):
            return
    for name in sorted(set(live) - reads):
        raise BadInput(f"These executions read no tool, state or artifact {name!r}. {suggestion(name, sorted(reads))}")


def _entry_with(models: list[str]) -> CandidateEntry:
    """Reads the models that replace the application's, each given as MODEL or as NAME=MODEL."""
    chosen: dict[str, str] = {}
    for name, _, model in (given.rpartition("=") for given in models):
        if chosen.setdefault(name.strip(), model.strip()) != model.strip():
            raise BadInput("Two models are given in place of one. Write each as NAME=MODEL, with the name it replaces.")
    return CandidateEntry(model=chosen.pop("", None), models=chosen)


def begin_backtest(
    parts: Parts, cohort: list[str], code: str | None, live: list[str], models: list[str], options: RunOptions
) -> Experiment:
    store = parts.store
    name, setups = _setups_of(store, cohort)
    reference, folder = _todays_code(parts, name, setups, code)
    source = parts.source(reference)
    site = Site(root=str(source.root), folder=str(folder))
    _check_live(store, cohort, live)
    newest = store.get(WorkflowExecution, cohort[-1])
    described = describe_workflow(parts, source, site, [] if newest.received else store.seen(newest.saw))
    parts.folder = parts.path(reference.rpartition(":")[0]).parent
    evaluators = evaluators_of(parts, described["evaluators"], described["decision"])
    # The rows are ids alone, so that nothing personal is copied.
    dataset = parts.dataset(DatasetEntry(rows=[{"id": key} for key in cohort]), None, f"backtest of {name}"[:200])
    today = CandidateDesign("today", "workflow", dataset, evaluators, metadata={"live": live} if live else {})
    bind_workflow(parts, today, source, site, _entry_with(models))
    for kind, field in FIELDS.items():
        pinned = getattr(today, field)
        for used in {key for setup in setups for key in getattr(setup.configuration, field)} - pinned.keys():
            if used and "" not in pinned and split_reference(used)[0] in parts.registered_names(kind):
                pinned[used] = parts.registered(kind, used)
    design = Design(
        f"backtest of {name}"[:200], None, dataset, evaluators, [today], 1, Ranking(), None, options, "backtest"
    )
    check_models(models_of(design), options.budget_usd)
    criteria = [PlannedCriterion(part, True, [], [today.name]) for part in evaluators]
    experiment = lifecycle.draft(store, design)
    plan = Plan({today.name: match_cases(store, design, None)}, criteria)
    lifecycle.start(store, lifecycle.state_of(store, experiment.id), options, plan)
    return experiment
