"""The packages that were installed where a workflow ran."""

from typing import Annotated, Any, Literal

from pydantic import Field

from onrecord.domain.frozen import Frozen

INVENTORY = "installed"  # the name of its asset
MOST_PACKAGES = 5000
NAME_PATTERN = r"[a-z0-9](?:[a-z0-9-]{0,198}[a-z0-9])?"  # as PEP 503 normalises it

Version = Annotated[str, Field(max_length=100)]


class Installed(Frozen):
    """One package. Where it came from is a word and never an address, which may hold a credential."""

    version: Version
    origin: Literal["index", "editable", "direct"] = "index"  # direct: from a file, folder, URL or repository
    files: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")] | None = None  # a digest of its code files' own hashes
    pure: bool = True  # it has the same files on every platform


class Inventory(Frozen):
    """The `spec` of an asset of the kind `packages`."""

    python: Version
    packages: dict[Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")], Installed] = Field(max_length=MOST_PACKAGES)

    def spec(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)
