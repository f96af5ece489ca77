"""The outlines of a replay and a drift study."""

from onrecord.analysis.wording import counted, figure, p_text, signed, span
from onrecord.domain.ids import short_id
from onrecord.domain.replays import ABANDONED
from onrecord.present.outline import (
    Column,
    Command,
    Depth,
    Facts,
    Finding,
    Mark,
    Note,
    Outline,
    Plot,
    Section,
    Table,
    View,
    Word,
    clip,
    figures,
    made,
    pin,
    prose,
    tally,
    wrapping,
)
from onrecord.present.outlines.comparisons import metrics, output
from onrecord.present.outlines.reviews import reviews, sign_off, with_more_budget

_UNFINISHED = "It has not finished."
_RESULTS = {
    "reproduced": "It came out the same.",
    "within_tolerance": "The wording changed, but the scores held.",
    "diverged": "It came out differently.",
    "no_compatible_baseline": "It ran again, but there are no earlier scores to compare with.",
    "incomplete": "The replay could not be compared in full, so it gives no verdict.",
    "not_replayable": "It could not be replayed.",
}
_STEPWISE_RESULTS = _RESULTS | {
    "reproduced": "Step by step, the model answered as it did. The workflow itself was not run.",
    "within_tolerance": "Step by step, some answers changed, but no choice or score did. The workflow was not run.",
    "diverged": "Step by step, the model now does otherwise. The workflow itself was not run.",
    "no_compatible_baseline": "Its steps were asked again, but there are no earlier scores to compare with.",
    "not_replayable": "It could not be replayed step by step.",
}
_VERDICTS = {
    "drifted": "The behaviour has changed, by more than chance.",
    "stable": "The behaviour is stable within the tolerance.",
    "inconclusive": "This study cannot say whether the behaviour has changed.",
}
_STEPWISE_VERDICTS = _VERDICTS | {
    "drifted": "The model's answers to the recorded requests have changed, by more than chance.",
    "stable": "The model's answers to the recorded requests are stable. The workflow itself was not run.",
}
_ROWS_SHOWN = 500


def replay(view: View) -> Outline:
    is_stepwise = view["mode"] == "steps"
    headline = (_STEPWISE_RESULTS if is_stepwise else _RESULTS).get(view["result"], _UNFINISHED)
    if view["result"] == "no_compatible_baseline" and (view["decision_changed"] or view["actions_changed"]):
        changed = "The decision changed" if view["decision_changed"] else "It would have acted differently"
        headline = f"{changed}, and there are no earlier scores to compare with."
    if view["explanation"] == ABANDONED:
        headline = "It was cancelled, so it gives no verdict."
    finding = Finding(
        "Stepwise result" if is_stepwise else "Result",
        Word(view["result"] or view["status"]),
        headline,
        view["explanation"],
    )
    produced, compared = view["produced_execution_id"], view["comparison"]
    baseline = ", ".join(map(short_id, view["baseline_evaluation_ids"]))
    afterwards = " (retrospective), scored after the source ended" if view["baseline_retrospective"] else ""
    conditions = [
        ("Mode", produced and _mode(view)),
        ("Rebuilt", view["rebuilt"]),
        ("Side effects", view["guard"]),
        ("Cause", ", ".join(view["causes"])),
        ("Changed conditions", "\n".join(view["changed_conditions"]) or (view["now"] and "none found")),
        ("Not compared", "\n".join(view["not_compared"])),
        ("Baseline", baseline + afterwards),
    ]
    record = [
        ("Asked", f"{made(view)}: {view['reason']}"),
        ("Subjects", ", ".join(view["subjects"])),
        ("Source", short_id(view["source_execution_id"])),
        ("New execution", produced and short_id(produced)),
    ]
    identity = [
        ("Source", view["source_execution_id"]),
        ("New execution", produced),
        ("Configuration hash", view["config_hash"]),
    ]
    depth = Depth.DETAIL if view["output_changed"] and not compared and not is_stepwise else Depth.APPENDIX
    parts = [
        Section("Request", [Facts(record)], Depth.DETAIL),
        Section("Conditions", [Facts(conditions)]),
        *(_outcome(title, view[key], depth) for key, title in (("then", "Then"), ("now", "Now")) if view[key]),
        _steps(view["steps"]),
        *([output(compared), metrics(compared["metrics"], "Then", "Now")] if compared and not is_stepwise else []),
        _movements(
            view["drift"]["movements"] if view["drift"] else [], Depth.SUMMARY if is_stepwise else Depth.APPENDIX
        ),
        reviews(view),
        Section("On the record", [Facts(identity)], Depth.APPENDIX),
    ]
    kind = "Stepwise replay" if is_stepwise else "Replay"
    title = f"{kind} of {short_id(view['source_execution_id'])}"
    return Outline(title, [finding, *parts], _after_replay(view), kind, view)


