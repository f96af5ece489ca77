"""DSSE envelopes. The keys to trust always come from the caller, never from what is being checked."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, ValidationError
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import FormatError, VerificationError
from securesystemslib.signer import CryptoSigner, SSlibKey  # type: ignore[attr-defined]  # it has no __all__
from sqlalchemy import select

from onrecord.domain.errors import BadInput, StoreUnavailable
from onrecord.domain.evidence import Checkpoint, Export, TreeHead, VerificationFailed
from onrecord.domain.ways_out import WayOut
from onrecord.store.keys import Keys, key_id
from onrecord.store.store import Store
from onrecord.store.tables import TABLES

CHECKPOINT = "application/vnd.onrecord.checkpoint+json"
STATEMENT = "application/vnd.in-toto+json"
M = TypeVar("M", bound=BaseModel)


def _named(key: Ed25519PublicKey) -> SSlibKey:
    return SSlibKey.from_crypto(key, key_id(key))


def signing_key(store: Store) -> Ed25519PrivateKey:
    """Gives the workspace's private key. It makes the first one, and never replaces one that is lost."""
    keys = Keys(store.database.home)
    if keys.is_missing() and (keys.retired() or _has_signed(store)):
        raise StoreUnavailable(
            f"This workspace has signed before, and its private key is no longer in {keys.folder}. "
            "Restore that folder from a backup, or copy it from a server that shares the database.",
            WayOut("replace_key"),
        )
    return keys.signing()


def _has_signed(store: Store) -> bool:
    """Says whether any tenant has a checkpoint or a bundle, since one key signs for them all."""
    return any(store.rows(select(TABLES[kind].c.id).limit(1)) for kind in (Checkpoint, Export))


def sign(payload: BaseModel, payload_type: str, key: Ed25519PrivateKey) -> bytes:
    envelope = Envelope(payload.model_dump_json(by_alias=True).encode(), payload_type, {})
    envelope.sign(CryptoSigner(key, _named(key.public_key())))
    return json.dumps(envelope.to_dict()).encode() + b"\n"


def opened(signed: bytes, payload_type: str, model: type[M], keys: Sequence[Ed25519PublicKey]) -> tuple[M, str]:
    """Checks an envelope's signature, and gives its payload and the id of the key that signed it."""
    what = "checkpoint" if payload_type == CHECKPOINT else "bundle's statement"
    try:
        envelope = Envelope.from_dict(json.loads(signed))
        [signer] = envelope.signatures
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, FormatError):
        raise VerificationFailed(f"The {what} is no DSSE envelope with one signature.") from None
    if signer not in map(key_id, keys):
        raise VerificationFailed(
            f"The {what} names a key ({str(signer)[:16]}) that is not the trusted one.", way_out=WayOut("earlier_keys")
        )
    if envelope.payload_type != payload_type:
        raise VerificationFailed(f"The {what} has another payload type than {payload_type}.")
    try:
        envelope.verify([_named(key) for key in keys], 1)
        return model.model_validate_json(envelope.payload), signer
    except VerificationError:
        raise VerificationFailed(f"The signature does not fit the {what}, so one of the two was changed.") from None
    except ValidationError:
        raise VerificationFailed(f"The {what} is signed, but in a format that this onrecord does not know.") from None


def opened_checkpoint(signed: bytes, keys: Sequence[Ed25519PublicKey], tenant: str) -> TreeHead:
    head, _ = opened(signed, CHECKPOINT, TreeHead, keys)
    if head.tenant != tenant:
        raise VerificationFailed(f"The checkpoint is of tenant {head.tenant!r}, not of {tenant!r}.")
    return head


def check_is_checkpoint(given: bytes) -> None:
    """Refuses a file that is something else, since choosing the wrong file says nothing about the evidence."""
    with suppress(ValueError, RecursionError):
        envelope = json.loads(given)
        if isinstance(envelope, dict) and "payload" in envelope and envelope.get("payloadType") != STATEMENT:
            return
    known = ": it is a key" if b"KEY-----" in given[:200] else ": it is a zip file" if given[:2] == b"PK" else ""
    raise BadInput(f"That is no checkpoint{known}. Nothing was checked.", WayOut("get_checkpoint"))
