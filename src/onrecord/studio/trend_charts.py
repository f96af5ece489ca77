"""Lays a workflow's trend out as charts and as one table, with the address of the executions behind each figure."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple
from urllib.parse import urlencode

from onrecord.analysis.wording import counted, dollars, figure
from onrecord.domain.metrics import COST, LATENCY
from onrecord.executions.trends import PERIODS, Figures, Score, Trend
from onrecord.present.outline import clip
from onrecord.replays.decisions import percent
from onrecord.studio import formats, plots

Pick = Callable[[Figures], tuple[float | None, int]]  # a figure, and how many executions its link finds
Spell = Callable[[float], str]


class Cell(NamedTuple):
    value: float | None
    text: str
    executions: int
    href: str | None


@dataclass
class Series:
    label: str
    cells: list[Cell]
    total: Cell
    counts_itself: bool = False  # its figure is the number of its executions


@dataclass
class Chart:
    title: str
    note: str
    series: list[Series]
    tick: Spell
    reach: list[float]  # values that the axis must hold
    absent: str  # what to say if it has no point
    is_bars: bool = False
    up: plots.Axis = field(init=False)

    def __post_init__(self) -> None:
        self.series = [one for one in self.series if one.total.value is not None]
        self.up = plots.axis([*self.reach, *(cell.value for one in self.series for cell in one.cells)])

    def line(self, series: Series) -> str:
        """Draws a path in per cent, which breaks wherever a step has no figure."""
        width = 100 / len(series.cells)
        places = (
            None if cell.value is None else f"{width * (number + 0.5):.2f} {self.up.up(cell.value)[:-1]}"
            for number, cell in enumerate(series.cells)
        )
        return "".join("M" + "L".join(filter(None, run)) for known, run in groupby(places, bool) if known)


class Layout:
    def __init__(self, trend: Trend) -> None:
        self.trend, self.period = trend, PERIODS[trend["period"]]
        self._figures = [*trend["points"], trend["total"]]
        own = "/executions?" + urlencode({"workflow": trend["workflow"], "origin": "production"})
        self._searches = [f"{own}&since={one['since']}&until={one['until']}" for one in self._figures]
        self.steps = [self._step(one["since"]) for one in trend["points"]]
        steps = plots.Axis([0, len(self.steps)])
        self.centres = [steps.across(number + 0.5) for number in range(len(self.steps))]
        self.lefts, self.width = [steps.across(number + 0.12) for number in range(len(self.steps))], steps.across(0.76)
        self.time = plots.Axis([plots.seconds(trend["total"][end]) for end in ("since", "until")])
        self.charts = list(self._charts())

    def across(self, moment: str) -> str | None:
        """Places a moment on the charts, if it is within the period."""
        seconds = plots.seconds(moment)
        return self.time.across(seconds) if 0 <= self.time.share(seconds) <= 1 else None

    def _step(self, since: str) -> str:
        day = formats.day(since)
        return f"{day[:-5]}, {since[11:16]}" if self.period.hours < 24 else day

    def _series(self, label: str, pick: Pick, spell: Spell, **filters: str | None) -> Series:
        """A filter of None means that no search finds these executions."""
        query = None if None in filters.values() else "&" * bool(filters) + urlencode(filters)
        cells = []
        for figures, search in zip(self._figures, self._searches, strict=True):
            value, count = pick(figures)
            href = search + query if count and query is not None else None
            cells.append(Cell(value, "" if value is None else spell(value), count, href))
        return Series(label, cells[:-1], cells[-1])

    def _charts(self) -> Iterator[Chart]:
        total = self.trend["total"]
        volume = self._series("Executions", lambda one: (one["executions"], one["executions"]), "{:,}".format)
        volume.counts_itself = True
        yield Chart("Executions", f"Begun in each {self.period.step}.", [volume], _brief, [0, 4], "", is_bars=True)
        failed = self._series("Failed", lambda one: (one["failure_share"], one["failed"]), _share, status="FAILED")
        yield Chart("Failures", "Share of those that ended.", [failed], percent, [0, 0.04], "None has ended.")
        note = f"Share of the {total['decided']:,} that have a decision."
        yield Chart("Decisions", note, list(self._decisions()), percent, [0], "None has a decision.")
        yield from self._scores()
        cost = self._series("Mean cost", lambda one: (one["mean_cost_usd"], one["priced"]), dollars, score=f"{COST}>=0")
        note = f"Mean for an execution. {dollars(total['cost_usd'] or 0)} in all{self._unknown(total['priced'])}."
        yield Chart("Cost", note, [cost], _dollar_tick, [0], "No execution's cost is known.")
        timed, spell = f"{LATENCY}>=0", lambda value: figure(LATENCY, value)
        latencies = [
            self._series("Median", lambda one: (one["median_ms"], one["timed"]), spell, score=timed),
            self._series("95th percentile", lambda one: (one["p95_ms"], one["timed"]), spell, score=timed),
        ]
        note = f"Of a whole execution{self._unknown(total['timed'])}."
        yield Chart("Latency", note, latencies, _time_tick, [0], "No execution's latency is known.")

    def _unknown(self, known: int) -> str:
        unknown = self.trend["total"]["executions"] - known
        return f", without the {unknown:,} where it is unknown" if unknown else ""

    def _decisions(self) -> Iterator[Series]:
        for place, decision in enumerate(self.trend["decisions"]):
            pick = _at(place, lambda one: (one["decision_shares"], one["decisions"]))
            yield self._series(clip(decision["text"], 40) or "(empty)", pick, _share, decision=decision["filter"])
        if self.trend["total"]["other_decisions"]:
            yield self._series(
                "Other decisions", lambda one: (one["other_share"], one["other_decisions"]), _share, decision=None
            )

    def _scores(self) -> Iterator[Chart]:
        """Gives each metric a chart, with a line for each version of its evaluator."""
        for name, group in groupby(enumerate(self.trend["scores"]), lambda pair: pair[1]["metric"]):
            scores = sorted(group, key=lambda pair: pair[1]["evaluator"]["version"])
            series = [
                self._series(
                    _label(score),
                    _at(place, lambda one: (one["scores"], one["scored"])),
                    "{:.3f}".format,
                    score=score["filter"],
                )
                for place, score in scores
            ]
            better = {score["direction"] for _, score in scores}
            how = (
                "for each version of the evaluator"
                if series[1:]
                else f"of {counted(series[0].total.executions, 'score')}"
            )
            note = f"Mean {how}." + (f" {better.pop().capitalize()} is better." if len(better) == 1 else "")
            reach = [end for _, score in scores for end in (score["low"], score["high"])]
            yield Chart(formats.metric(name), note, series, "{:.4g}".format, reach, "")
        if not self.trend["scores"]:
            yield Chart("Scores", "", [], str, [], "None has been scored. A monitor can score a sample.")

    @property
    def columns(self) -> Iterable[Series]:
        return [series for chart in self.charts for series in chart.series]


def _at(place: int, lists: Callable[[Figures], tuple[list[float | None], list[int]]]) -> Pick:
    return lambda figures: (lists(figures)[0][place], lists(figures)[1][place])


def _label(score: Score) -> str:
    own = f"{score['evaluator']['name']}@{score['evaluator']['version']}"
    return own if score["evaluator"]["name"] == score["metric"] else f"{formats.metric(score['metric'])} by {own}"


def _share(value: float) -> str:
    """Never rounds some to none, or nearly all to all."""
    return "<0.1%" if 0 < value < 0.0005 else ">99.9%" if 0.9995 <= value < 1 else percent(value)


def _brief(count: float) -> str:
    return f"{count / 1000:,g}k" if count >= 10_000 else f"{count:,g}"


def _dollar_tick(value: float) -> str:
    return dollars(value) if value else "$0"


def _time_tick(value: float) -> str:
    return f"{value / 1000:g} s" if value >= 1000 else f"{value:g} ms"