def _mode(view: View) -> str:
    if view["mode"] == "playback":
        return "Everything came from the record, the model's answers too."
    if view["model_calls"] == 0:
        return "No model was called."
    if view["mode"] == "steps":
        return f"Stepwise: {counted(view['model_calls'] or 0, 'recorded request')} sent again, and no code run."
    calls = "Each model call" if view["model_calls"] is None else counted(view["model_calls"], "model call")
    return f"{calls} made again; all else came from the record."


def _outcome(title: str, side: View, depth: Depth) -> Section:
    facts = Facts([("Decision", side["decision"]), ("Output", side["output"]), ("Error", side["error"])])
    return Section(title, [facts], depth)


def _steps(steps: list[View]) -> Section:
    rows = [
        [
            str(one["step"]),
            one["model"] or "",
            one["change"].replace("_", " ") + " (last answer)" * one["is_last"],
            *("" if one["change"] == "same" else clip(one[side]) for side in ("then", "now")),
        ]
        for one in steps[:_ROWS_SHOWN]
    ]
    columns = [*figures("Step"), wrapping("Model"), wrapping("Change"), prose("Then"), prose("Now")]
    changed = {place for place, one in enumerate(steps) if one["change"] != "same" or place < 20}
    return Section("Steps", [Table(columns, rows, total=len(steps), brief=changed)], Depth.DETAIL)


def _movements(movements: list[View], depth: Depth) -> Section:
    rows = [
        [
            one["metric"]["name"],
            *(figure("", one[key]) for key in ("baseline", "replay")),
            one["direction"] if one["beyond_tolerance"] else "within tolerance",
        ]
        for one in movements
    ]
    return Section("Against the tolerance", [Table(["Metric", *figures("Then", "Now"), "Change"], rows)], depth)


def _after_replay(view: View) -> list[Command | None]:
    source, produced = short_id(view["source_execution_id"]), view["produced_execution_id"]
    steps = ["--steps"] * (view["mode"] == "steps")
    playback, rebuild = ["--playback"] * (view["mode"] == "playback"), ["--rebuild"] * view["rebuild"]
    named = [pin(one) for one in view["evaluators"] if not (steps and one["name"] == "decision")]
    evaluators = [word for name in named or ["EVALUATOR"] for word in ("--evaluator", name)]
    workflow = view["comparison"] and view["comparison"]["a"]["workflow"]
    return [
        ["evaluate", source, *evaluators] if view["try_scoring"] else None,
        ["replay", source, *playback, "--rebuild", "--reason", "WHY"] if view["try_rebuild"] else None,
        ["replay", source, "--steps", "--reason", "WHY"] if view["try_steps"] else None,
        ["drift", "--workflow", workflow, *steps, *rebuild, "--reason", "WHY"]
        if workflow and view["result"] == "diverged"
        else None,
        ["show", short_id(produced)] if produced else None,
        sign_off(view),
    ]


