"""Immutable versions of prompts, models, datasets, policies, evaluators, code, installed packages and artifacts."""

import re
from typing import Any, Literal

from onrecord.domain.errors import BadInput
from onrecord.domain.frozen import Frozen
from onrecord.domain.record import Record, check_name

AssetKind = Literal["prompt", "model", "dataset", "policy", "evaluator", "monitor", "code", "packages", "artifact"]
SOURCE_COLUMN = "recorded_execution"  # of a collected dataset: the execution that each row was taken from


class Pin(Frozen):
    """Names one asset version for good."""

    id: str
    kind: AssetKind
    name: str
    version: int
    digest: str

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"


class Asset(Record):
    """One immutable version. A dataset's rows are content, one piece each, and all else stands in `spec`."""

    prefix = "asset"

    kind: AssetKind
    name: str
    version: int
    digest: str | None  # None for a dataset or artifact: a plain digest would give up what was erased
    spec: dict[str, Any]
    received: bool = False  # it came with an application's recording, so it cannot be named and is not trusted

    @property
    def pin(self) -> Pin:
        digest = self.digest or f"sha256:{self.content_digest}"
        return Pin(id=self.id, kind=self.kind, name=self.name, version=self.version, digest=digest)


class Registration(Record):
    """Makes a version the one that applications get. A person does this, with any `reason` as content."""

    prefix = "reg"

    kind: AssetKind
    name: str
    asset_id: str


def split_reference(reference: str) -> tuple[str, int | None]:
    """Splits `name@3` into its name and version. Anything else is a name alone."""
    match = re.fullmatch(r"(.+)@([0-9]{1,9})", reference)
    return (match[1], int(match[2])) if match else (reference, None)


def check_asset_name(name: str, kind: AssetKind) -> str:
    if split_reference(name)[1] is not None:
        raise BadInput(f"{name!r} reads as a version of another {kind}. Leave the @number out of the name.")
    return check_name(name, f"a {kind}")
