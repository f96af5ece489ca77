"""The yes-or-no answers in a record's view. Exit codes and JUnit reports both come from these."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    result: str
    reason: str


def leaderboard_checks(board: Mapping[str, Any]) -> list[Check]:
    chosen, gate = board["recommendation"], board["gate"]
    checks = [Check("recommendation", bool(chosen), chosen["confidence"] if chosen else "none", board["reason"])]
    return checks + ([Check("gate", gate["result"] == "passed", gate["result"], gate["reason"])] if gate else [])


def experiment_checks(experiment: dict[str, Any]) -> list[Check]:
    if board := experiment["leaderboard"]:
        return leaderboard_checks(board)
    return [Check("recommendation", False, experiment["status"], experiment["reason"] or "")]


def replay_checks(replay: dict[str, Any]) -> list[Check]:
    reason = " ".join([replay["explanation"], *replay["changed_conditions"]])
    name = "stepwise replay" if replay["mode"] == "steps" else "replay"
    return [Check(name, replay["check_passed"], replay["result"], reason)]


def study_checks(study: dict[str, Any]) -> list[Check]:
    name = "stepwise drift" if study["stepwise"] else "drift"
    return [Check(name, study["verdict"] == "stable", study["verdict"] or "cancelled", study["explanation"])]
