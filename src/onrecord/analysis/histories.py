"""Counts of what a monitor has seen, in blocks that grow with their age, so that a history stays small."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from onrecord.domain.frozen import Frozen

Observation = tuple[int, Mapping[str, float]]  # an increasing position, and values in [0, 1]; an absent key is 0

BLOCK = 20  # observations in a new block
ROUND = 32  # new blocks between two thinnings
RESOLUTION = 6  # a merged block is at most this many times shorter than what follows it
MOST_KEYS = 40
OTHER = "(other)"  # stands for every key after the first `MOST_KEYS`


class Block(Frozen):
    first: int
    last: int
    count: int
    totals: dict[str, float]
    squares: dict[str, float]
    # The blocks that were merged into this one, and the sum of total²/count over them, which shows bursts.
    parts: int = 1
    lumps: dict[str, float] | None = None

    @property
    def lumpiness(self) -> dict[str, float]:
        return self.lumps or {key: total * total / self.count for key, total in self.totals.items()}


class History(Frozen):
    """One family of signals that share their observations, such as the share of each decision."""

    blocks: tuple[Block, ...] = ()
    reference: int = 0  # no change is placed inside this many first observations
    unthinned: int = 0  # blocks begun since the last thinning
    marks: tuple[int, ...] = ()  # positions at which thinning leaves an edge

    @property
    def count(self) -> int:
        return sum(block.count for block in self.blocks)

    @property
    def keys(self) -> list[str]:
        return sorted({key for block in self.blocks for key in block.totals})


class Level(Frozen):
    count: int
    mean: float  # 0 if nothing was counted


def level(history: History, key: str) -> Level:
    """The mean of one key over the whole history."""
    total = 0.0
    for block in history.blocks:  # `sum` rounds differently from one Python to the next
        total += block.totals.get(key, 0.0)
    return Level(count=history.count, mean=total / max(history.count, 1))


def extended(history: History, observations: Iterable[Observation]) -> History:
    """Adds observations, and makes all that the history then holds its reference."""
    history = counted(history.model_copy(update={"reference": 0}), observations)
    return history.model_copy(update={"reference": history.count})


def counted(history: History, observations: Iterable[Observation]) -> History:
    """Adds observations without a test. A change may later be placed among them."""
    remaining = iter(observations)
    while longer := one_round_on(history, remaining):
        history = longer[0]
    return history


def split(history: History, position: int) -> tuple[History, History]:
    """The parts before and from the block edge nearest to a position. Each is a reference."""
    blocks = history.blocks
    cut = sum(block.first + block.last < 2 * position for block in blocks)
    earlier, later = (History(blocks=part) for part in (blocks[:cut], blocks[cut:]))
    return extended(_thinned(earlier), []), extended(_thinned(later), [])


def one_round_on(history: History, observations: Iterator[Observation]) -> tuple[History, int] | None:
    """Takes observations until the next thinning is due, and gives the index of the first block that gained any.

    Blocks are filled, summed and thinned in the same order however the observations are batched.
    """
    is_open = history.count > history.reference and history.blocks[-1].count < BLOCK
    taken = list(islice(observations, BLOCK - history.blocks[-1].count if is_open else BLOCK))
    if not taken:
        return None
    if not is_open and history.unthinned >= ROUND:
        history = _thinned(history)
    blocks, keys = list(history.blocks), set(history.keys)
    begun = blocks.pop() if is_open else None
    start, unthinned = len(blocks), history.unthinned + (not is_open)
    blocks.append(_filled(begun, taken, keys))
    while unthinned < ROUND and (taken := list(islice(observations, BLOCK))):
        blocks.append(_filled(None, taken, keys))
        unthinned += 1
    return history.model_copy(update={"blocks": tuple(blocks), "unthinned": unthinned}), start


def _filled(begun: Block | None, observations: Sequence[Observation], keys: set[str]) -> Block:
    """A block with these observations added. New keys go into `keys` while there is room."""
    totals, squares = (dict(begun.totals), dict(begun.squares)) if begun else ({}, {})
    for _, values in observations:
        if not keys.issuperset(values):
            values = _admitted(values, keys)
        for key, value in values.items():
            if 0 < value <= 1:
                totals[key] = totals.get(key, 0.0) + value
                squares[key] = squares.get(key, 0.0) + value * value
            elif value != 0:
                raise ValueError(f"{key} is {value}, but a watched value must lie between 0 and 1.")
    first, count = (begun.first, begun.count) if begun else (observations[0][0], 0)
    return Block(first=first, last=observations[-1][0], count=count + len(observations), totals=totals, squares=squares)


def _admitted(values: Mapping[str, float], keys: set[str]) -> dict[str, float]:
    admitted: dict[str, float] = {}
    for key, value in sorted(values.items()):
        if value != 0:
            name = key if key in keys or len(keys) < MOST_KEYS else OTHER
            keys.add(name)
            admitted[name] = max(value, admitted.get(name, value))
    return admitted


def _thinned(history: History) -> History:
    """Merges neighbours that are short for their age, but never across a mark or the end of the reference."""
    kept: list[Block] = []
    age, watched = 0, history.count - history.reference  # `age` counts the observations after `kept[-1]`
    for block in reversed(history.blocks):
        if kept:
            later = kept[-1]
            pinned = age + later.count == watched or any(block.last < mark <= later.first for mark in history.marks)
            if not pinned and (block.count + later.count) * RESOLUTION <= age:
                kept[-1] = _merged(block, later)
                continue
            age += later.count
        kept.append(block)
    return history.model_copy(update={"blocks": tuple(reversed(kept)), "unthinned": 0})


def _merged(earlier: Block, later: Block) -> Block:
    def added(one: dict[str, float], other: dict[str, float]) -> dict[str, float]:
        return one | {key: one.get(key, 0.0) + value for key, value in other.items()}

    return Block(
        first=earlier.first,
        last=later.last,
        count=earlier.count + later.count,
        totals=added(earlier.totals, later.totals),
        squares=added(earlier.squares, later.squares),
        parts=earlier.parts + later.parts,
        lumps=added(earlier.lumpiness, later.lumpiness),
    )
