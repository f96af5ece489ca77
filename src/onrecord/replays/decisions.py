"""How often a study's sources and replays gave each decision. It describes the change, and the tests judge it."""

from collections import Counter, defaultdict
from itertools import islice
from typing import Any

from typing_extensions import TypedDict

from onrecord.domain.replays import Replay
from onrecord.domain.thinking import as_compared
from onrecord.domain.values import as_text
from onrecord.domain.views import View
from onrecord.store.store import Store

_MOST, _EXAMPLES_TRIED = 12, 20


class DecisionShare(TypedDict):
    decision: Any  # None if it was erased or is withheld
    then: float
    now: float


def decision_shares(store: Store, study_id: str, observations: list[View]) -> list[DecisionShare]:
    """Gives the decisions whose share moved most, from the one that rose most to the one that fell most."""
    then, now = Counter[int](), Counter[int]()
    given_by: dict[int, list[tuple[str, int]]] = defaultdict(list)
    for one in observations:
        for place, number in enumerate(one["decisions"] or []):
            (now if place else then)[number] += 1
            given_by[number].append((one["execution_id"], place))
    shares = {number: (then[number] / then.total(), now[number] / now.total()) for number in given_by}
    rise = {number: new - old for number, (old, new) in shares.items()}
    moved_most = sorted(rise, key=lambda number: (-abs(rise[number]), number))[:_MOST]
    return [
        {"decision": _named(store, study_id, given_by[number]), "then": shares[number][0], "now": shares[number][1]}
        for number in sorted(moved_most, key=lambda number: -rise[number])
    ]


def _named(store: Store, study_id: str, given_by: list[tuple[str, int]]) -> Any:
    """Reads a decision from an execution that gave it, since a study keeps only its number."""
    for source_id, place in islice(given_by, _EXAMPLES_TRIED):
        replays = store.find(Replay, study_id=study_id, source_execution_id=source_id) if place else ()
        key = next((one.produced_execution_id for one in replays if one.repeat == place - 1), source_id)
        if summary := store.value(key or "", "summary"):
            return "no decision" if summary["decision"] is None else as_compared(summary["decision"])
    return None


def shift_in_words(shares: list[DecisionShare]) -> str | None:
    """Names the decision that rose most and the one that fell most."""
    if not shares or shares[0]["now"] <= shares[0]["then"]:
        return None

    def moved(share: DecisionShare, verb: str) -> str:
        name = "a decision that cannot be read" if share["decision"] is None else f"“{as_text(share['decision'])[:80]}”"
        return f"{name} {verb} from {percent(share['then'])} to {percent(share['now'])}"

    fell = f", and {moved(shares[-1], 'fell')}" if shares[-1]["now"] < shares[-1]["then"] else ""
    return f"From the originals to the replays, {moved(shares[0], 'rose')}{fell}."


def percent(share: float) -> str:
    return f"{100 * share:.1f}".removesuffix(".0") + "%"
