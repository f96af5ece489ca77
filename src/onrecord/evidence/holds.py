"""A legal hold keeps a subject's records from erasure until it is released."""

from collections.abc import Iterator

from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, Forbidden, NotFound
from onrecord.domain.evidence import Hold
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.record import required_reason
from onrecord.domain.ways_out import WayOut
from onrecord.store.store import Store
from onrecord.store.tables import TABLES


def subject_named(subject: str | None) -> str:
    if not subject or not subject.strip():
        raise BadInput("No subject is given.", WayOut("give_subject"))
    return subject.strip()


def holds_in_force(store: Store, subject: str | None = None) -> Iterator[Hold]:
    about = [] if subject is None else [TABLES[Hold].c.id.in_(store.owners_by("subject", subject))]
    return store.find(Hold, *about, newest_first=True, sealed=False)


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
