"""Ranking strategies from other packages. One gives each answer a value; intervals, tests and eligibility stay ours."""

from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import entry_points
from typing import Literal, TypeVar

from onrecord.domain.errors import BadInput
from onrecord.domain.leaderboards import Package
from onrecord.domain.metrics import Metric

ENTRY_POINTS = "onrecord.strategies"
T = TypeVar("T")


class Strategy:
    """Subclass this, and name the subclass in the entry-point group `onrecord.strategies`."""

    low: float = 0.0
    high: float = 1.0
    direction: Literal["higher", "lower"] = "higher"

    def needs(self, metrics: Sequence[Metric]) -> Sequence[str]:
        """Returns the names of the experiment's metrics that `value` reads."""
        return [metric.name for metric in metrics]

    def value(self, scores: Mapping[str, float]) -> float:
        """Returns what one answer is worth, from `low` to `high`. It must depend on the scores alone."""
        raise NotImplementedError


def installed_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINTS).names)


def load_strategy(name: str) -> tuple[Strategy, Package] | None:
    """Imports an installed strategy, which is all that the analysis ever asks of its surroundings."""
    points = list(entry_points(group=ENTRY_POINTS, name=name))
    if not points:
        return None
    if len(points) > 1:
        rivals = " and ".join(sorted(point.value for point in points))
        raise BadInput(f"The strategy {name!r} is claimed by {rivals}. Uninstall all but one.")
    [point] = points
    kind = guarded(name, point.load)
    if not (isinstance(kind, type) and issubclass(kind, Strategy)):
        raise BadInput(f"{point.value} is not a subclass of {__name__}.Strategy.")
    assert point.dist
    return guarded(name, kind), Package(name=point.dist.name, version=point.dist.version)


def guarded(name: str, work: Callable[[], T]) -> T:
    try:
        return work()
    except Exception as error:
        raise BadInput(f"The strategy {name!r} failed with {type(error).__name__}: {error}") from error
