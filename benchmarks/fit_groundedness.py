"""Fits the weights of the local groundedness methods, and measures their error between systems.

    python benchmarks/fit_groundedness.py LABELS_FOLDER ANSWERS_FOLDER [--method model]

It reads only the part of the data that is for fitting, and prints the constants for evaluators/doubt.py and
evaluators/scorer_errors.py. benchmarks/held_out.py reports on the part that is held out.

The chance that an answer is faithful is taken to be exp(-(noise + the weighted sum of its signs)), and the weights
are those of the greatest likelihood. They are then scaled so that a doubt of 1 flags as many answers as are unfaithful.
"""

import argparse
import itertools
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from harness import report
from labelled_answers import draw, entailment_model, long_answers, short_answers, subsample
from scipy.optimize import minimize

from onrecord.evaluators import doubt
from onrecord.evaluators.doubt import FAULTS
from onrecord.evaluators.entailment import with_entailment
from onrecord.evaluators.groundedness import Checked
from onrecord.evaluators.scorer_errors import LEXICAL_GROUNDEDNESS

FOLDS = 5
# A fault must flag an answer by itself, however rare it is in the data. So must a lone claim that is half
# unsupported, which long answers do not teach. These are the least weights before scaling, and a fault's after it.
LEAST = dict.fromkeys(FAULTS, 0.5) | {"short_and_loose": 1.0}
LEAST_DOUBT_OF_A_FAULT = 1.1


def signs_of(answer, model=None):
    """Returns the signs of all of an answer's claims, added up, or None if it asserts nothing."""
    checked = Checked(answer.case)
    signs = checked.signs()
    if model:
        checks = checked.entailments()
        outputs = model.run(pair for check in checks for pair in check.pairs)
        outputs |= model.run(pair for check in checks if (pair := check.converse(outputs)))
        signs = with_entailment(signs, checks, outputs)
    return sum(map(Counter, signs), Counter()) if signs else None


class Data:
    def __init__(self, answers, names, model=None):
        found = [(one, signs) for one in answers if (signs := signs_of(one, model)) is not None]
        self.answers, self.names = [one for one, _ in found], names
        self.signs = np.array([[signs[name] for name in names] for _, signs in found], float)
        self.faithful = np.array([one.grounded for one in self.answers])
        self.is_long = np.array([bool(one.system) for one in self.answers])
        self.folds = np.array([int(draw(f"fold{one.source}") * FOLDS) for one in self.answers])
        # The files of short answers were balanced by their makers, so each is weighted to the real share of faults.
        self.importance, share = np.ones(len(found)), self.faithful[self.is_long].mean()
        for task in {one.task for one in self.answers if not one.system}:
            rows = np.array([one.task == task for one in self.answers])
            own = self.faithful[rows].mean()
            self.importance[rows] = np.where(self.faithful[rows], share / own, (1 - share) / (1 - own))

    def fit(self, rows, basis):
        """Returns a weight for each sign. Each column of `basis` is a group of signs that is fitted as one."""
        signs, faithful, importance = self.signs[rows] @ basis, self.faithful[rows], self.importance[rows]

        def loss(weights):
            hazard = np.minimum(weights[0] + signs @ weights[1:], 50)
            slope = importance * np.where(faithful, 1, -1 / np.expm1(hazard))
            return importance @ _losses(hazard, faithful), np.r_[slope.sum(), slope @ signs]

        floors = np.array([LEAST.get(name, 0) for name in self.names])
        least = [(floors[group > 0] / group[group > 0]).max(initial=0) for group in basis.T]
        bounds = [(low, None) for low in (0.005, *least)]
        noise, *weights = minimize(loss, np.full(len(bounds), 0.6), jac=True, method="L-BFGS-B", bounds=bounds).x
        return noise, basis @ weights

    def scaled(self, rows, weights):
        long = rows & self.is_long
        weights = weights / np.quantile(self.signs[long] @ weights, self.faithful[long].mean())
        return np.where(np.isin(self.names, FAULTS), np.maximum(weights, LEAST_DOUBT_OF_A_FAULT), weights)

    def cross_validated(self, basis):
        """Returns the mean loss, and each answer's doubt by sign, with weights that were fitted on other sources."""
        hazards, doubts = np.zeros(len(self.answers)), np.zeros(self.signs.shape)
        for fold in range(FOLDS):
            own = self.folds == fold
            noise, weights = self.fit(~own, basis)
            hazards[own], doubts[own] = noise + self.signs[own] @ weights, self.signs[own] * self.scaled(~own, weights)
        return np.average(_losses(hazards, self.faithful), weights=self.importance), doubts


