"""Channels and notifications as JSON."""

from typing import Any, Literal

from typing_extensions import TypedDict

from onrecord.channels.outages import outage_of
from onrecord.channels.standing import channels_of, waiting_for
from onrecord.domain.channels import Channel, EventType, Notification
from onrecord.domain.views import RecordView, copied
from onrecord.store.store import Store


class Trouble(TypedDict):
    """Each is null unless the channel's last try failed."""

    failing_since: str | None
    error: str | None
    next_try_at: str | None


class ChannelFields(RecordView):
    name: str
    service: str
    on: list[EventType]
    url_env: str | None
    secret_env: str | None
    removed_at: str | None


class ChannelView(ChannelFields, Trouble):
    status: Literal["active", "failing", "removed"]
    waiting: int


class NewChannelView(ChannelView):
    secret: str | None


class NotificationFields(RecordView):
    channel: str
    type: EventType
    record_id: str
    status: Literal["waiting", "delivered", "dropped"]
    delivered_at: str | None


class NotificationView(NotificationFields, Trouble):
    message: dict[str, Any]


def channel_view(store: Store, channel: Channel) -> ChannelView:
    trouble = _trouble(store, None if channel.removed_at else channel)
    return {
        **copied(channel, ChannelFields),
        **trouble,
        "status": "removed" if channel.removed_at else "failing" if trouble["error"] else "active",
        "waiting": 0 if channel.removed_at else len(waiting_for(store, channel.name)),
    }


def notification_view(store: Store, notification: Notification) -> NotificationView:
    channel = None if notification.sealed else channels_of(store).get(notification.channel)
    return {
        **copied(notification, NotificationFields),
        **_trouble(store, channel),
        "message": store.value(notification.id, "message"),
    }


def _trouble(store: Store, channel: Channel | None) -> Trouble:
    if channel and (outage := outage_of(store, channel)):
        return {"failing_since": outage.since, "error": outage.error, "next_try_at": outage.next_try_at}
    return {"failing_since": None, "error": None, "next_try_at": None}
