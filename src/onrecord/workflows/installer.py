"""Calls uv. A recorded name or version may have arrived over HTTP, so only a checked `name==version` reaches it."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from onrecord.domain.errors import BadInput
from onrecord.domain.packages import NAME_PATTERN
from onrecord.domain.secrets import redact, secret_values
from onrecord.domain.values import printable
from onrecord.extras import missing_extra
from onrecord.providers.calling import Blocked

Pins = Mapping[str, str]  # each package's version

# PEP 440's normal form. Its local part has no letter after a dot, so that nothing ends as an archive's name does.
_VERSION = r"([0-9]+!)?[0-9]+(\.[0-9]+)*((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?(\+[a-z0-9]+(\.[0-9]+)*)?"
_PIN = re.compile(f"{NAME_PATTERN}=={_VERSION}")
_PYTHON = re.compile(r"3\.(1[1-9]|[2-9][0-9])(\.[0-9]{1,3})?")
_UNSOLVABLE = "No solution found"


class CannotRebuild(Blocked):
    """Nothing can be said about the packages for now, as when the index does not answer."""

    def __init__(self, reason: str) -> None:
        reason = " ".join(redact(reason, secret_values(os.environ)).split())
        super().__init__(f"The recorded packages could not be installed. {printable(reason[:1000])}")


def uv_program() -> str:
    """Raises BadInput if the extra is missing."""
    try:
        from uv import find_uv_bin
    except ImportError:
        raise missing_extra("rebuild", "Rebuilding an environment") from None
    return find_uv_bin()


def can_ask_for(name: str, version: str) -> bool:
    """Says whether this is a plain pin. A package called onrecord on an index would be someone else's."""
    return _PIN.fullmatch(f"{name}=={version}") is not None and name != "onrecord"


def _requirements(pins: Pins) -> str:
    assert all(can_ask_for(*pin) for pin in pins.items())
    return "".join(f"{name}=={version}\n" for name, version in pins.items())


def _uv(folder: Path, *words: str, given: str = "") -> subprocess.CompletedProcess[str]:
    """Runs uv in a folder of our own, where no project's settings can change a version."""
    try:
        command = [uv_program(), "--color=never", "--no-python-downloads", *words]
    except BadInput as error:
        raise CannotRebuild(str(error)) from None
    return subprocess.run(command, input=given, cwd=folder, capture_output=True, encoding="utf-8", errors="replace")


def find_python(folder: Path, version: str) -> tuple[str, str] | None:
    """Gives the path and whole version of such a Python on this machine, if onrecord runs on it."""
    if _PYTHON.fullmatch(version):
        path, whole = (
            _uv(folder, "python", "find", "--system", "--no-project", *more, f"cpython@{version}").stdout.strip()
            for more in ([], ["--show-version"])
        )
        return (path, whole) if path and whole else None
    return None


@dataclass(frozen=True)
class Installer:
    """Takes wheels only, since building a package would run its code outside the sandbox."""

    folder: Path
    python: str

    def _pip(self, verb: str, *words: str, given: str) -> str | None:
        """Gives what uv printed, or None if the index cannot satisfy it."""
        ran = _uv(
            self.folder, "pip", verb, "--quiet", f"--python={self.python}", "--only-binary=:all:", *words, given=given
        )
        if ran.returncode and _UNSOLVABLE not in ran.stderr:
            raise CannotRebuild(ran.stderr or f"uv ended with {ran.returncode}.")
        return None if ran.returncode else ran.stdout

    def available(self, pins: Pins) -> dict[str, str]:
        """Gives the pins that the index has. uv names only the first that it lacks, so this asks by halves."""
        if not pins or self._pip("compile", "--no-deps", "-", given=_requirements(pins)) is not None:
            return dict(pins)
        items, half = list(pins.items()), len(pins) // 2
        return self.available(dict(items[:half])) | self.available(dict(items[half:])) if half else {}

    def with_dependencies(self, pins: Pins, before: str) -> dict[str, str] | None:
        """Gives the pins and all that they need, in the newest versions that were published before that time."""
        words = [f"--exclude-newer={before}", "--no-header", "--no-annotate", "-"]
        if (said := self._pip("compile", *words, given=_requirements(pins))) is None:
            return None
        return {name: version for name, version in re.findall(r"(\S+)==(\S+)", said) if can_ask_for(name, version)}

    def install(self, pins: Pins, target: Path, *, compiled: bool) -> None:
        """Fills a plain folder. In a virtual environment, uv's own calls of Python would run the .pth files."""
        target.mkdir()
        words = ["--no-deps", *["--compile-bytecode"] * compiled, f"--target={target}", "--requirement=-"]
        if pins and self._pip("install", *words, given=_requirements(pins)) is None:
            raise CannotRebuild("The index no longer has what it had a moment ago.")
