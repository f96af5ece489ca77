"""Where marks stand in a plot, in per cent, so that it fits any width while its text keeps its size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

HEIGHT, _LINE = 170, 16  # in pixels


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    def across(self, value: float) -> str:
        return f"{100 * self.share(value):.2f}%"

    def up(self, value: float) -> str:
        return f"{100 - 100 * self.share(value):.2f}%"

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


def axis(values: Iterable[float | None], steps: int = 4) -> Axis:
    """Makes an axis that ends at round numbers."""
    known = [value for value in values if value is not None] or [0.0]
    low, high = min(known), max(known)
    if math.isclose(low, high, abs_tol=1e-12):
        low, high = min(low, 0.0), high if high > 1e-12 else 1.0
    rough = (high - low) / steps
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= rough * 0.999)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return Axis([number * step for number in range(first, max(last, first + 1) + 1)])


def around_zero(values: Iterable[float]) -> Axis:
    reach = 1.1 * max(map(abs, values)) or 1.0
    return Axis([-reach, 0.0, reach])


def labels(across: Axis, up: Axis, points: list[tuple[float, float]]) -> list[dict[str, Any]]:
    """Places each point's name straight above or below it, on the nearest line that no dot or name has taken."""
    dots = [(across.share(x), HEIGHT * (1 - up.share(y))) for x, y in points]
    taken, placed = list(dots), []
    for x, y in dots:
        shifts = [side * lines * _LINE for lines in range(1, 14) for side in (-1, 1)]
        inside = [shift for shift in shifts if -_LINE <= y + shift <= HEIGHT]
        beside = [level for other, level in taken if abs(other - x) < 0.5]
        shift = next((one for one in inside if all(abs(y + one - level) > 11 for level in beside)), inside[0])
        taken.append((x, y + shift))
        anchor = "start" if x < 0.2 else "end" if x > 0.8 else "middle"
        placed.append({"y": round(y + shift), "tie": round(y + shift - math.copysign(7, shift)), "anchor": anchor})
    return placed


def seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def middle(period: dict[str, Any]) -> float:
    return (seconds(period["from"]) + seconds(period["to"])) / 2


def time_axis(points: list[dict[str, Any]]) -> Axis:
    first, last = seconds(points[0]["from"]), seconds(points[-1]["to"])
    return Axis([first, last] if last > first else [first - 1, last + 1])


def timeline(steps: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """Returns each step's start and length. The shortest is still wide enough to see."""
    spans = [(seconds(step["started_at"]), (step.get("latency_ms") or 0) / 1000) for step in steps]
    first = min((start for start, _ in spans), default=0)
    whole = max((start + length - first for start, length in spans), default=0) or 1
    return [(f"{98 * (start - first) / whole:.2f}%", f"{2 + 98 * length / whole:.2f}%") for start, length in spans]
