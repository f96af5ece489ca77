"""The workspace's Ed25519 key. It lives in the folder, so that whoever can write the database cannot sign."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from onrecord.domain.errors import BadInput, StoreUnavailable
from onrecord.domain.ways_out import WayOut
from onrecord.store.file_locks import file_lock

_PUBLIC_PEM = re.compile(rb"-----BEGIN PUBLIC KEY-----[^-]*-----END PUBLIC KEY-----")


def key_id(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()


def public_pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def public_keys_in(pem: bytes) -> list[Ed25519PublicKey]:
    try:
        found = [serialization.load_pem_public_key(block) for block in _PUBLIC_PEM.findall(pem)]
    except (ValueError, UnsupportedAlgorithm):
        found = []
    keys = [key for key in found if isinstance(key, Ed25519PublicKey)]
    if not keys:
        raise BadInput("That is no Ed25519 public key in PEM form.", WayOut("get_key"))
    return keys


class Keys:
    def __init__(self, home: Path) -> None:
        self.folder = home / "keys"
        self._private, self._retired = self.folder / "signing.pem", self.folder / "retired.pem"

    def signing(self) -> Ed25519PrivateKey:
        """Gives the private key, and makes it on first use."""
        if key := self._current():
            return key
        with self._locked():
            return self._current() or self._generate()

    def is_missing(self) -> bool:
        return self._current() is None

    def retired(self) -> list[Ed25519PublicKey]:
        """Lists the public keys that no longer sign, oldest first."""
        return public_keys_in(self._retired.read_bytes()) if self._retired.exists() else []

    def public(self) -> list[Ed25519PublicKey]:
        """Lists every key that has signed here, and makes none."""
        current = self._current()
        return [*([current.public_key()] if current else []), *self.retired()]

    def rotate(self) -> None:
        """Replaces the private key. The old public key stays, so that what it signed still verifies."""
        with self._locked():
            if current := self._current():
                kept = [*self.retired(), current.public_key()]
                self._replace(self._retired, "".join(map(public_pem, kept)).encode())
            self._generate()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with file_lock(self.folder / "lock"):
                yield
        except OSError as error:
            raise StoreUnavailable(f"The signing key in {self.folder} cannot be used: {error.strerror}") from None

    def _current(self) -> Ed25519PrivateKey | None:
        try:
            key = serialization.load_pem_private_key(self._private.read_bytes(), None)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise StoreUnavailable(
                f"{self._private} cannot be read as an Ed25519 private key. "
                "Restore it from a backup, or move it away and rotate the key."
            )
        return key

    def _generate(self) -> Ed25519PrivateKey:
        key = Ed25519PrivateKey.generate()
        self._replace(self._private, key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        return key

    def _replace(self, path: Path, data: bytes) -> None:
        draft = path.with_suffix(".new")
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
