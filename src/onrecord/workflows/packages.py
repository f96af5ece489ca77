"""Reads which packages are installed, and says how they differ from those that were recorded."""

import hashlib
import json
import platform
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from itertools import islice
from typing import Any, Literal, Self

from onrecord.analysis.wording import counted
from onrecord.domain.assets import Asset
from onrecord.domain.executions import Setup
from onrecord.domain.packages import MOST_PACKAGES, NAME_PATTERN, Installed, Inventory
from onrecord.domain.values import printable
from onrecord.store.store import Store

# A RECORD line for a file of code. Scripts are left out, since the installer writes its own path into them.
_CODE_FILE = re.compile(r"^(?!\.\.|bin/|Scripts/)([^,\n]+\.(?:py|pth|so|pyd)),([^,\n]+),", re.MULTILINE)
_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Found:
    title: str  # its name as its makers spell it
    installed: Installed
    modules: frozenset[str]  # the top-level names that it provides
    distribution: metadata.Distribution


@dataclass(frozen=True, eq=False)
class Runtime:
    """The Python and the packages that frozen code runs on: this process's own, or rebuilt ones."""

    executable: str
    python: str
    packages: dict[str, Found]
    own_folder: str = ""  # if it is rebuilt: a folder that holds onrecord alone
    folders: list[str] = field(default_factory=list)  # and those that hold the packages
    lacking: dict[str, str] = field(default_factory=dict)  # why each package, or "python", is not as recorded
    caveats: list[str] = field(default_factory=list)
    summary: str | None = None


@dataclass(frozen=True)
class Recorded:
    """What a set-up says of its packages. Release 0.1.0 kept no inventory."""

    direct: Mapping[str, str]  # the versions of Python and of what the code imports itself
    inventory: Inventory | None
    at: str

    @classmethod
    def of(cls, store: Store, setup: Setup) -> Self:
        pin = setup.configuration.installed
        return cls(
            setup.configuration.packages, Inventory(**store.get(Asset, pin.id).spec) if pin else None, setup.created_at
        )

    @property
    def python(self) -> str:
        return self.direct.get("python") or (self.inventory.python if self.inventory else "")

    @property
    def packages(self) -> dict[str, Installed]:
        known = dict(self.inventory.packages) if self.inventory else {}
        for title, version in self.direct.items():
            if (name := normalised(title)) != "python" and (name not in known or known[name].version != version):
                known[name] = Installed(version=version[:100])
        return known


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def packages_in(folders: Iterable[str]) -> dict[str, Found]:
    """Finds each package but onrecord. Of two with one name, the first counts, as it does for an import."""
    found: dict[str, Found] = {}
    for distribution in metadata.distributions(path=list(folders)):
        with suppress(OSError, ValueError, TypeError, AttributeError):  # what a broken installation left behind
            if (one := _read(distribution)) and (name := normalised(one.title)) != "onrecord":
                found.setdefault(name, one)
    return dict(islice(sorted(found.items()), MOST_PACKAGES))


def _read(distribution: metadata.Distribution) -> Found | None:
    """Reads the files as text, which is many times faster than `Distribution.metadata` and `files`."""
    head = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or distribution.read_text("") or ""
    title, version = (re.search(rf"^{key}: *(\S+)", head, re.MULTILINE) for key in ("Name", "Version"))
    if not (title and version and re.fullmatch(NAME_PATTERN, normalised(title[1]))):
        return None
    origin, code = _origin_of(distribution), sorted(_CODE_FILE.findall(distribution.read_text("RECORD") or ""))
    # conda builds a package anew, so its files say nothing about the index's.
    is_comparable = code and origin != "editable" and "conda" not in (distribution.read_text("INSTALLER") or "")
    installed = Installed(
        version=printable(version[1])[:100],
        origin=origin,
        files=hashlib.sha256("\n".join(map(",".join, code)).encode()).hexdigest()[:32] if is_comparable else None,
        pure="-none-any" in (distribution.read_text("WHEEL") or ""),
    )
    tops = {path.partition("/")[0] for path, _ in code}
    modules = {top.partition(".")[0] for top in tops if not top.endswith(".pth")}
    modules = modules or set((distribution.read_text("top_level.txt") or "").split())
    return Found(title[1], installed, frozenset(modules), distribution)


