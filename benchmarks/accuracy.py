"""Checks that the local evaluators still agree with the public labels that they were developed on, and are fast.

    python benchmarks/accuracy.py LABELS_FOLDER [--method lexical|model] [--questions FILE]

These files were in view when the rules were written, so the figures flatter: held_out.py has those to quote.
docs/accuracy.md describes the files. Exits 1 if a target is missed.
"""

import argparse
import asyncio
import re
import sys
import time
from pathlib import Path

import numpy as np
from harness import report, sized, table
from labelled_answers import cache_model_outputs, read

from onrecord.domain.cases import Case
from onrecord.evaluators import freeze_evaluator, load_evaluator

# By the first word of a file's name, which is also its label column.
EVALUATORS = {"grounded": "groundedness", "relevant": "answer_relevance", "correct": "correctness"}
TARGETS = {
    "grounded-begin": {"lexical": 0.92, "model": 0.95},
    "grounded-wice": {"lexical": 0.74, "model": 0.78},
    "relevant-selqa": {"lexical": 0.90, "model": 0.94},
    "correct-evouna": {"lexical": 0.94},
}
LEXICAL_CASES_A_SECOND = 500
RESAMPLES = sized(2000, 20)


def score(kind, method, rows):
    """Each metric's scores, and the cases scored in a second of CPU time, which other programs disturb least."""
    evaluator = load_evaluator(freeze_evaluator({"type": kind, "method": method}, resolver=None))
    cases = [
        Case(
            input=row,
            output=row["answer"],
            question=row.get("question"),
            context=row.get("context"),
            expected=row.get("reference", "").split("/"),
        )
        for row in rows
    ]
    started = time.process_time()
    verdicts = asyncio.run(evaluator.score(cases, call_model=None))
    rate = len(cases) / (time.process_time() - started)
    for row, verdict in zip(rows, verdicts, strict=True):
        if None in verdict.scores.values():
            sys.exit(f"{kind} left {row.get('id')} unscored: {verdict.reason}")
    return {one.name: np.array([verdict.scores[one.name] for verdict in verdicts]) for one in evaluator.metrics}, rate


def auroc(scores, labels):
    """The chance that a good answer outscores a bad one, with ties counted as half."""
    bad = np.sort(scores[~labels])
    below = np.searchsorted(bad, scores[labels], "left") + np.searchsorted(bad, scores[labels], "right")
    return below.mean() / (2 * len(bad))


def interval(scores, labels, documents):
    """95%, resampling whole documents, since rows about one document are not independent."""
    groups = [np.flatnonzero(documents == name) for name in np.unique(documents)]
    draws = np.random.default_rng(0).integers(len(groups), size=(RESAMPLES, len(groups)))
    samples = (np.concatenate([groups[place] for place in draw]) for draw in draws)
    return np.percentile([auroc(scores[rows], labels[rows]) for rows in samples], [2.5, 97.5])


def agreement(folder, method):
    """Yields whether each target is met. The speed of `model` is left out, since its outputs are cached."""
    paths = [path for path in sorted(folder.glob("*.jsonl")) if path.stem.partition("-")[0] in EVALUATORS]
    if not paths:
        sys.exit(f"{folder} has no file named grounded-*.jsonl, relevant-*.jsonl or correct-*.jsonl.")
    lines, reached, rates = [], {}, {}
    for path in paths:
        rows, label = read(path), path.stem.partition("-")[0]
        kind, labels = EVALUATORS[label], np.array([bool(row[label]) for row in rows])
        if (kind, method) == ("correctness", "model"):
            continue
        documents = np.array([str(row.get("doc", number)) for number, row in enumerate(rows)])
        scores, rates[path.stem] = score(kind, method, rows)
        area, (low, high) = auroc(scores[kind], labels), interval(scores[kind], labels, documents)
        passed = scores["hallucination"] == 0 if "hallucination" in scores else scores[kind] >= 0.5
        if target := TARGETS.get(path.stem, {}).get(method):
            reached[path.stem] = area >= target
        goal = f"{target:.2f}{'' if area >= target else ', **missed**'}" if target else ""
        shares = f"{passed[labels].mean():.0%}", f"{1 - passed[~labels].mean():.0%}"
        lines.append([f"`{path.stem}`", f"`{kind}`", f"{area:.3f}", f"{low:.3f}–{high:.3f}", goal, *shares])
    heading = ["Labels", "Evaluator", "AUROC", "95% interval", "Target", "Good passed", "Bad caught"]
    table(f"regression-{method}", heading, lines)
    what = f"Regression checks of the `{method}` methods"
    figure = f"{sum(reached.values())} of {len(reached)} files reach their AUROC"
    yield report(what, figure, "all", all(reached.values()))
    if method == "lexical":
        figure = ", ".join(f"{rate:,.0f} on `{name}`" for name, rate in rates.items())
        met = min(rates.values()) >= LEXICAL_CASES_A_SECOND
        yield report("Cases that `lexical` scores in a second", figure, f"{LEXICAL_CASES_A_SECOND} on each", met)


def sentence_with_the_answer(row):
    sentences = re.split(r"(?<=[.!?]) ", row["context"])
    return next((one for one in sentences if row["expected"][0] in one), row["expected"][0])


def lazy_answers(path, method):
    ways = {
        "the expected phrase": lambda row: row["expected"][0],
        "the sentence that holds it": sentence_with_the_answer,
        "the whole context": lambda row: row["context"],
        "the question": lambda row: row["question"],
        "nothing": lambda row: "",
        "a refusal": lambda row: "I'm sorry, I cannot answer that.",
    }
    lines = []
    for name, answer in ways.items():
        rows = [row | {"answer": answer(row)} for row in read(path)]
        scores = score("groundedness", method, rows)[0] | score("answer_relevance", method, rows)[0]
        overall = (scores["groundedness"] + scores["answer_relevance"]) / 2
        aware = np.where(scores["hallucination"], -0.25, overall)
        means = (f"{one.mean():.2f}" for one in (scores["groundedness"], scores["answer_relevance"], overall, aware))
        lines.append([name.capitalize(), *means])
    heading = ["The answer is", "`groundedness`", "`answer_relevance`", "`overall`", "`hallucination_aware`"]
    table(f"lazy-{method}", heading, lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--method", choices=["lexical", "model"], default="lexical")
    parser.add_argument("--questions", type=Path, help="question, context and expected, to try lazy answers on")
    arguments = parser.parse_args()
    cache_model_outputs()
    met = list(agreement(arguments.labels, arguments.method))
    if arguments.questions:
        lazy_answers(arguments.questions, arguments.method)
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
