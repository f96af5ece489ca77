"""A replay, a drift study, a review, and what `evaluate` did."""

from typing import Any

from onrecord.cli.render.comparisons import render_differences, signed
from onrecord.cli.render.executions import render_execution
from onrecord.cli.render.leaderboards import render_reviews
from onrecord.cli.terminal import Page, clipped, status, when
from onrecord.domain.ids import short_id

_MODES = {"live": "the model was called again", "playback": "the model's answers came from the record"}
_SHOWN = 20


def _asked(record: dict[str, Any]) -> str:
    return f"{when(record['created_at'])} UTC by {record['created_by']}: {record['reason']}"


def _sign_off(record: dict[str, Any]) -> list[str]:
    name = short_id(record["id"])
    return ["retry", name] if record["status"] == "RUNNING" else ["review", name, "--accept", "--reason", "WHY"]


def render_replay(page: Page, replay: dict[str, Any]) -> None:
    source, produced = short_id(replay["source_execution_id"]), replay["produced_execution_id"]
    page.title("Replay", short_id(replay["id"]), status(replay["result"] or replay["status"]))
    page.line(replay["explanation"])
    page.line()
    baseline = ", ".join(map(short_id, replay["baseline_evaluation_ids"]))
    page.fields(
        [
            ("asked", _asked(replay)),
            ("subjects", ", ".join(replay["subjects"])),
            ("source", source),
            ("new execution", produced and f"{short_id(produced)} ({_MODES[replay['mode']]})"),
            ("baseline", baseline + (" (retrospective)" if replay["baseline_retrospective"] else "")),
            ("cause", ", ".join(replay["causes"])),
            ("changed conditions", "\n".join(replay["changed_conditions"]) or (replay["now"] and "none found")),
            ("not compared", "\n".join(replay["not_compared"])),
        ]
    )
    if replay["comparison"]:
        render_differences(page, replay["comparison"], ("Then", "Now"))
    elif replay["output_changed"] and replay["then"] and replay["now"]:
        page.heading("Output")
        page.fields((side, replay[side]["error"] or replay[side]["output"]) for side in ("then", "now"))
    render_reviews(page, replay["reviews"])
    evaluators = [word for pin in replay["evaluators"] for word in ("--evaluator", f"{pin['name']}@{pin['version']}")]
    workflow = replay["comparison"] and replay["comparison"]["a"]["workflow"]
    page.next(
        ["evaluate", source, *(evaluators or ["--evaluator", "EVALUATOR"])] if replay["failed_check"] else None,
        ["drift", "--workflow", workflow, "--reason", "WHY"] if workflow and replay["result"] == "diverged" else None,
        ["show", short_id(produced)] if produced else None,
        _sign_off(replay),
    )


def render_study(page: Page, study: dict[str, Any]) -> None:
    page.title("Drift study", short_id(study["id"]), status(study["verdict"] or study["status"]))
    page.line(study["explanation"])
    page.line()
    counts = [f"{count:,} {name.replace('_', ' ')}" for name, count in (study["counts"] or {}).items() if count]
    filters = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in study["filters"].items())
    page.fields(
        [
            ("asked", _asked(study)),
            ("filters", filters),
            ("repeats", study["repeats"]),
            ("counts", ", ".join(counts)),
            ("changed conditions", "\n".join(study["changed_conditions"])),
        ]
    )
    if study["tests"]:
        page.line()
        page.table(
            ["Metric~", ">Then", ">Now", "95% interval of change~", ">p", "Verdict"],
            (
                [
                    test["metric"],
                    f"{test['then']:.3f}",
                    f"{test['now']:.3f}",
                    " to ".join(signed("", end) for end in test["interval"]),
                    f"{test['p_value']:.2g}",
                    status(test["verdict"]),
                ]
                for test in study["tests"]
            ),
        )
    if any(test["metric"] == "decision" for test in study["tests"]):
        page.line(
            "For the decision, Then is how often two replays disagree, and Now how often one disagrees with the record."
        )
    for key, title in (("affected", "Diverged in at least one replay"), ("not_compared", "Not compared")):
        if cases := study[key]:
            page.heading(f"{title}: {len(cases):,}" + (f", of which {_SHOWN} are shown" if len(cases) > _SHOWN else ""))
            page.table(
                ["About~", "Replay", "Result", "Why~"], (_case_row(one, study["repeats"]) for one in cases[:_SHOWN])
            )
    render_reviews(page, study["reviews"])
    first = [*study["affected"], *study["not_compared"]][:1]
    page.next(*(["show", short_id(one["replay_id"])] for one in first), _sign_off(study))


def _case_row(case: dict[str, Any], repeats: int) -> list[str]:
    about = ", ".join(case["subjects"]) or case["case_id"] or short_id(case["execution_id"])
    result = f"{case['diverged']} of {repeats}" if case["diverged"] else case["result"]
    return [about, short_id(case["replay_id"]), result, clipped(case["explanation"].partition(". ")[0], 120)]


def render_review(page: Page, review: dict[str, Any]) -> None:
    page.title("Review", short_id(review["id"]), f"of {short_id(review['target_id'])}", status(review["decision"]))
    page.line(_asked(review))
    page.next(["show", short_id(review["target_id"])])


def render_evaluated(page: Page, record: dict[str, Any]) -> None:
    name = short_id(record["id"])
    if record["unfinished"]:
        page.line("\n".join(record["unfinished"]))
        page.line("What was scored is saved. The same command continues from there.")
    elif "evaluations" in record:
        render_execution(page, record)
    else:
        names = ", ".join(dict.fromkeys(one["name"] for one in record["evaluators"]))
        page.line(f"{name} now has scores by {names}. Its published leaderboards stay as they were.")
        ranked = record["origin"] == "experiment"
        page.next(["leaderboard", name, "--publish"] if ranked else ["list", "executions", "--experiment", name])
