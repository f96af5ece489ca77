"""A legal hold keeps a subject's records, and all that mentions the subject, from erasure until it is released."""

from collections.abc import Iterator

from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, Forbidden, NotFound
from onrecord.domain.evidence import Hold, Places, overlap
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.record import required_reason
from onrecord.domain.ways_out import WayOut
from onrecord.evidence.mentions import Search, places_of, traces_of
from onrecord.evidence.reach import Reach
from onrecord.evidence.relations import pieces_left
from onrecord.intake.staged_spans import executions_of
from onrecord.store.pinned import snapshot
from onrecord.store.store import Store, type_of
from onrecord.store.tables import TABLES


def subject_named(subject: str | None) -> str:
    if not subject or not subject.strip():
        raise BadInput("No subject is given.", WayOut("give_subject"))
    return subject.strip()


def holds_in_force(store: Store, subject: str | None = None) -> Iterator[Hold]:
    about = [] if subject is None else [TABLES[Hold].c.id.in_(store.owners_by("subject", subject))]
    return store.find(Hold, *about, newest_first=True, sealed=False)


def held_subjects(store: Store) -> dict[str, str]:
    """Gives the subject of each hold in force, by the hold's id."""
    found = store.contents((hold.id for hold in holds_in_force(store)), ["subject"])
    return {key: pieces[0].value for key, pieces in found.items()}


class Cover:
    """What some holds keep: all that erasing their subjects with their mentions would take, and the files read."""

    def __init__(self, store: Store, held: dict[str, str], search: Search) -> None:
        self._store, self._held, self._search = store, held, search
        reach, mentions = Reach(store), search.of(held.values())
        reach.add_subjects(held.values())
        reach.add_mentions(places_of(mentions))
        self.places = reach.evidence() | pieces_left(store, reach.shared_artifacts)
        self.places |= {key: set() for key in reach.studies() - self.places.keys()}  # retention leaves their reasons
        self._traces = traces_of(mentions)

    def blocking(self, places: Places, traces: set[str]) -> list[Hold]:
        """Finds which of the holds keep any of these places or staged traces, by halving them."""
        amended = executions_of(self._store, traces).values()
        if not (overlap(self.places, places) or self._traces & traces or self.places.keys() & amended):
            return []
        held = list(self._held.items())
        halves = (held[: len(held) // 2], held[len(held) // 2 :]) if held[1:] else ()
        covers = (Cover(self._store, dict(half), self._search) for half in halves)
        found = [hold for cover in covers for hold in cover.blocking(places, traces)]
        return found or [self._store.get(Hold, key) for key in self._held]


def is_known(store: Store, subject: str) -> bool:
    """Says whether anything but a hold is about the subject or mentions it."""
    owners = store.owners_by("subject", subject)
    if store.rows(owners.where(~owners.selected_columns.owner.startswith(Hold.prefix)).limit(1)):
        return True
    with snapshot(store) as now:
        (search := Search()).catch_up(now, [subject])
    return any(type_of(one.owner) is not Hold for one in search.of([subject]))


def place_hold(store: Store, subject: str, reason: str) -> Hold:
    """Places one hold for each reason, so that the end of one matter does not free the records for the others."""
    reason = required_reason(reason, "A hold")
    if same := [one for one in holds_in_force(store, subject) if store.value(one.id, "reason") == reason]:
        return same[0]
    pieces = [Content.of("subject", subject, [("subject", subject)]), Content.of("reason", reason)]
    return store.save("hold.placed", store.new(Hold), pieces)


def hold_on(store: Store, subject: str, hold_id: str | None) -> Hold:
    holds = list(holds_in_force(store, subject))
    if hold_id:
        named = store.get(Hold, hold_id)
        holds = [one for one in holds if one.id == named.id]
    if not holds:
        raise NotFound("No such hold is in force on that subject.", WayOut("list_holds"))
    if len(holds) > 1:
        names = ", ".join(short_id(one.id) for one in holds)
        raise BadInput(f"That subject has several holds: {names}.", WayOut("give_hold"))
    return holds[0]


def release_hold(store: Store, hold: Hold, reason: str) -> Hold:
    reason = required_reason(reason, "A release")
    if hold.sealed:
        raise Forbidden(f"{short_id(hold.id)} is already released.")
    released = hold.model_copy(update={"released_at": timestamp(), "released_by": store.actor})
    return store.save("hold.released", released, [Content.of("release_reason", reason)])
