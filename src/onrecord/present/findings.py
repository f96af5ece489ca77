"""The outline of a comparison, replay, drift study, backtest or calibration."""

from onrecord.analysis.wording import counted, dollars, figure, p_text, signed
from onrecord.domain.errors import BadInput
from onrecord.domain.ids import short_id
from onrecord.evidence.views import View
from onrecord.present.outline import (
    Block,
    Diff,
    Facts,
    Finding,
    Mark,
    Note,
    Outline,
    Plot,
    Section,
    Table,
    Tone,
    clip,
    made,
    pin,
    reviews,
    tone_of,
)
from onrecord.store.store import Store

_ROWS_SHOWN, _CASES_SHOWN, _LINES_SHOWN = 500, 20, 200
_TONES: dict[str | None, Tone] = {"a": "bad", "b": "good", None: "plain"}


def comparison(store: Store, view: View) -> Outline:
    a, b = (view[side].get("name") or short_id(view[side]["id"]) for side in "ab")
    sections = [_metrics(view["metrics"], "A", "B"), _configuration(view)]
    sides = f"A is {a}, and B is {b}."
    if view["kind"] == "executions":
        headline = "The output differs" if view["output_changed"] else "The output is the same"
        finding = Finding("Finding", headline, None, "Each execution is one sample, so nothing is tested.")
        return Outline("Comparison", f"{a} and {b}", view, [finding], [_output(view), *sections], sides)
    lead = view["metrics"][0]
    winner = {"a": a, "b": b}.get(lead["better"])
    headline = f"{winner} is better on {lead['metric']}" if winner else f"Neither is shown better on {lead['metric']}"
    reason = f"{a} has {figure(lead['metric'], lead['a'])} and {b} has {figure(lead['metric'], lead['b'])}"
    reason += "." if lead["p_value"] is None else f", on {counted(lead['cases'], 'case')} ({p_text(lead['p_value'])})."
    findings = [Finding("Finding", headline, None, reason)]
    if view["slices"]:
        findings.append(Finding("Slices", f"By {view['sliced_by']}", None, view["slices_summary"]))
        sections.insert(1, _slices(view))
    apart = {"a changed question or label": view["relabelled"], f"being only in {a}": view["only_a"]}
    apart[f"being only in {b}"] = view["only_b"]
    left_out = [f"{counted(count, 'case')} for {why}." for why, count in apart.items() if count]
    sections.append(Section("Left out of the figures", left_out))
    for key in ("worse", "better"):
        rows = [
            [clip(one["case_id"], 80), signed("", one["difference"])]
            + [clip(one[side]["error"] or one[side]["output"]) for side in "ab"]
            for one in view[key]["shown"][:_CASES_SHOWN]
        ]
        table = Table(["Case", ">Gain", a, b], rows, total=view[key]["count"])
        sections.append(Section(f"Where {b} did {key}", [table], detail=True))
    return Outline("Comparison", f"{a} and {b}", view, findings, sections, sides)


def _change_cells(change: View, a: str, b: str) -> list[str]:
    name = change["metric"]
    return [
        *(figure(name, change[side]) for side in "ab"),
        signed(name, change["difference"]),
        " to ".join(signed(name, end) for end in change["interval"] or []),
        {"a": a, "b": b}.get(change["better"], "–"),
    ]


def _metrics(changes: list[View], a: str, b: str) -> Section:
    tested = any(change["p_value"] is not None for change in changes)
    width = 6 if tested else 4
    headers = ["Metric", f">{a}", f">{b}", ">Change", ">95% interval", "Better"][:width]
    table = Table(headers, [[change["metric"], *_change_cells(change, a, b)][:width] for change in changes])
    notes = ["Better names a side only where a paired test rules out chance."] * tested
    notes += [f"{change['metric']}: {change['note']}." for change in changes if change["note"]]
    return Section("Metrics", [table, *map(Note, notes)])


