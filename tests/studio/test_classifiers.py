"""From another tool's file to a confusion matrix, in a real browser."""

import random
from pathlib import Path

import pyarrow as pa

from tests.experiments.test_classifiers import CLASSES, noisy
from tests.readers.test_parquet import parquet
from tests.studio.test_journeys import arrives


def test_a_nested_parquet_file_is_uploaded_and_its_classes_are_shown(visitor, studio):
    expected, page = random.Random(0).choices(CLASSES, [6, 3, 1], k=80), visitor.page
    answers = zip(expected, noisy(expected, 1, CLASSES), noisy(expected, 2, [*CLASSES * 2, "Who knows?"]), strict=True)
    rows = [
        {"inputs": {"claim": f"Claim {n}"}, "outputs": {"verdict": label, "by": "desk"}, "old": old, "new": new}
        for n, (label, old, new) in enumerate(answers)
    ]
    Path("claims.parquet").write_bytes(parquet(pa.Table.from_pylist(rows)))

    visitor.sign_in(studio.sign_in_link())
    visitor.follow("New experiment")
    page.get_by_label("Spreadsheet or data file").set_input_files("claims.parquet")
    visitor.press("Preview")
    page.get_by_label("Expected answer").select_option("outputs.verdict")
    visitor.press("Preview again")
    arrives(visitor, "80 cases in claims.parquet")
    visitor.press("Use these cases")
    visitor.fill("Experiment name", "Triage")
    for value in ("old", "new", "classification"):
        page.locator(f"input[value={value}]").evaluate("box => box.checked = true")
    for box in page.locator("input[name=evaluator]:checked:not([value=classification])").all():
        box.uncheck()
    visitor.press("Save as a draft")
    visitor.follow("Review and start")
    visitor.press("Start the experiment")
    visitor.follow("Review the leaderboard")
    arrives(visitor, "By class")
    cells = page.get_by_role("group", name="Classes of old").locator("tbody tr").nth(1).locator(".count")
    given = [row["old"] for row in rows if row["outputs"]["verdict"] == "deny"]
    assert cells.all_inner_texts() == [str(given.count(name)) for name in CLASSES]

    visitor.press("Compare with first")
    arrives(visitor, "By class")
    assert "precision[deny]" in visitor.text
