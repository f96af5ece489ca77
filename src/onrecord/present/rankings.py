"""The outline of an experiment or a leaderboard."""

from onrecord.analysis.wording import counted, dollars, entry_notes, figure, p_text, signed, unit_of
from onrecord.domain.assets import Asset
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Experiment
from onrecord.domain.leaderboards import Ranking
from onrecord.evidence.views import View, view_of
from onrecord.executions.views import execution_views
from onrecord.present.outline import (
    Diff,
    Facts,
    Finding,
    Mark,
    Note,
    Outline,
    Plot,
    Section,
    Table,
    clip,
    made,
    pin,
    reviews,
)
from onrecord.store.store import Store

_CASES_SHOWN, _ANSWERS_SHOWN = 20, 200


def experiment(store: Store, view: View) -> Outline:
    board, details = view["leaderboard"], [_set_ups(store, view), _answers(store, view)]
    if board:
        sections = [*_standing(board), *details, _provenance(view, board)]
        return Outline("Experiment", view["name"], view, _findings(board), sections, view["problem"])
    reason = view["reason"] or "It has not finished, so it has no leaderboard."
    rows = [
        [run["candidate"], run["status"], f"{run['succeeded']:,}", f"{run['failed']:,}", clip(run["reason"])]
        for run in view["runs"]
    ]
    runs = Section("Runs", [Table(["Candidate", "Run", ">Succeeded", ">Failed", "Reason"], rows)])
    finding = Finding("Recommendation", "Nothing is recommended", view["status"], reason)
    sections = [runs, *details, _provenance(view, None)]
    return Outline("Experiment", view["name"], view, [finding], sections, view["problem"])


def leaderboard(store: Store, board: View) -> Outline:
    view = view_of(store, store.get(Experiment, board["experiment_id"]))
    sections = [*_standing(board), _set_ups(store, view), _provenance(view, board)]
    return Outline("Leaderboard", view["name"], board, _findings(board), sections, view["problem"])


def _findings(board: View) -> list[Finding]:
    chosen, gate = board["recommendation"], board["gate"]
    headline, word = (chosen["candidate"], chosen["confidence"]) if chosen else ("Nothing is recommended", "none")
    findings = [Finding("Recommendation", headline, word, board["reason"])]
    if gate:
        sides = f"{gate['candidate'] or 'The recommended'} against {gate['against']}"
        findings.append(Finding("Gate", sides, gate["result"], gate["reason"]))
    return findings


def _standing(board: View) -> list[Section]:
    entries, unit, chosen = board["entries"], unit_of(board["strategy"]), board["recommendation"] or {}

    def mark(entry: View) -> Mark | None:
        if entry["score"] is None:
            return None
        first = entry["candidate"] == chosen.get("candidate")
        return Mark(
            entry["score"], entry["interval"] or [], "good" if first else "plain" if entry["eligible"] else "bad"
        )

    ranks = Table(
        [">#", "Candidate", f">{unit}", ">95% interval", ">Scored", "Eligible"],
        [
            [
                str(entry["rank"] or "–"),
                entry["candidate"],
                figure(unit, entry["score"]) if entry["comparable"] else "–",
                " to ".join(figure(unit, end) for end in entry["interval"] or []),
                f"{entry['counts']['scored']:,} of {entry['counts']['total']:,}",
                "yes" if entry["eligible"] else "no",
            ]
            for entry in entries
        ],
        Plot([mark(entry) for entry in entries], unit, after=1),
    )
    names = list(dict.fromkeys(name for entry in entries for name in entry["metrics"]))
    metrics = Table(
        ["Candidate", *(f">{name}" for name in names)],
        [
            [
                one["candidate"],
                *(figure(name, one["metrics"][name]) if name in one["metrics"] else "–" for name in names),
            ]
            for one in entries
        ],
    )
    rivals = Table(
        ["Against", ">Lead", ">Cases", ">Paired test", "More than chance"],
        [
            [
                one["candidate"],
                signed(unit, one["lead"]),
                f"{one['cases']:,}",
                p_text(one["p_value"]),
                "yes" if one["beaten"] else "no",
            ]
            for one in chosen.get("rivals", [])
        ],
    )
    how = f"{board['direction'].capitalize()} is better. Failed and unscored cases count at the worst value."
    caution = " This is a recommendation. Deploying is a separate decision." if chosen else ""
    why_paired = Note("Intervals can overlap while a lead is clear: the test compares the two case by case.")
    return [
        Section(
            f"Ranking by {board['strategy']}",
            [
                ranks,
                *(note for entry in entries for note in entry_notes(entry)),
                Note(how + caution),
                *map(Note, board["calibration_notes"]),
            ],
        ),
        Section("Every metric", [metrics]),
        Section("The recommended candidate against each rival", [rivals, why_paired] if rivals.rows else [], True),
        *reviews(board),
    ]


