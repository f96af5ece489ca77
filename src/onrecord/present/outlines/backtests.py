"""A backtest's cases, then and now, as parts of its experiment's outline."""

from onrecord.domain.ids import short_id
from onrecord.domain.values import as_text
from onrecord.present.outline import (
    Column,
    Command,
    Depth,
    Facts,
    Finding,
    Section,
    Table,
    View,
    Word,
    clip,
    pins,
    wrapping,
)

_ROWS_SHOWN = 500


def then_and_now(view: View) -> list[Finding | Section]:
    found = view["backtest"]
    rows = [
        [
            clip(", ".join(one["subjects"]) or short_id(one["source_execution_id"]), 120),
            clip(one["then"]),
            clip(
                "; ".join([as_text(one["error"] or one["now"]), *(f"called {line}" for line in one["changed_effects"])])
            ),
            {True: "changed", False: "same", None: "failed"}[one["changed"]],
            ", ".join(one["live_reads"]),
        ]
        for one in found["cases"][:_ROWS_SHOWN]
    ]
    headers = [*map(wrapping, ["About", "Then", "Now"]), Column("Outcome"), wrapping("Read live")]
    table = Table(headers, rows, total=len(found["cases"]), brief=range(50))
    finding = Finding(
        "Then and now",
        None if view["status"] in ("COMPLETED", "ARCHIVED") else Word(view["status"]),
        f"{found['changed']:,} changed, {found['same']:,} the same, {found['failed']:,} failed.",
        "Each is one sample of the model, and nothing is recommended.",
    )
    basis = [
        ("From the record", ", ".join(["the input", "the clock", *found["recorded_reads"]])),
        ("From today", ", ".join(["the code", "prompts", "policies", "models", *found["live_reads"]])),
        *((one["kind"].capitalize(), _in_place_of(one)) for one in found["versions"] if one["now"] != one["then"]),
        *(("Model", line) for line in found["replaced_models"]),
        ("Side effects", found["guard"]),
    ]
    return [Section("Cases", [table], Depth.DETAIL), Section("Basis", [Facts(basis)]), finding]


def _in_place_of(used: View) -> str:
    return f"{pins(used['now']) or 'none'} in place of {pins(used['then']) or 'none'}"


def after_backtest(view: View) -> list[Command]:
    first = view["backtest"]["cases"][:1]
    return [["compare", short_id(one["source_execution_id"]), short_id(one["execution_id"])] for one in first]