def _slices(view: View) -> Section:
    slices = view["slices"]
    marks = [one["interval"] and Mark(one["difference"], one["interval"], _TONES[one["better"]]) for one in slices]
    table = Table(
        [view["sliced_by"], ">Cases", ">A", ">B", ">Change", ">95% interval", "Better"],
        [[clip(one["name"], 80), f"{one['size']:,}", *_change_cells(one, "A", "B")] for one in slices],
        Plot(marks, view["flipped_on"], after=0, zero=True),
    )
    note = Note("Each interval is for its slice alone. Better is the paired test, adjusted for them all.")
    return Section(f"{view['flipped_on']} by {view['sliced_by']}, the worst for B first", [table, note])


def _diff(title: str, lines: list[str]) -> Diff:
    more = [f"… {len(lines) - _LINES_SHOWN:,} more lines"] if len(lines) > _LINES_SHOWN else []
    return Diff(title, [clip(line, 4000) for line in lines[:_LINES_SHOWN]] + more)


def _configuration(view: View) -> Section:
    diffs: list[Block] = [
        _diff(change["field"], change.get("diff") or [f"-{clip(change['a'])}", f"+{clip(change['b'])}"])
        for change in view["configuration"]
    ]
    return Section("Configuration", diffs or ["The same."], detail=True)


def _output(view: View) -> Section:
    step = view["first_differing_step"]
    blocks: list[Block | None] = [
        _diff("", view["output_diff"]) if view["output_diff"] else "The same.",
        "The two did not see the same input and state." if view["input_changed"] else None,
        None if step is None else f"Step {step + 1} is the first that differs.",
    ]
    return Section("Output", blocks, detail=True)


def replay(store: Store, view: View) -> Outline:
    word = view["result"] or view["status"]
    mode = "The model was called again" if view["mode"] == "live" else "The model's answers came from the record"
    conditions = [
        ("Mode", mode),
        ("Cause", ", ".join(view["causes"])),
        ("Changed conditions", "\n".join(view["changed_conditions"])),
        ("Not compared", "\n".join(view["not_compared"])),
        ("Baseline", (view["baseline_retrospective"] and "Retrospective: scored after the source ended") or None),
    ]
    sections = [Section("Conditions", [Facts.of(conditions)])]
    if compared := view["comparison"]:
        sections += [_output(compared), _metrics(compared["metrics"], "Then", "Now")]
    else:
        outputs = [(key.title(), view[key]["error"] or view[key]["output"]) for key in ("then", "now") if view[key]]
        sections.append(Section("Output", [Facts.of(outputs)] if outputs else [], detail=True))
    record = [
        ("Asked", f"{made(view)}: {view['reason']}"),
        ("Subjects", ", ".join(view["subjects"])),
        ("Source", view["source_execution_id"]),
        ("New execution", view["produced_execution_id"]),
        ("Configuration hash", view["config_hash"]),
    ]
    sections += [*reviews(view), Section("On the record", [Facts.of(record)], detail=True)]
    source = short_id(view["source_execution_id"])
    finding = Finding("Result", f"Replay of {source}", word, view["explanation"] or "It has not finished.")
    return Outline("Replay", f"Replay {short_id(view['id'])}", view, [finding], sections)


def _about(case: View, execution: str) -> str:
    return clip(", ".join(case["subjects"]) or case.get("case_id") or short_id(case[execution]), 120)


