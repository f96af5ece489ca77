"""Makes a message, and makes one try at sending it to a channel."""

from pathlib import Path
from typing import Any

from onrecord.channels import services, webhooks
from onrecord.channels.addresses import address_of
from onrecord.channels.outages import Failure
from onrecord.domain.channels import Channel
from onrecord.domain.errors import BadInput
from onrecord.domain.ids import timestamp
from onrecord.domain.values import encode


def message(tenant: str, event_type: str, record_id: str, summary: str, data: dict[str, Any]) -> dict[str, Any]:
    """Gives a webhook's body, in the form that Standard Webhooks recommends."""
    return {
        "type": event_type,
        "timestamp": timestamp(),
        "tenant": tenant,
        "record_id": record_id,
        "summary": summary,
        "data": data,
    }


def send(home: Path, channel: Channel, message_id: str, body: dict[str, Any]) -> Failure | None:
    try:
        address = address_of(home, channel)
        if address.secret:
            return webhooks.post(address.url, address.secret, message_id, encode(body).decode())
        title = f"onrecord: {body['type'].replace('.', ' ')}"
        return services.send(address.url, title, f"{body['summary']}\n\n{body['record_id']} (tenant {body['tenant']})")
    except BadInput as lacking:
        return Failure(lacking.problem, of_this_machine=True)
