"""The one loop that works through cases, with the rule for work that is blocked or outlasts the back-off.

A block stops the case's group, and the rest go on. An exhausted case is left for `retry`. It becomes a suspect only if
its model was answering other requests between its tries, and a suspect to which that happens again is given up.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from onrecord.domain.content import Content
from onrecord.providers.calling import Blocked, Caller, Exhausted, Unfinished


@dataclass(slots=True)
class Task:
    """One case's work. `attempt` stores its result or raises Unfinished, and `give_up` stores it as failed for good."""

    name: str  # the same in every pass, and never content
    attempt: Callable[[], Awaitable[None]]
    give_up: Callable[[Exhausted], Awaitable[None]]
    group: Hashable = None  # the tasks that need the same endpoints
    position: int = 0  # a turn ends only between two positions


@dataclass
class Leftover:
    """What a pass, or one worker's part of it, leaves for the next."""

    blocks: list[str] = field(default_factory=list)
    exhausted: int = 0
    example: str = ""  # of an exhausted case
    suspects: list[str] = field(default_factory=list)
    controls_usd: float = 0.0

    def add(self, other: "Leftover") -> None:
        self.blocks = list(dict.fromkeys([*self.blocks, *other.blocks]))
        self.exhausted, self.example = self.exhausted + other.exhausted, self.example or other.example
        self.suspects += other.suspects
        self.controls_usd += other.controls_usd

    def reasons(self, among: str) -> list[str]:
        """Says why work is left. `among` follows the number of exhausted cases, as "of 40 executions" does."""
        outlasted = f"{self.exhausted:,} {among} outlasted the back-off. The first is {self.example}"
        return self.blocks or [outlasted] * bool(self.exhausted)

    def stored(self) -> list[Content]:
        """Returns what the next pass must know, as content for the record that says how this one ended."""
        kept = {"suspects": self.suspects, "controls_usd": self.controls_usd}
        return [Content.of("leftover", kept)] if any(kept.values()) else []


class Loop:
    def __init__(self, caller: Caller, suspects: Collection[str] = ()) -> None:
        """`suspects` names the tasks that an earlier pass counted against."""
        self.caller, self.left = caller, Leftover()
        self.first_stop: Unfinished | None = None
        self._suspects, self._blocked = suspects, set[Hashable]()

    async def work_through(
        self, tasks: Iterable[Task], width: int, enough: Callable[[], bool] = lambda: False
    ) -> int | None:
        """Does `width` tasks at a time, in order. If `enough` ends it early, returns the position of the rest."""
        rest, spent_before = None, self.caller.controls_usd
        untested: list[tuple[Task, Exhausted]] = []

        def until_enough() -> Iterator[Task]:
            nonlocal rest
            position = None
            for task in tasks:
                if task.position != position and enough():
                    rest = task.position
                    return
                position = task.position
                yield task

        await self._share(until_enough(), width, untested)
        # A case that came before any answer could not be told from an outage. If there are answers now, it can.
        again = []
        for task, stop in untested:
            if self.caller.has_answered(stop.model) and task.group not in self._blocked:
                again.append(task)
            else:
                self._leave(task, stop)
        await self._share(iter(again), min(width, len(again)), None)
        self.left.controls_usd += self.caller.controls_usd - spent_before
        return rest

    async def _share(self, tasks: Iterator[Task], width: int, untested: list[tuple[Task, Exhausted]] | None) -> None:
        """Runs the workers. The first error stops the others, and is raised as itself."""

        async def work() -> None:
            for task in tasks:
                if task.group not in self._blocked:
                    await self._do(task, untested)

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(width):
                    workers.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _do(self, task: Task, untested: list[tuple[Task, Exhausted]] | None) -> None:
        try:
            await task.attempt()
        except Blocked as stop:
            self._blocked.add(task.group)
            self.left.add(Leftover(blocks=[str(stop)]))
            self.first_stop = self.first_stop or stop
        except Exhausted as stop:
            if stop.fault == "request" and task.name in self._suspects:
                await task.give_up(stop)
            elif stop.fault == "untested" and untested is not None:
                untested.append((task, stop))
            else:
                self._leave(task, stop)

    def _leave(self, task: Task, stop: Exhausted) -> None:
        suspects = [task.name] if stop.fault == "request" else []
        self.left.add(Leftover(exhausted=1, example=f"{task.name}: {stop}", suspects=suspects))
        self.first_stop = self.first_stop or stop