def study(store: Store, view: View) -> Outline:
    tests = view["tests"]
    table = Table(
        ["Metric", ">Then", ">Now", ">95% interval of change", ">Adjusted test", "Verdict"],
        [
            [
                test["metric"],
                *(figure("", test[key]) for key in ("then", "now")),
                " to ".join(signed("", end) for end in test["interval"]),
                p_text(test["p_value"]),
                test["verdict"],
            ]
            for test in tests
        ],
        Plot([Mark(one["difference"], one["interval"], tone_of(one["verdict"])) for one in tests], "", 0, zero=True),
    )
    note = "For the decision, Then is how often two replays disagree, and Now how often one disagrees with the record."
    sections = [Section("Tests", [table, *(Note(note) for test in tests if test["metric"] == "decision")])]
    for key, title in (("affected", "Diverged in at least one replay"), ("not_compared", "Not compared")):
        rows = [
            [_about(one, "execution_id"), short_id(one["replay_id"]), one["result"], clip(one["explanation"])]
            for one in view[key][:_ROWS_SHOWN]
        ]
        sections.append(Section(title, [Table(["About", "Replay", "Result", "Why"], rows, total=len(view[key]))], True))
    counts = [f"{count:,} {name.replace('_', ' ')}" for name, count in (view["counts"] or {}).items() if count]
    record = [("Asked", f"{made(view)}: {view['reason']}"), ("Filters", view["filters"]), ("Counts", ", ".join(counts))]
    sections += [*reviews(view), Section("On the record", [Facts.of(record)], detail=True)]
    headline = f"{counted(view['size'], 'execution')}, {counted(view['repeats'], 'replay')} each"
    word, reason = view["verdict"] or view["status"], view["explanation"] or "It has not finished."
    return Outline(
        "Drift study",
        f"Drift study {short_id(view['id'])}",
        view,
        [Finding("Verdict", headline, word, reason)],
        sections,
    )


def backtest(store: Store, view: View) -> Outline:
    found = view["backtest"]
    rows = [
        [
            _about(one, "source_execution_id"),
            clip(one["then"]),
            clip(one["error"] or one["now"]),
            {True: "changed", False: "same", None: "failed"}[one["changed"]],
            ", ".join(one["live_reads"]),
        ]
        for one in found["cases"][:_ROWS_SHOWN]
    ]
    table = Table(["About", "Then", "Now", "Outcome", "Read live"], rows, total=len(found["cases"]))
    finding = Finding(
        "Then and now",
        f"{found['changed']:,} changed, {found['same']:,} the same, {found['failed']:,} failed",
        None if view["status"] in ("COMPLETED", "ARCHIVED") else view["status"],
        "Each is one sample of the model. No side effect was run, and nothing is recommended.",
    )
    return Outline("Backtest", view["name"], view, [finding], [Section("Cases", [table], detail=True)])


def calibration(store: Store, view: View) -> Outline:
    if view["status"] != "COMPLETED":
        raise BadInput(f"{short_id(view['id'])} is {view['status']}, and has no figures. A .csv report lists its rows.")
    figures = {"AUROC": view["auroc"], "Balanced accuracy": view["balanced_accuracy"], "Kappa": view["kappa"]}
    table = Table(
        ["Agreement", ">Value", ">95% interval"],
        [
            [name, figure("", one["value"]), " to ".join(figure("", end) for end in one["interval"])]
            for name, one in figures.items()
        ],
        Plot([Mark(one["value"], one["interval"]) for one in figures.values()], "", after=0),
    )
    worst = Table(
        ["Case", "Label", ">Score", "Answer", "Reason"],
        [
            [clip(one["case_id"] or one["row"], 80), clip(one["label"]), figure("", one["score"])]
            + [clip(one[key]) for key in ("output", "reason")]
            for one in view["disagreements"]["shown"]
        ],
        total=view["disagreements"]["count"],
    )
    record = [
        ("Rows", ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in view["counts"].items() if count)),
        ("Evaluator version", view["evaluator_version"]),
        ("Known spend", dollars(view["known_spend_usd"]) if view["known_spend_usd"] else None),
    ]
    sections = [
        Section("Agreement with the labels", [table, *map(Note, view["notes"])]),
        Section("The worst disagreements", [worst], detail=True),
        Section("On the record", [Facts.of(record)], detail=True),
    ]
    finding = Finding("Finding", f"AUROC {figure('', view['auroc']['value'])}", None, view["summary"])
    return Outline("Calibration", pin(view["evaluator"]), view, [finding], sections)
