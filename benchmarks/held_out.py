"""How groundedness does on real answers whose sources and systems were left out of its fit.

    python benchmarks/held_out.py ANSWERS_FOLDER [--method model]

It prints the tables of docs/accuracy.md, and exits 1 if a target is missed.
"""

import argparse
import itertools
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from accuracy import auroc, interval
from harness import note, report, table
from labelled_answers import cache_model_outputs, long_answers, subsample

from onrecord.analysis.measurements import Measurements, Scores
from onrecord.analysis.ranking import Basis, rank
from onrecord.domain.leaderboards import Ranking
from onrecord.evaluators import freeze_evaluator, load_evaluator

MOST_WRONG, LEAST_CLEAR, MOST_RATE_ERROR = 0.05, 0.15, 0.14
TASKS = {"qa": "Retrieval QA", "summary": "Summaries", "data2txt": "Text from JSON"}
AGREEMENT = ["Answers", "AUROC", "95% interval", "Faithful flagged", "Unfaithful caught"]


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
    shares = f"{flagged[faithful].mean():.0%}", f"{flagged[~faithful].mean():.0%}"
    return [f"{len(results):,}", f"{auroc(graded, faithful):.2f}", f"{low:.2f}–{high:.2f}", *shares]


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


def by_task(results):
    groups = grouped(results, lambda one: (TASKS.get(one.task, one.task), one.labelled_by)) | {("All", ""): results}
    lines = [[*key, *agreement(own), f"{rate_error(own):.2f}"] for key, own in groups.items()]
    table("by-task", ["Task", "Labelled by", *AGREEMENT, "Rate error"], lines)
    systems, sources = ({getattr(one, name) for one, _ in results} for name in ("system", "source"))
    figure = "AUROC {1} ({2}); flags {4} of unfaithful answers and {3} of faithful ones".format(*lines[-1][2:])
    note(f"`lexical` groundedness, on {len(systems)} held-out systems and {len(sources)} sources", figure)
    error = rate_error(results)
    what = "Error in a system's `hallucination` rate"
    return report(what, f"{error:.2f}", f"at most {MOST_RATE_ERROR}", error <= MOST_RATE_ERROR)


def clear_winners(held_out, everything, metrics):
    """Yields whether each target is met. They are for the systems that were held out."""
    lines = []
    for systems, results in (("Held out", held_out), ("All", everything)):
        for strategy in ("groundedness", "hallucination_aware"):
            counts = winners(results, metrics, strategy)
            clear, wrong = counts["clear"] / counts["pairs"], counts["wrong"] / max(counts["clear"], 1)
            cells = f"{counts['pairs']:,}", f"{counts['clear']} ({clear:.1%})", f"{counts['wrong']} ({wrong:.1%})"
            lines.append([systems, f"`{strategy}`", *cells])
            if results is held_out and strategy == "groundedness":
                what, figure = f"Pairs of systems with a `clear` winner, by `{strategy}`", f"{cells[1]} of {cells[0]}"
                yield report(what, figure, f"at least {LEAST_CLEAR:.0%}", clear >= LEAST_CLEAR)
            if results is held_out:
                what, figure = f"`clear` winners that are wrong, by `{strategy}`", f"{cells[2]} of {counts['clear']}"
                yield report(what, figure, f"at most {MOST_WRONG:.0%}", wrong <= MOST_WRONG)
    table("winners", ["Systems", "Strategy", "Pairs", "`clear`", "Of those, wrong"], lines)


def by_method(answers):
    cache_model_outputs()
    lines = [[f"`{method}`", *agreement(scored(method, subsample(answers))[1])] for method in ("lexical", "model")]
    table("by-method", ["Method", *AGREEMENT], lines)
    figure = f"AUROC {lines[1][2]}, against {lines[0][2]} for `lexical`"
    note(f"`model` groundedness, on {lines[1][1]} held-out answers", figure)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("answers", type=Path)
    parser.add_argument("--method", choices=["lexical", "model"], default="lexical")
    arguments = parser.parse_args()
    on_other_sources = [one for one in long_answers(arguments.answers) if one.source_held_out]
    if arguments.method == "model":
        by_method([one for one in on_other_sources if one.is_held_out])
        return True
    metrics, everything = scored("lexical", on_other_sources)
    held_out = [(one, scores) for one, scores in everything if one.is_held_out]
    return all([by_task(held_out), *clear_winners(held_out, everything, metrics)])


if __name__ == "__main__":
    sys.exit(not main())