def _set_ups(store: Store, view: View) -> Section:
    def assets(setup: View, key: str) -> str:
        return ", ".join(map(pin, setup[key].values()))

    setups = [(one, one["configuration"]) for one in view["candidates"]]
    columns = {
        "Candidate": [one["name"] for one, _ in setups],
        "Answers from": [pin(setup["code"]) if setup["code"] else setup["column"] or "" for _, setup in setups],
        **{key.capitalize(): [assets(setup, key) for _, setup in setups] for key in ("prompts", "models", "policies")},
        "Parameters": [clip(setup["params"] or None) for _, setup in setups],
        "Dataset": [pin(setup["dataset"]) if setup["dataset"] else "" for _, setup in setups],
        "Hash": [one["candidate_hash"][:19] for one, _ in setups],
    }
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    used = {one["id"]: one for _, setup in setups for key in ("prompts", "models") for one in setup[key].values()}
    models, prompts = [], []
    for asset in (store.get(Asset, key) for key in used):
        if asset.kind == "model":
            settings = clip(asset.spec["params"] or None)
            models.append((str(asset.pin), f"{asset.spec['model']} ({asset.spec['provider']}) {settings}"))
        else:
            lines = [f"[{one['role']}]\n{clip(one['content'], 4000)}" for one in asset.spec["messages"]]
            prompts.append(Diff(str(asset.pin), lines, marked=False))
    table = Table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])
    return Section("Candidates", [table, Facts.of(models) if models else None, *prompts], detail=True)


def _answers(store: Store, view: View) -> Section:
    count = max(1, min(_CASES_SHOWN, _ANSWERS_SHOWN // max(1, len(view["runs"]))))
    runs = [run["id"] for run in view["runs"]]
    found = store.find(WorkflowExecution, run_id=runs, case_number=list(range(count)), repeat=0)
    question = view["dataset"]["roles"].get("question")
    rows = []
    for one in execution_views(store, sorted(found, key=lambda one: (one.case_number, runs.index(one.run_id)))):
        case = "\n".join(filter(None, [clip(one["case_id"], 80), clip((one["input"] or {}).get(question), 200)]))
        answer = "(erased)" if one["erased"] else f"Failed: {one['error']}" if one["error"] else one["output"]
        scores = "\n".join(f"{name} {figure(name, score)}" for name, score in one["scores"].items())
        rows.append([case, one["candidate"], clip(answer), scores])
    for row, before in zip(rows[:0:-1], rows[-2::-1], strict=True):
        row[0] = "" if row[0] == before[0] else row[0]
    note = Note("The first cases of the dataset, shortened. A .csv or .jsonl report has every answer in full.")
    table = Table(["Case", "Candidate", "Answer", ">Scores"], rows)
    return Section("Sample answers", [table, note] if rows else [], detail=True)


def _provenance(view: View, board: View | None) -> Section:
    dataset = view["dataset"]
    cases = min(dataset["count"], view["options"]["limit"] or dataset["count"])
    size = counted(cases, "case") + (f" of {dataset['count']:,}" if cases < dataset["count"] else "")
    spend = [f"{dollars(amount)} by {who}" for who, amount in view["known_spend_usd"].items() if amount]
    pairs: list[tuple[str, object]] = [
        ("Experiment", f"{view['id']}, made {made(view)}"),
        ("Dataset", f"{pin(dataset)}, {size}" + (f", {view['repeats']} repeats" if view["repeats"] > 1 else "")),
        ("Known spend", ", ".join(spend)),
    ]
    if board:
        package, defaults = board["strategy_package"], Ranking().model_dump()
        settings = {key: value for key, value in board["ranking"].items() if value != defaults[key]}
        pairs += [
            ("Evaluators", ", ".join(map(pin, board["evaluators"]))),
            ("Leaderboard", f"{board['id']}, published {made(board)}"),
            ("Ranking", settings),
            ("Strategy from", package and f"{package['name']} {package['version']}"),
            ("Analysis revision", board["analysis_revision"]),
            ("Evidence digest", board["evidence"]["evidence_digest"]),
        ]
    return Section("On the record", [Facts.of(pairs)], detail=True)
