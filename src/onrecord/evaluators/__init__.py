"""Scorers. Settings are frozen into a spec once, and every score is computed from that spec alone."""

from onrecord.evaluators.base import CallModel, Evaluator, Resolver, Unscorable
from onrecord.evaluators.specs import evaluator_version, freeze_evaluator, is_outdated, load_evaluator, settings_of

__all__ = [
    "CallModel",
    "Evaluator",
    "Resolver",
    "Unscorable",
    "evaluator_version",
    "freeze_evaluator",
    "is_outdated",
    "load_evaluator",
    "settings_of",
]
