"""Declares channels and their notifications."""

from onrecord.channels.views import channel_view, notification_view
from onrecord.domain.channels import Channel, Notification
from onrecord.store.kinds import Kind, Link

CHANNEL = Kind(Channel, "channel", "channels", channel_view, exported=False)
NOTIFICATION = Kind(
    Notification,
    "notification",
    "notifications",
    notification_view,
    links=[Link("record_id", "names")],
    content={"message": "impersonal"},
    exported=False,
)
