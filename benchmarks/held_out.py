"""How groundedness does on real answers whose sources and systems were left out of its fit.

    python benchmarks/held_out.py ANSWERS_FOLDER [--method model --cache FILE]

It prints the tables of docs/accuracy.md, and exits 1 if a target is missed.
"""

import argparse
import itertools
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from accuracy import auroc, interval
from labelled_answers import CachedModel, long_answers, subsample

from onrecord.analysis.measurements import Measurements, Scores
from onrecord.analysis.ranking import Basis, rank
from onrecord.domain.leaderboards import Ranking
from onrecord.evaluators import cross_encoders, freeze_evaluator, load_evaluator

MOST_WRONG, LEAST_CLEAR, MOST_RATE_ERROR = 0.05, 0.15, 0.14


def scored(method, answers):
    """Returns the evaluator's metrics, and each answer with its scores."""
    evaluator = load_evaluator(freeze_evaluator({"type": "groundedness", "method": method}, resolver=None))
    verdicts = evaluator.evaluate_batch([one.case for one in answers])
    return list(evaluator.metrics), [(one, verdict.scores) for one, verdict in zip(answers, verdicts, strict=True)]


def grouped(results, key):
    groups = defaultdict(list)
    for one, scores in results:
        groups[key(one)].append((one, scores))
    return dict(sorted(groups.items()))


def agreement(results):
    """Returns the cells of a row: answers, AUROC and its interval, and the shares flagged."""
    faithful, sources = (np.array([getattr(one, name) for one, _ in results]) for name in ("grounded", "source"))
    graded, flagged = (np.array([scores[name] for _, scores in results]) for name in ("groundedness", "hallucination"))
    low, high = interval(graded, faithful, sources)
    return (
        f"{len(results):,} | {auroc(graded, faithful):.2f} | {low:.2f}–{high:.2f} "
        f"| {flagged[faithful].mean():.0%} | {flagged[~faithful].mean():.0%}"
    )


def rate_error(results):
    """Returns how far a system's hallucination rate on a task is from that of its labels, on average."""
    systems = grouped(results, lambda one: (one.task, one.system)).values()
    return np.mean([abs(np.mean([got["hallucination"] - (not one.grounded) for one, got in own])) for own in systems])


def measured(name, results, metrics):
    shape = len(results), 1
    scores = {
        metric.name: Scores(
            metric, "", np.array([[got[metric.name]] for _, got in results]), np.ones(len(results), bool), metric.error
        )
        for metric in metrics
    }
    return Measurements(name, name, np.zeros(shape, bool), np.ones(shape), np.ones(shape), scores)


def winners(results, metrics, strategy):
    """Ranks each pair of systems on each task, and counts the clear winners that have more unfaithful answers."""
    basis, counts = Basis(metrics, {metric.name: "" for metric in metrics}), Counter()
    for together in grouped(results, lambda one: (one.task, one.labelled_by)).values():
        for pair in itertools.combinations(grouped(together, lambda one: one.system).items(), 2):
            shared = set.intersection(*({one.source for one, _ in own} for _, own in pair))
            sides = {name: [(one, got) for one, got in own if one.source in shared] for name, own in pair}
            candidates = [measured(name, own, metrics) for name, own in sides.items()]
            chosen = rank(basis, candidates, Ranking(strategy=strategy)).recommendation
            faithful = {name: sum(one.grounded for one, _ in own) for name, own in sides.items()}
            is_clear = chosen.confidence == "clear"
            counts.update(
                pairs=1, clear=is_clear, wrong=is_clear and faithful[chosen.candidate] < max(faithful.values())
            )
    return counts


def print_agreement(results):
    print("| Task | Labelled by | Answers | AUROC | 95% interval | Faithful flagged | Unfaithful caught | Rate error |")
    print("|---" * 8 + "|")
    groups = grouped(results, lambda one: (one.task, one.labelled_by)) | {("all", "both"): results}
    for (task, labeller), own in groups.items():
        print(f"| {task} | {labeller} | {agreement(own)} | {rate_error(own):.2f} |", flush=True)


def print_winners(results, metrics):
    """Prints how often a winner is clear and how often wrong, and returns the targets that are missed."""
    missed = [f"The rate is off by more than {MOST_RATE_ERROR}"] * bool(rate_error(results) > MOST_RATE_ERROR)
    print("| Strategy | Pairs of systems | `clear` | Of those, the wrong way |\n|---|---|---|---|")
    for strategy in ("groundedness", "hallucination_aware"):
        counts = winners(results, metrics, strategy)
        clear, wrong = counts["clear"] / counts["pairs"], counts["wrong"] / max(counts["clear"], 1)
        print(f"| {strategy} | {counts['pairs']} | {counts['clear']} ({clear:.1%}) | {counts['wrong']} ({wrong:.1%}) |")
        missed += [f"{strategy}: more than {MOST_WRONG:.0%} of clear winners are wrong"] * (wrong > MOST_WRONG)
        if strategy == "groundedness" and clear < LEAST_CLEAR:
            missed.append(f"{strategy}: fewer than {LEAST_CLEAR:.0%} of pairs have a clear winner")
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("answers", type=Path)
    parser.add_argument("--method", choices=["lexical", "model"], default="lexical")
    parser.add_argument("--cache", type=Path, help="a file that keeps the entailment model's outputs")
    arguments = parser.parse_args()
    on_other_sources = [one for one in long_answers(arguments.answers) if one.source_held_out]
    answers = [one for one in on_other_sources if one.is_held_out]
    sources = {task: len({one.source for one in answers if one.task == task}) for task in {one.task for one in answers}}
    print(f"{len({one.system for one in answers})} systems. Sources: {sources}\n")
    if arguments.method == "model":
        model = CachedModel(arguments.cache)
        cross_encoders.load = lambda *_: model
        print("| Method | Answers | AUROC | 95% interval | Faithful flagged | Unfaithful caught |\n" + "|---" * 6 + "|")
        for method in ("lexical", "model"):
            print(f"| {method} | {agreement(scored(method, subsample(answers))[1])} |")
        return
    metrics, everything = scored("lexical", on_other_sources)
    results = [(one, scores) for one, scores in everything if one.is_held_out]
    print_agreement(results)
    print("\nAmong the systems that were held out:")
    missed = print_winners(results, metrics)
    print(f"\nAmong all systems, on the same sources. Rate error {rate_error(everything):.2f}:")
    print_winners(everything, metrics)
    if missed:
        sys.exit("Missed:\n" + "\n".join(missed))


if __name__ == "__main__":
    main()