def _losses(hazard, faithful):
    return np.where(faithful, hazard, -np.log(-np.expm1(-hazard)))


def error_between_systems(answers, scores):
    """Returns the standard deviation of the lead that the scores give between two systems with equal labels.

    For each pair of systems, it takes the lead by the scores, less what the lead by the labels explains. What the
    choice of cases adds to that is taken off, since the paired test already allows for it.
    """
    by_system = defaultdict(dict)
    for one, score in zip(answers, scores, strict=True):
        if one.system:
            by_system[one.task, one.labelled_by, one.system][one.source] = score, one.grounded
    pairs = defaultdict(list)
    for (first, a), (second, b) in itertools.combinations(by_system.items(), 2):
        if first[:2] == second[:2]:
            pairs[first[0]].append(np.array([np.subtract(a[key], b[key]) for key in a if key in b]))
    variances = {}
    for task, differences in pairs.items():
        leads = np.array([one.mean(axis=0) for one in differences])
        by_chance = np.mean([np.cov(one.T) / len(one) for one in differences], axis=0)
        (of_scores, shared), (_, of_labels) = leads.T @ leads / len(leads) - by_chance
        variances[task] = max(of_scores - shared**2 / of_labels, 0)
    print("  by task:", {task: round(float(np.sqrt(variance)), 3) for task, variance in variances.items()})
    return np.sqrt(np.mean(list(variances.values())))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", type=Path)
    parser.add_argument("answers", type=Path)
    parser.add_argument("--method", choices=["lexical", "model"], default="lexical")
    arguments = parser.parse_args()
    long = [one for one in long_answers(arguments.answers) if one.is_for_fitting]
    short = [one for one in short_answers(arguments.labels) if one.is_for_fitting]
    if arguments.method == "lexical":
        data = Data(long + short, list(doubt.LEXICAL))
        basis = np.eye(len(data.names))
    else:  # with so few answers, the lexical faults keep their proportions, and so do the signs of new words
        data = Data(subsample(long) + short, list(doubt.MODEL), entailment_model())
        lexical = np.array([doubt.LEXICAL.get(name, 0) for name in data.names])
        groups = [lexical * np.isin(data.names, group) for group in (FAULTS, list(doubt.IN_THE_SCORE))]
        basis = np.column_stack([*groups, *np.eye(len(lexical))[sum(groups) == 0]])

    everything = np.ones(len(data.answers), bool)
    loss, doubts = data.cross_validated(basis)
    print(
        f"{len(data.answers):,} answers. Cross-validated loss {loss:.4f}; each weight, and the loss without its sign:"
    )
    for place, weight in enumerate(data.scaled(everything, data.fit(everything, basis)[1])):
        without = basis * (np.arange(len(basis)) != place)[:, None]
        print(f'    "{data.names[place]}": {weight:.2f},  # {data.cross_validated(without)[0]:.4f}')
    if arguments.method == "model":
        return True
    graded = 0.5 ** (doubts @ [doubt.IN_THE_SCORE.get(name, 1) for name in data.names])
    errors = [error_between_systems(data.answers, one.astype(float)) for one in (graded, doubts.sum(axis=1) <= 1)]
    measured, in_use = ("{:.3f} and {:.3f}".format(*pair) for pair in (errors, LEXICAL_GROUNDEDNESS))
    what = "Error between systems of `groundedness` and `hallucination`"
    return report(what, measured, f"the constants in use, {in_use}", measured == in_use)


if __name__ == "__main__":
    sys.exit(not main())
