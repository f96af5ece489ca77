"""In frozen code, serves the frozen data files in place of today's, and sends log files to a scratch folder."""

import builtins
import io
import logging
import os
import shutil
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import quote

from onrecord.workflows.places import cache_folder, inside, is_log, is_logging, own_line
from onrecord.workflows.scope import Scope, entered, latest

Choose = Callable[..., str]
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


class Scratch:
    """A folder that mirrors the file system: the stand-in for /srv/app/a.md is <folder>/srv/app/a.md."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.frozen: set[str] = set()
        self._listed: set[str] = set()  # the folders that hold a frozen file
        self._above: set[str] = set()  # and all those above them
        self._diverted: set[str] = set()  # files and folders that were made here instead

    def stand_in(self, path: str) -> str:
        return self.folder + path

    def stage(self, files: Mapping[str, str], root: str) -> list[str]:
        """Writes the stand-ins of these files, and gives the paths that they stand in for."""
        texts = {os.path.normpath(Path(root, name)): text for name, text in files.items()}
        for path, text in texts.items():
            Path(self.stand_in(path)).parent.mkdir(parents=True, exist_ok=True)
            Path(self.stand_in(path)).write_bytes(text.encode(errors="surrogateescape"))
        return list(texts)

    def freeze(self, data: Mapping[str, str], root: str) -> None:
        self.frozen = {path for alias in {root, os.path.realpath(root)} for path in self.stage(data, alias)}
        self._listed = {str(Path(path).parent) for path in self.frozen}
        self._above = {str(folder) for path in self.frozen for folder in Path(path).parents}
        # A folder lists as it did for the kinds of file that were frozen in it, and otherwise as it is.
        for folder in filter(Path.is_dir, map(Path, self._listed)):
            kinds = {Path(path).suffix for path in self.frozen if Path(path).parent == folder}
            for entry in folder.iterdir():
                if (entry.suffix not in kinds or entry.is_dir()) and entry.suffix != ".py":
                    with suppress(FileExistsError):
                        Path(self.stand_in(str(entry))).symlink_to(entry)

    def _for_reading(self, scope: Scope, path: str) -> str:
        is_gone = path in self._above and not Path(path).exists()
        was_made = inside(path, self._diverted) and Path(self.stand_in(path)).exists()
        return self.stand_in(path) if path in self.frozen or is_gone or was_made else path

    def _for_listing(self, scope: Scope, path: str) -> str:
        return self.stand_in(path) if path in self._listed and scope.within is None else self._for_reading(scope, path)

    def _for_writing(self, scope: Scope, path: str) -> str:
        invocation, outside_tools = scope.invocation, scope.within is None
        if not invocation.guarded or inside(path, ["/dev", "/proc", *map(os.path.realpath, invocation.allow)]):
            return path
        if inside(path, [cache_folder()]):
            diverts = invocation.replaying
        else:
            diverts = is_log(path) or is_logging() or (invocation.importing and outside_tools and bool(own_line()))
        if not (diverts or inside(path, self._diverted)):
            return path
        self._diverted.add(path)
        Path(self.stand_in(path)).parent.mkdir(parents=True, exist_ok=True)
        return self.stand_in(path)

    def _for_making(self, scope: Scope, path: str) -> str:
        return path if Path(path).is_dir() else self._for_writing(scope, path)

    def _for_removing(self, scope: Scope, path: str) -> str:
        if scope.invocation.guarded and (is_log(path) or is_logging()) and Path(path).is_file():
            if (chosen := self._for_writing(scope, path)) != path:
                Path(chosen).touch()  # so that rotating a live log moves an empty one
            return chosen
        return self.stand_in(path) if inside(path, self._diverted) else path

    def _for_opening(self, scope: Scope, path: str, how: str | int = "r") -> str:
        writes = how & _WRITING if isinstance(how, int) else set(how) & set("wax+")
        if not writes:
            return self._for_reading(scope, path)
        chosen, also_reads = self._for_writing(scope, path), how & os.O_RDWR if isinstance(how, int) else "+" in how
        if also_reads and chosen != path and Path(path).is_file() and not Path(chosen).exists():
            shutil.copyfile(path, chosen)
        return chosen

    def _mapped(self, name: Any, choose: Choose, *how: Any) -> Any:
        if not (scope := latest()) or scope.within == "onrecord" or not isinstance(name, str | os.PathLike):
            return name
        with entered(Scope(scope.invocation, "onrecord")):
            path = os.path.abspath(os.fsdecode(name))  # noqa: PTH100
            chosen = path if inside(path, [str(Path(self.folder).parent)]) else choose(scope, path, *how)
        return name if chosen == path else chosen

    def _wrapped(self, function: Callable[..., Any], *choices: Choose) -> Callable[..., Any]:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if any(value is not None for key, value in kwargs.items() if key.endswith("dir_fd")):
                return function(*args, **kwargs)
            given = args[1:2] or [kwargs[key] for key in ("mode", "flags") if key in kwargs][-1:]
            how = given if function.__name__ == "open" else ()
            paths = [self._mapped(name, choose, *how) for name, choose in zip(args, choices, strict=False)]
            return function(*paths, *args[len(paths) :], **kwargs)

        return staticmethod(call)  # like a built-in, it must not become a method when a class holds it

    def install(self) -> None:
        choices: dict[str, tuple[Choose, ...]] = {
            "open": (self._for_opening,),
            "mkdir": (self._for_making,),
            **dict.fromkeys(["stat", "lstat", "access", "getxattr"], (self._for_reading,)),
            **dict.fromkeys(["listdir", "scandir"], (self._for_listing,)),
            **dict.fromkeys(["remove", "unlink", "chmod", "utime", "setxattr"], (self._for_removing,)),
            **dict.fromkeys(["rename", "replace"], (self._for_removing, self._for_writing)),
        }
        vars(os).update(
            {name: self._wrapped(getattr(os, name), *how) for name, how in choices.items() if hasattr(os, name)}
        )
        vars(builtins)["open"] = vars(io)["open"] = self._wrapped(open, self._for_opening)


def keep_logs_here() -> None:
    """Lets log records reach the terminal alone. Any other handler would write, mail or rotate something live."""
    handle = logging.Handler.handle

    def handle_here(handler: logging.Handler, record: logging.LogRecord) -> Any:
        is_terminal = isinstance(handler, logging.StreamHandler) and not isinstance(handler, logging.FileHandler)
        return is_terminal and handle(handler, record)

    logging.Handler.handle = handle_here  # type: ignore[assignment]


def read_sqlite_in_place(allow: list[str]) -> None:
    """Lets SQLite read a database in WAL mode, for which it would otherwise make two files beside it."""
    connect = sqlite3.connect

    def connect_in_place(database: Any, *args: Any, **kwargs: Any) -> Any:
        path = os.path.realpath(os.fsdecode(database))
        is_ours = inside(path, [os.environ["TMPDIR"], *map(os.path.realpath, allow)])
        if not is_ours and Path(path).is_file() and not Path(f"{path}-wal").exists():
            with Path(path).open("rb") as file:
                if file.read(19)[18:] == b"\2":
                    database, kwargs = f"file:{quote(path)}?immutable=1", kwargs | {"uri": True}
        return connect(database, *args, **kwargs)

    sqlite3.connect = sqlite3.dbapi2.connect = connect_in_place
