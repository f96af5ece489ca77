"""Reads the fields that the forms for a new draft and for a changed one share."""

import math
from typing import Any, get_args

from onrecord.domain.cases import Role, Roles
from onrecord.domain.errors import BadInput
from onrecord.studio.forms import Fields

ROLES: tuple[Role, ...] = get_args(Role)


def chosen_roles(typed: Fields) -> Roles:
    return {role: typed[f"role_{role}"] for role in ROLES}


def chosen_evaluators(typed: Fields) -> list[Any]:
    evaluators: list[Any] = typed.all("evaluator")
    if typed.optional("rubric"):
        judge = {"type": "judge", "model": typed["judge"], "rubric": typed["rubric"]}
        evaluators.append(judge | {"name": typed.optional("judge_name") or "judge"})
    elif typed.optional("judge_name"):
        raise BadInput("The judge's score has a name, but the judge is asked nothing. Fill that in, or clear the name.")
    if not evaluators:
        raise BadInput("Pick at least one evaluator, so that the answers can be scored.")
    return evaluators


def how_to_run(typed: Fields) -> dict[str, Any]:
    repeats = typed.whole("repeats", "Tries of each case")
    return {"repeats": 1 if repeats is None else repeats, "stop_early": bool(typed["stop_early"])}


def temperature_in(typed: Fields) -> dict[str, float]:
    """Returns the temperature as a parameter, or none if it was left to the model."""
    if (value := typed.number("temperature", "The temperature")) is None:
        return {}
    if not 0 <= value < math.inf:
        raise BadInput("The temperature must be 0 or more, such as 0.7.")
    return {"temperature": int(value) if typed["temperature"].strip().isdigit() else value}
