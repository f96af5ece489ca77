"""Keeps a channel's URL and signing secret out of the database: in the `keys` folder, or in the environment."""

import base64
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from onrecord.domain.channels import Channel
from onrecord.domain.errors import BadInput, StoreUnavailable

WEBHOOK = "webhook"
_SECRET_BYTES = range(24, 65)  # as Standard Webhooks specifies


@dataclass(frozen=True, repr=False)
class Address:
    url: str
    secret: str | None  # only a webhook has one


def new_secret() -> str:
    return "whsec_" + base64.b64encode(os.urandom(32)).decode()


def from_variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise BadInput(f"The variable {name} is not set. Set it for the server, every worker and cron.")
    return value


def secret_from_variable(name: str) -> str:
    secret = from_variable(name)
    with suppress(ValueError):
        if len(base64.b64decode(secret.removeprefix("whsec_"), validate=True)) in _SECRET_BYTES:
            return secret
    raise BadInput(f"The variable {name} holds no signing secret, which is whsec_ and 24 to 64 bytes in base64.")


def keep(home: Path, channel: Channel, address: Address) -> None:
    """Writes what no variable holds to a file that only the operator can read."""
    kept = {"url": None if channel.url_env else address.url, "secret": None if channel.secret_env else address.secret}
    if not any(kept.values()):
        return
    path = _file(home, channel)
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(0o600)
        with path.open("w") as file:
            json.dump(kept, file)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise StoreUnavailable(f"The channel's key cannot be written to {path.parent}: {error.strerror}.") from None


def forget(home: Path, channel: Channel) -> None:
    _file(home, channel).unlink(missing_ok=True)


def address_of(home: Path, channel: Channel) -> Address:
    """Reads a channel's address. Raises BadInput if this machine lacks it."""
    url = from_variable(channel.url_env) if channel.url_env else _kept(home, channel, "url")
    if channel.service != WEBHOOK:
        return Address(url, None)
    secret = secret_from_variable(channel.secret_env) if channel.secret_env else _kept(home, channel, "secret")
    return Address(url, secret)


def _kept(home: Path, channel: Channel, part: str) -> str:
    path = _file(home, channel)
    try:
        return str(json.loads(path.read_bytes())[part])
    except (OSError, ValueError, LookupError, TypeError):
        raise BadInput(
            f"A machine that delivers cannot read keys/{path.name} in its workspace. "
            "Copy that file from where the channel was added, or add the channel again."
        ) from None


def _file(home: Path, channel: Channel) -> Path:
    return home / "keys" / f"{channel.id}.key"
