"""What a provider does. Other packages offer theirs through the entry-point group `onrecord.providers`."""

from collections.abc import Mapping
from typing import Any, Protocol

from onrecord.domain.calls import Message, Model, Reply
from onrecord.providers.transport import Transport
from onrecord.providers.wire import Api


class Provider(Protocol):
    api: Api  # in which `Reply.response` is written
    concurrency_limit: int | None

    def url(self, model: Model) -> str | None:
        """Where requests go, if they leave the process."""

    def freeze(self, model: Model) -> Model:
        """The model with all that could move pinned. Raises BadInput for settings that cannot work."""

    def build_request(self, model: Model, messages: list[Message], params: Mapping[str, Any]) -> dict[str, Any]:
        """The exact body, with nothing undeclared. No I/O."""

    def check_ready(self, model: Model) -> None:
        """Raises BadInput if this machine lacks something that a call needs."""

    async def send(self, model: Model, body: bytes, timeout_s: float, transport: Transport) -> Reply:
        """One try. Whatever the endpoint does is a Reply, not an exception."""
