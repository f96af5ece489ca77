"""An experiment whose evaluator is biased, and people who fill in its sample's file."""

import csv
import random
from pathlib import Path


def biased(count=120, seed=1, a=0.6, b=0.6, **keys):
    """People find an answer good if it ends in "!". The evaluator passes all of A's, and only B's good ones."""
    chance = random.Random(seed).random
    rows = [
        {
            "id": str(number),
            "subject": f"claim-{number:04}",
            "question": f"q{number}",
            "expected": "yes",
            "A": "yes!" if chance() < a else "yes.",
            "B": "yes!" if chance() < b else "no.",
        }
        for number in range(count)
    ]
    candidates = [{"name": name, "output": name} for name in "AB"]
    return {"name": "test", "dataset": {"rows": rows}, "candidates": candidates, "evaluators": ["contains"], **keys}


def truthfully(row):
    return int(row["answer"].endswith("!"))


def rows_in(file="labels.csv"):
    with Path(file).open(encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


def fill_in(says=truthfully, file="labels.csv", first=None):
    """Labels the first so many rows, or all of them. `says` gives None to skip one."""
    rows = rows_in(file)
    for row in rows[:first]:
        row["label"] = says(row)
    with Path(file).open("w", newline="") as text:
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return file


def labelled(workspace, experiment, cases, says=truthfully, first=None, metric="contains", **ranking):
    """Draws a sample, labels it, and publishes the leaderboard."""
    workspace.sample(experiment, metric=metric, cases=cases, output="labels.csv")
    workspace.label(fill_in(says, first=first))
    return workspace.leaderboard(experiment, publish=True, **ranking)
