"""The versions of what a workflow imports."""

import platform
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import metadata

_distributions = cache(metadata.packages_distributions)  # it reads every installed package's file list


@cache
def installed_version(name: str) -> str | None:
    try:
        return platform.python_version() if name == "python" else metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def changed_packages(recorded: Mapping[str, str]) -> Iterator[str]:
    for name, version in recorded.items():
        if (installed := installed_version(name)) != version:
            yield f"Package {name}: {version} then, {installed or 'not installed'} now."


def versions_of(imports: Iterable[str]) -> dict[str, str]:
    names = ["python"]
    for module in set(imports) - sys.stdlib_module_names - {"onrecord"}:
        names += [module] if installed_version(module) else _distributions().get(module, [])
    return {name: version for name in sorted(names) if (version := installed_version(name))}
