"""Keyed digests by which a tombstone recognises its subject, though the database cannot tell who that was.

The key is a file in the workspace's `keys` folder. Without it, no guess at a subject can be tested against a mark.
"""

import hashlib
import hmac
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from onrecord.domain.errors import StoreUnavailable


@dataclass(frozen=True)
class MarkingKey:
    """A secret in a file that is named after its digest, so that the folders of several machines can be merged."""

    secret: bytes

    @property
    def name(self) -> str:
        return f"erasure-{hashlib.sha256(self.secret).hexdigest()[:16]}.key"

    def mark(self, tenant: str, text: str) -> str:
        return hmac.digest(self.secret, f"{tenant}\n{text}".encode(errors="surrogatepass"), "sha256").hex()

    @classmethod
    def current(cls, home: Path) -> Self:
        """Gives the workspace's key, and makes one on first use."""
        folder = home / "keys"
        try:
            for path in sorted(folder.glob("erasure-*.key")):
                if (found := cls(path.read_bytes())).name == path.name:
                    return found
            folder.mkdir(mode=0o700, exist_ok=True)
            made = cls(os.urandom(32).hex().encode())
            (path := folder / made.name).touch(0o600)
            with path.open("wb") as file:
                file.write(made.secret)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise StoreUnavailable(f"The erasure key in {folder} cannot be used: {error.strerror}.") from None
        return made

    @classmethod
    def named(cls, home: Path, name: str) -> Self:
        """Gives the key that made a mark. An empty file stands for one that is lost, and recognises nobody."""
        try:
            found = cls((home / "keys" / Path(name).name).read_bytes())
        except OSError:
            found = None
        if found is None or (found.secret and found.name != name):
            raise MissingKey(
                f"It began before an erasure, and cannot be checked against that without keys/{name}. The operator "
                "copies that file from the workspace's folder on the machine that erased."
            )
        return found


class MissingKey(StoreUnavailable):
    """An erasure was made with a key that this machine lacks."""
