"""Makes a runtime with the packages that were recorded. Nothing that it installs runs before the sandbox stands."""

import asyncio
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from onrecord.analysis.wording import counted
from onrecord.domain.packages import Installed
from onrecord.domain.values import digest, encode
from onrecord.temporary_folders import temporary_folder
from onrecord.workflows.installer import CannotRebuild, Installer, Pins, can_ask_for, find_python
from onrecord.workflows.packages import Found, Recorded, Runtime, first_of, packages_in, this_runtime

# All that onrecord itself imports in the subprocess. Each also works without its compiled part, so on any Python.
OWN_NEEDS = ("wrapt", "jinja2", "markupsafe")

_NOT_ASKED_FOR = {
    "editable": "it was an editable install, of which only the frozen files are kept",
    "direct": "it came from a file, folder or URL",
    "index": "that version cannot be asked of an index",
}
_NOT_ON_THE_INDEX = "the index has no wheel of that version for this machine"
_ANOTHERS = "the index has other code under that name and version"
_GUESSED = "Only the packages that it imports directly were recorded. What they need is as it was on the index on {}."
_ALONE = "Only the packages that it imports directly were recorded, and the index cannot say what they needed then."


class Rebuilder:
    """The rebuilt runtimes of one piece of work. Each is made once, and one that failed is not tried again."""

    def __init__(self, announce: Callable[[str], object]) -> None:
        self._announce, self._cleanup = announce, ExitStack()
        self._made: dict[bytes, asyncio.Future[Runtime]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for making in self._made.values():
            making.cancel()
        await asyncio.gather(*self._made.values(), return_exceptions=True)
        self._cleanup.close()

    async def runtime(self, recorded: Recorded) -> Runtime:
        """Raises CannotRebuild."""
        whole = recorded.inventory.spec() if recorded.inventory else recorded.at
        if (key := encode([recorded.python, whole, {} if recorded.inventory else recorded.direct])) not in self._made:
            folder = self._cleanup.enter_context(temporary_folder())
            loop = asyncio.get_running_loop()
            self._made[key] = loop.run_in_executor(
                None, _rebuild, recorded, folder, lambda text: loop.call_soon_threadsafe(self._announce, text)
            )
        try:
            return await asyncio.shield(self._made[key])
        except OSError as error:
            raise CannotRebuild(str(error)) from None


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "onrecord" / "environments"


def _rebuild(recorded: Recorded, folder: Path, announce: Callable[[str], object]) -> Runtime:
    """Takes each package from the index, and else from this installation if the very same is installed here."""
    wanted, here = recorded.packages, this_runtime()
    executable, python = _python_for(recorded.python, folder)
    cache = _Cache(Installer(folder, executable), python, wanted, announce)
    asked = {name: one.version for name, one in wanted.items() if one.origin == "index"}
    asked = pins = {name: version for name, version in asked.items() if can_ask_for(name, version)}
    caveats = []
    if recorded.inventory is None:
        pins = cache.installer.available(pins)
        whole = cache.installer.with_dependencies(pins, recorded.at) if pins else {}
        pins, caveats = whole or pins, [_ALONE if whole is None else _GUESSED.format(recorded.at[:10])] * bool(pins)
    installed, refused = cache.folder_with(pins)

    got = packages_in([str(installed)])
    same = [
        name for name, one in wanted.items() if name in here.packages and _is_same(one, here.packages[name], python)
    ]
    lent = {name: here.packages[name] for name in (*same, *OWN_NEEDS) if name not in got and name in here.packages}
    lacking = {
        name: _ANOTHERS if name in refused else _NOT_ON_THE_INDEX if name in asked else _NOT_ASKED_FOR[one.origin]
        for name, one in wanted.items()
        if name not in got and name not in same
    }
    summary = f"Python {python} with {len(wanted) - len(lacking):,} of {counted(len(wanted), 'recorded package')}"
    if from_here := [name for name in same if name in lent]:
        summary += f", of which {len(from_here):,} came from this installation ({first_of(from_here)})"
    lacking |= {"python": "uv finds no such Python here"} if python != recorded.python else {}

    own, links = folder / "own", folder / "site-packages"
    for one in (own, links):
        one.mkdir()
    (own / "onrecord").symlink_to(Path(__file__).parents[1])
    for found in lent.values():
        _link(found, links)
    return Runtime(
        executable, python, got | lent, str(own), [str(installed), str(links)], lacking, caveats, f"{summary}."
    )


def _minor(python: str) -> str:
    return ".".join(python.split(".")[:2])


def _python_for(version: str, folder: Path) -> tuple[str, str]:
    """Gives the path and version of the nearest Python: that very one, then one of its series, then this one."""
    here = this_runtime()
    for wanted, is_here in ((version, here.python), (_minor(version), _minor(here.python))):
        if wanted == is_here:
            break
        if found := find_python(folder, wanted):
            return found
    return here.executable, here.python


def _is_same(recorded: Installed, found: Found, python: str) -> bool:
    now = found.installed
    runs_there = now.pure or _minor(python) == _minor(this_runtime().python)
    is_copy = "editable" not in (recorded.origin, now.origin) and bool(found.distribution.read_text("RECORD"))
    return is_copy and runs_there and now.version == recorded.version and recorded.files in (None, now.files)


def _link(found: Found, folder: Path) -> None:
    """Links file by file, since packages share folders and the rest of this installation must stay out of sight."""
    paths = [str(path) for path in found.distribution.files or found.modules]
    for path in (one for one in paths if not one.startswith(("..", "/"))):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (folder / path).symlink_to(Path(str(found.distribution.locate_file(path))).absolute())


class _Cache:
    """Folders of installed packages, each named after what it holds."""

    def __init__(
        self, installer: Installer, python: str, wanted: Mapping[str, Installed], announce: Callable[[str], object]
    ) -> None:
        self.installer, self._python, self._wanted, self._announce = installer, python, wanted, announce

    def folder_with(self, pins: Pins) -> tuple[Path, list[str]]:
        """Gives a folder with as many of these as can be had, and the names that the index has other code for.

        What the index did not give is asked for again each time, since it may be another index by then.
        """
        refused = []
        if not self._holds(pins):
            pins = self.installer.available(pins)
        if not self._holds(pins):
            self._announce(f"Fetching {counted(len(pins), 'recorded package')}. They are kept in {cache_home()}.")
            refused = self._with_other_code(pins)
            pins = {name: version for name, version in pins.items() if name not in refused}
        with _locked(place := self._place(pins)):
            if not self._holds(pins):
                shutil.rmtree(place / "site-packages", ignore_errors=True)  # of a process that was killed
                self.installer.install(pins, place / "site-packages", compiled=True)  # the sandbox could not save that
                (place / "whole").touch()
        return place / "site-packages", refused

    def _place(self, pins: Pins) -> Path:
        files = {name: self._wanted[name].files for name in sorted(pins) if name in self._wanted}
        named = [_minor(self._python), os.uname().sysname, os.uname().machine, sorted(pins.items()), files]
        return cache_home() / digest(encode(named)).removeprefix("sha256:")[:24]

    def _holds(self, pins: Pins) -> bool:
        return (self._place(pins) / "whole").exists()

    def _with_other_code(self, pins: Pins) -> list[str]:
        """Finds the packages whose code is not the recorded code, as when a stranger has taken a private name."""
        known = {name: one.files for name, one in self._wanted.items() if one.files and one.pure and name in pins}
        self.installer.install(
            {name: pins[name] for name in known}, trial := self.installer.folder / "trial", compiled=False
        )
        got = {name: one.installed.files for name, one in packages_in([str(trial)]).items()}
        shutil.rmtree(trial)
        return [name for name, files in known.items() if got.get(name) != files]


@contextmanager
def _locked(place: Path) -> Iterator[None]:
    """Lets one process at a time fill a folder. The lock dies with its holder."""
    place.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (place / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