def study(view: View) -> Outline:
    is_stepwise = view["stepwise"]
    headline = (_STEPWISE_VERDICTS if is_stepwise else _VERDICTS).get(view["verdict"], _UNFINISHED)
    headline = "It was cancelled." if view["status"] == "CANCELLED" else headline
    finding = Finding(
        "Stepwise verdict" if is_stepwise else "Verdict",
        Word(view["verdict"] or view["status"]),
        headline,
        view["explanation"],
    )
    record = [
        ("Asked", f"{made(view)}: {view['reason']}"),
        ("Filters", " ".join(_filters(view))),
        ("Packages", "As recorded, where they could be rebuilt." if view["rebuild"] else None),
        ("Decisions", view["decision_shift"]),
        ("Counts", tally(view["counts"])),
        ("Model calls", None if view["model_calls"] is None else f"{view['model_calls']:,}"),
        ("Changed conditions", "\n".join(view["changed_conditions"])),
    ]
    parts = [
        Section("", [Facts(record)], Depth.DETAIL),
        _tests(view["tests"]),
        _cases("Diverged in at least one replay", view["affected"], view["repeats"]),
        _cases("Not compared", view["not_compared"], view["repeats"]),
        reviews(view),
    ]
    first = [["show", short_id(one["replay_id"])] for one in [*view["affected"], *view["not_compared"]][:1]]
    lede = f"{counted(view['size'], 'past execution')}, each replayed {counted(view['repeats'], 'time')}."
    if view["matched"]:
        lede += f" They are the newest {view['size']:,} of {view['matched']:,} that matched."
    more = with_more_budget(short_id(view["id"]), view["budget_usd"]) if view["status"] == "RUNNING" else None
    other_ways = [_same_cohort(view, f"--{way}") for way in ("rebuild", "steps") if view[f"try_{way}"]]
    commands = [*first, *other_ways, sign_off(view) if view["verdict"] else None, more]
    title = "Stepwise drift study" if is_stepwise else "Drift study"
    return Outline(title, [finding, *parts], commands, title, view, lede=lede)


def _filters(view: View) -> list[str]:
    return [word for name, value in view["filters"].items() for word in (f"--{name.replace('_', '-')}", value)]


def _same_cohort(view: View, option: str) -> Command:
    """Offers the study in another way, for when the code kept some of it from a verdict."""
    named = [short_id(one["execution_id"]) for one in view["not_compared"][:20]]
    cohort = named if view["selection"] == "hand" else [*_filters(view), "--limit", str(view["size"])]
    return ["drift", *cohort, option, "--reason", "WHY"]


def _tests(tests: list[View]) -> Section:
    change = Column("95% interval of change", figures=True, wraps=True)
    table = Table(
        [wrapping("Metric"), *figures("Then", "Now"), change, *figures("Adjusted"), "Verdict"],
        [
            [
                one["metric"],
                *(figure("", one[key]) for key in ("then", "now")),
                span("", one["interval"], signed),
                p_text(one["p_value"]),
                Word(one["verdict"]),
            ]
            for one in tests
        ],
        Plot([Mark(one["difference"], one["interval"], Word(one["verdict"]).tone) for one in tests], "", 0, zero=True),
    )
    note = (
        "For decision and actions, Then is how often two replays disagree, and Now how often one does with the record."
    )
    return Section("Tests", [table, *[Note(note)] * any(one["metric"] in ("decision", "actions") for one in tests)])


def _cases(title: str, cases: list[View], repeats: int) -> Section:
    rows = [
        [
            clip(", ".join(one["subjects"]) or one["case_name"] or short_id(one["execution_id"]), 120),
            short_id(one["replay_id"]),
            f"{one['diverged']} of {repeats}" if one["diverged"] else one["result"],
            clip(one["explanation"]),
        ]
        for one in cases[:_ROWS_SHOWN]
    ]
    table = Table([wrapping("About"), "Replay", "Result", wrapping("Why")], rows, total=len(cases), brief=range(20))
    return Section(f"{title}: {len(cases):,}", [table], Depth.DETAIL)
