"""The outlines of channels and notifications."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from onrecord.domain.ids import short_id
from onrecord.present.outline import Facts, Outline, Section, Table, Verbatim, View, message, when, wrapping

if TYPE_CHECKING:
    from onrecord.channels.views import ChannelView, NewChannelView, NotificationView


def state_of(view: ChannelView) -> str:
    if view["status"] == "failing":
        return f"failing since {when(view['failing_since'])}: {view['error']}"
    return view["status"]


def delivery_of(view: NotificationView) -> str:
    """Says in one line what has become of a notification."""
    if view["status"] == "waiting":
        return f"waiting since {when(view['created_at'])}" + (f": {view['error']}" if view["error"] else "")
    return f"delivered {when(view['delivered_at'])}" if view["delivered_at"] else "dropped: the channel was removed"


def channel(view: NewChannelView) -> Outline:
    facts = [
        ("Service", view["service"]),
        ("State", state_of(view)),
        ("Gets", _gets(view)),
        ("Waiting", view["waiting"] or None),
        ("Next try (UTC)", when(view["next_try_at"])),
        ("URL from", view["url_env"]),
        ("Secret from", view["secret_env"]),
    ]
    secret = Verbatim(f"  {view['secret']}") if view.get("secret") else None
    parts = [Section("", [Facts(facts)]), Section("Give the receiver this signing secret. It is shown once.", [secret])]
    commands = [None if view["removed_at"] else ["channel", "test", view["name"]], ["channel", "list"]]
    return Outline(view["name"], parts, commands, record=view)


def channels(found: Sequence[ChannelView]) -> Outline:
    if not found:
        return message("This tenant has no channels.", next=[["channel", "add", "NAME", "--url", "URL"]])
    rows = [[one["name"], one["service"], _gets(one), f"{one['waiting']:,}", state_of(one)] for one in found]
    table = Table([*map(wrapping, ["Name", "Service", "Gets"]), "Waiting", wrapping("State")], rows)
    return message(table, next=[["channel", "test", found[0]["name"]]])


def tested(view: View) -> Outline:
    if view["delivered"]:
        return message(f"{view['channel']} took the test message.")
    return message(f"{view['channel']} did not take the test message. {view['error']}")


def notification(view: NotificationView) -> Outline:
    facts = [
        ("Channel", view["channel"]),
        ("State", delivery_of(view)),
        ("Next try (UTC)", when(view["next_try_at"])),
        ("Says", view["message"]["summary"]),
    ]
    commands = [["show", short_id(view["record_id"])]]
    return Outline("Notification", [Section("", [Facts(facts)])], commands, record=view, tags=[view["type"]])


def _gets(view: ChannelView) -> str:
    return ", ".join(["alerts", *view["on"]])