def _origin_of(distribution: metadata.Distribution) -> Literal["index", "editable", "direct"]:
    if said := distribution.read_text("direct_url.json"):  # PEP 610
        if json.loads(said).get("dir_info", {}).get("editable"):
            return "editable"
        return "index" if "conda" in (distribution.read_text("INSTALLER") or "") else "direct"
    is_source_tree = not distribution.read_text("METADATA") and "-packages" not in str(distribution.locate_file(""))
    return "editable" if is_source_tree else "index"


@cache
def this_runtime() -> Runtime:
    """Reads this process's packages, once. Those that setuptools puts on the path for itself are left out."""
    packages = packages_in(entry for entry in sys.path if isinstance(entry, str) and not entry.endswith("_vendor"))
    return Runtime(sys.executable, platform.python_version(), packages)


def inventory() -> dict[str, Any]:
    here = this_runtime()
    return Inventory(python=here.python, packages={name: one.installed for name, one in here.packages.items()}).spec()


def versions_of(imports: Iterable[str]) -> dict[str, str]:
    """Gives the versions of Python and of the packages that provide these top-level modules."""
    here = this_runtime()
    versions = {"python": here.python}
    for module in set(imports) - sys.stdlib_module_names:
        if named := here.packages.get(normalised(module)):
            versions[module] = named.installed.version
        else:
            versions |= {one.title: one.installed.version for one in here.packages.values() if module in one.modules}
    return dict(sorted(versions.items()))


def other_versions(spec: dict[str, Any], direct: Iterable[str]) -> dict[str, str]:
    """Gives the versions in an inventory, without those of the direct imports."""
    named = set(map(normalised, direct))
    return {name: one["version"] for name, one in spec["packages"].items() if name not in named}


@dataclass(frozen=True)
class PackageChanges:
    used: list[str]  # of what the code imports or loaded, so that each may explain a difference
    others: list[str]


def package_changes(then: Recorded, now: Runtime, modules: Collection[str] | None) -> PackageChanges:
    """Compares the packages. `modules` are those that the code loaded, or None if it did not get that far.

    A package that is installed and was not loaded cannot have changed anything, so it is not mentioned.
    """
    recorded, direct = then.packages, map(normalised, then.direct)
    loaded = [name for name, one in now.packages.items() if not one.modules.isdisjoint(modules or ())]
    editable = [name for name in now.lacking if name in recorded and recorded[name].origin == "editable"]
    used = dict.fromkeys([*direct, *(loaded if then.inventory else []), *sorted(now.lacking.keys() - editable)])

    def change(name: str) -> str | None:
        if name == "python":
            differs = then.python != now.python and f"{then.python} then, {now.python} now"
        else:
            differs = _difference(recorded.get(name), now.packages.get(name)) or False
        reason = f", since {now.lacking[name]}" if name in now.lacking else ""
        title = now.packages[name].title if name in now.packages else name
        return printable(f"Package {title}: {differs}{reason}.") if differs else None

    others = [line for name in editable if name not in used and (line := change(name))]
    unseen = [
        name
        for name, one in recorded.items()
        if name not in used and one.origin != "editable" and (modules is None or name not in now.packages)
        if change(name)
    ]
    if unseen:
        state = "Changed or gone" if modules is None else "Installed then and not now"
        others.append(f"{state}: {counted(len(unseen), 'other package')} ({first_of(unseen)}).")
    return PackageChanges([*filter(None, map(change, used)), *now.caveats], others)


def first_of(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)


def _difference(then: Installed | None, found: Found | None) -> str | None:
    now = found.installed if found else None
    if then is None or now is None or then.version != now.version:
        old, new = (one.version if one else "not installed" for one in (then, now))
        return f"{old} then, {new} now" if old != new else None
    if then.files and now.files and then.files != now.files:
        return f"{then.version} then and now, but {'with other code' if then.pure else 'in another build'}"
    return None
