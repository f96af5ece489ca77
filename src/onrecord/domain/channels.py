"""Where an operator has a tenant's notifications sent, and the notifications."""

from typing import Literal

from onrecord.domain.record import Record

EventType = Literal["alert.raised", "alert.updated", "leaderboard.accepted"]


class Channel(Record):
    """Names a receiver. Its URL and its signing secret are no part of the record, and neither is the URL's host."""

    prefix = "chan"

    name: str
    service: str  # "webhook", or Apprise's name for it, such as "Slack"
    on: list[EventType]  # what it is told beside the alerts of the monitors that name it
    url_env: str | None = None  # without a variable, the value is in the workspace's `keys` folder
    secret_env: str | None = None
    removed_at: str | None = None

    @property
    def sealed(self) -> bool:
        return self.removed_at is not None

    @property
    def active_name(self) -> str | None:
        """Gives the name until the channel is removed. The column is unique, so a name has one channel at a time."""
        return None if self.sealed else self.name


class Notification(Record):
    """One message for one channel. Its content is the `message`, which holds ids and figures alone."""

    prefix = "msg"

    channel: str  # by name, so that what waits goes to a channel's new URL
    type: EventType
    record_id: str
    status: Literal["waiting", "delivered", "dropped"] = "waiting"  # dropped, if its channel was removed first
    delivered_at: str | None = None

    @property
    def sealed(self) -> bool:
        return self.status != "waiting"

    @property
    def waiting_for(self) -> str | None:
        return None if self.sealed else self.channel
