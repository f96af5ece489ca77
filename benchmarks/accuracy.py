"""Checks that the local evaluators still agree with the public labels that they were developed on, and are fast.

    python benchmarks/accuracy.py LABELS_FOLDER [--method lexical] [--questions FILE]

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
from labelled_answers import read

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
RESAMPLES = 2000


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


def agreement(folder, methods):
    """Prints a table, and returns the targets that were missed."""
    paths = [path for path in sorted(folder.glob("*.jsonl")) if path.stem.partition("-")[0] in EVALUATORS]
    if not paths:
        sys.exit(f"{folder} has no file named grounded-*.jsonl, relevant-*.jsonl or correct-*.jsonl.")
    print("| Labels | Rows | Method | AUROC | 95% interval | Target | Good passed | Bad caught | Cases/s |")
    print("|---" * 9 + "|")
    missed = []
    for path in paths:
        rows, label = read(path), path.stem.partition("-")[0]
        kind, labels = EVALUATORS[label], np.array([bool(row[label]) for row in rows])
        documents = np.array([str(row.get("doc", number)) for number, row in enumerate(rows)])
        for method in [method for method in methods if (kind, method) != ("correctness", "model")]:
            scores, rate = score(kind, method, rows)
            area, (low, high) = auroc(scores[kind], labels), interval(scores[kind], labels, documents)
            passed = scores["hallucination"] == 0 if "hallucination" in scores else scores[kind] >= 0.5
            target = TARGETS.get(path.stem, {}).get(method)
            print(
                f"| {path.stem} | {len(rows)} | {method} | {area:.4f} | {low:.3f}–{high:.3f} | {target or ''} "
                f"| {passed[labels].mean():.0%} | {1 - passed[~labels].mean():.0%} | {rate:,.0f} |",
                flush=True,
            )
            if target and area < target:
                missed.append(f"{path.stem}, {method}: AUROC {area:.4f} is below {target}")
            if method == "lexical" and rate < LEXICAL_CASES_A_SECOND:
                missed.append(f"{path.stem}, {method}: {rate:.0f} cases a second is below {LEXICAL_CASES_A_SECOND}")
    return missed


def sentence_with_the_answer(row):
    sentences = re.split(r"(?<=[.!?]) ", row["context"])
    return next((one for one in sentences if row["expected"][0] in one), row["expected"][0])


def lazy_answers(path, methods):
    ways = {
        "the expected phrase": lambda row: row["expected"][0],
        "the sentence that holds it": sentence_with_the_answer,
        "the whole context": lambda row: row["context"],
        "the question": lambda row: row["question"],
        "nothing": lambda row: "",
        "a refusal": lambda row: "I'm sorry, I cannot answer that.",
    }
    print("\n| Answer | Method | overall | hallucination_aware |\n|---|---|---|---|")
    for method in methods:
        for name, answer in ways.items():
            rows = [row | {"answer": answer(row)} for row in read(path)]
            scores = score("groundedness", method, rows)[0] | score("answer_relevance", method, rows)[0]
            overall = (scores["groundedness"] + scores["answer_relevance"]) / 2
            aware = np.where(scores["hallucination"], -0.25, overall)
            print(f"| {name} | {method} | {overall.mean():.2f} | {aware.mean():.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--method", choices=["lexical", "model"], help="only this one")
    parser.add_argument("--questions", type=Path, help="question, context and expected, to try lazy answers on")
    arguments = parser.parse_args()
    methods = [arguments.method] if arguments.method else ["lexical", "model"]
    missed = agreement(arguments.labels, methods)
    if arguments.questions:
        lazy_answers(arguments.questions, methods)
    if missed:
        sys.exit("Missed:\n" + "\n".join(missed))


if __name__ == "__main__":
    main()
