"""Renders an outline as one page that runs no script and asks no host for anything."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from onrecord.analysis.wording import dollars
from onrecord.domain.metrics import COST, LATENCY
from onrecord.domain.values import printable
from onrecord.present.outline import Outline, clip, made

_MEASURES = {LATENCY: "latency", COST: "cost"}  # a page is for people, who never typed these names


def html(outline: Outline) -> str:
    return printable(_template().render(outline=outline))


@cache
def _template() -> Template:
    loader = PackageLoader("onrecord.present", ".")
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters |= {
        "across": _across,
        "tick": _tick,
        "clip": clip,
        "plainly": lambda text: _MEASURES.get(text, text),
        "made": made,
        "kind": lambda block: type(block).__name__,
    }
    return jinja.get_template("report.html")


def _across(value: float, ticks: list[float]) -> str:
    """Returns the position in per cent, so that a plot stretches with its column and its text does not."""
    return f"{100 * (value - ticks[0]) / (ticks[-1] - ticks[0]):.2f}%"


def _tick(value: float, unit: str) -> str:
    return dollars(value) if unit == COST else f"{value:,.10g}" + (" ms" if unit == LATENCY else "")
