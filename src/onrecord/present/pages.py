"""A record's outline for a file, with the appendices that need the store as well as the view."""

from dataclasses import replace

from onrecord.analysis.wording import figure
from onrecord.domain.assets import Asset
from onrecord.domain.conversations import readable
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Experiment
from onrecord.domain.leaderboards import Ranking
from onrecord.executions.views import execution_views
from onrecord.experiments.views import experiment_view
from onrecord.present.outline import (
    Depth,
    Facts,
    Listing,
    Note,
    Outline,
    Section,
    Table,
    View,
    clip,
    figures,
    made,
    pins,
)
from onrecord.present.outlines import outline_of
from onrecord.present.outlines.experiments import basis
from onrecord.store.store import Store

_CASES_SHOWN, _ANSWERS_SHOWN = 20, 200


def page_of(store: Store, view: View) -> Outline:
    outline = outline_of(view)
    if outline.kind == "Experiment":
        appendices = [_set_ups(store, view), _answers(store, view), _provenance(view, view["leaderboard"])]
        return replace(outline, parts=[*outline.parts, *appendices])
    if outline.kind == "Leaderboard":
        experiment = experiment_view(store, store.get(Experiment, view["experiment_id"]))
        ranked = basis({**experiment, "evaluators": view["evaluators"]})
        parts = [ranked, *outline.parts, _set_ups(store, experiment), _provenance(experiment, view)]
        return replace(outline, title=experiment["name"], tags=[], lede=experiment["problem"], parts=parts)
    return outline


def _set_ups(store: Store, view: View) -> Section:
    setups = [one["configuration"] for one in view["candidates"]]
    columns = {
        "Candidate": [one["name"] for one in view["candidates"]],
        "Answers from": [pins([setup["code"]]) or setup["column"] or "" for setup in setups],
        **{key.title(): [pins(setup[key].values()) for setup in setups] for key in ("prompts", "models", "policies")},
        "Parameters": [clip(setup["params"] or None) for setup in setups],
        "Dataset": [pins([setup["dataset"]]) for setup in setups],
        "Hash": [one["candidate_hash"][:19] for one in view["candidates"]],
    }
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    used = {one["id"]: one for setup in setups for key in ("prompts", "models") for one in setup[key].values()}
    models, prompts = [], []
    for asset in (store.get(Asset, key) for key in used):
        if asset.kind == "model":
            settings = clip(asset.spec["params"] or None)
            models.append((str(asset.pin), f"{asset.spec['model']} ({asset.spec['provider']}) {settings}"))
        else:
            prompts.append(
                Listing([f"[{one['role']}]\n{readable(one)}" for one in asset.spec["messages"]], str(asset.pin))
            )
    table = Table(list(columns), list(zip(*columns.values(), strict=True)))
    return Section("Candidates", [table, Facts(models), *prompts], Depth.APPENDIX)


def _answers(store: Store, view: View) -> Section:
    count = max(1, min(_CASES_SHOWN, _ANSWERS_SHOWN // max(1, len(view["runs"]))))
    runs = [run["id"] for run in view["runs"]]
    found = store.find(WorkflowExecution, run_id=runs, case_number=list(range(count)), repeat=0)
    rows = []
    for one in execution_views(store, sorted(found, key=lambda one: (one.case_number, runs.index(one.run_id)))):
        answer = "(erased)" if one["erased"] else f"Failed: {one['error']}" if one["error"] else one["output"]
        scores = "\n".join(f"{name} {figure(name, score)}" for name, score in one["scores"].items())
        rows.append([one["case_name"] or "(erased)", one["candidate"] or "", clip(answer), scores])
    for row, before in zip(rows[:0:-1], rows[-2::-1], strict=True):
        row[0] = "" if row[0] == before[0] else row[0]
    note = Note("The first cases of the dataset, shortened. A .csv or .jsonl report has every answer in full.")
    table = Table(["Case", "Candidate", "Answer", *figures("Scores")], rows)
    return Section("Sample answers", [table, note] if rows else [], Depth.APPENDIX)


def _provenance(view: View, board: View | None) -> Section:
    facts: list[tuple[str, object]] = [("Experiment", f"{view['id']}, made {made(view)}")]
    if board:
        defaults = Ranking().model_dump()
        facts += [
            ("Leaderboard", f"{board['id']}, published {made(board)}"),
            ("Scored by", pins(board["evaluators"])),
            ("Ranking", {key: value for key, value in board["ranking"].items() if value != defaults[key]}),
            ("Analysis revision", board["analysis_revision"]),
            ("Evidence digest", board["evidence"]["evidence_digest"]),
        ]
    return Section("On the record", [Facts(facts)], Depth.APPENDIX)
