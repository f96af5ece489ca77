"""Finds modules as Python would, without importing them, and tells the user's own from installed ones."""

import re
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_NEVER_OWN = {"onrecord", "__main__", *sys.builtin_module_names}


def package_root(file: Path, least_depth: int) -> Path:
    """The parent of the file's top package, which is at least `least_depth` folders above the file's."""
    folders = file.parents
    depth = _depth_as_imported(file)
    if depth is None:
        depth = min(least_depth, len(folders) - 1)
        while "." not in folders[depth].name and (folders[depth] / "__init__.py").is_file() and folders[depth].name:
            depth += 1
    return folders[depth]


def _depth_as_imported(file: Path) -> int | None:
    """Only the name that a module was imported under shows the namespace packages above it."""
    parts = file.with_suffix("").parts
    is_package = parts[-1] == "__init__"
    for depth in range(int(is_package), len(parts) - 1):
        name = ".".join(parts[-1 - depth : len(parts) - is_package])
        if name != "__main__" and getattr(sys.modules.get(name), "__file__", None) == str(file):
            return depth
    return None


class OwnModules:
    """`top` is the module or package being frozen, which is the user's own even if it is installed."""

    def __init__(self, root: Path, top: str, last_resort: list[Path]) -> None:
        on_path = [Path(entry).absolute() for entry in sys.path]
        self._root, self._top = root, top
        self._folders = list(dict.fromkeys([*([] if root in on_path else [root]), *on_path, *last_resort]))
        self._tops: dict[str, tuple[Path | None, list[Path]]] = {}
        self._vendored: dict[Path, set[str]] = {}

    def files_for(self, name: str) -> dict[str, Path]:
        """The user's files that importing `name` runs, by their path below the folder on sys.path."""
        parts = name.split(".")
        if parts[0] in _NEVER_OWN or not all(part and Path(part).name == part for part in parts):
            return {}
        files: dict[str, Path] = {}
        folders: list[Path] = []
        for depth, part in enumerate(parts, 1):
            file, folders = _find(part, folders) if depth > 1 else self._find_top(part)
            if file and not self._is_own(file, parts[0], file.parents[depth - (not folders)]):
                break
            if file:
                files["/".join(parts[:depth]) + ("/__init__.py" if folders else ".py")] = file
        return files

    def matching(self, pattern: str) -> dict[str, Path]:
        """The user's modules whose names fit a pattern such as rules.*, with their files."""
        top, _, rest = pattern.partition(".")
        below = re.sub(r"\*+", "*", rest).replace(".", "/")
        return {
            ".".join([top, *file.relative_to(folder).with_suffix("").parts]).removesuffix(".__init__"): file
            for folder in (
                self._find_top(top)[1] if top.isidentifier() and re.fullmatch(r"[\w*][\w*/]*", below) else []
            )
            for file in (*folder.glob(f"{below}.py"), *folder.glob(f"{below}/__init__.py"))
            if self._is_own(file, top, folder.parent) and not file.stem.startswith(("test_", "conftest", "__main__"))
        }

    def _find_top(self, name: str) -> tuple[Path | None, list[Path]]:
        if name not in self._tops:
            found = _find(name, [self._root] if name == self._top else self._folders)
            self._tops[name] = found if any(found) else _find_editable(name)
        return self._tops[name]

    def _is_own(self, file: Path, top: str, folder: Path) -> bool:
        if file.suffix != ".py":
            return False
        if top == self._top:
            return True
        real = file.resolve()
        in_environment = any(
            (above / "pyvenv.cfg").is_file() and not self._root.resolve().is_relative_to(above)
            for above in real.parents
        )
        return not (
            in_environment
            or _PACKAGE_FOLDERS.intersection(real.parts)
            or real.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
            or top in self._installed_in(folder)
        )

    def _installed_in(self, folder: Path) -> set[str]:
        """What `pip install --target` put beside the user's files."""
        if folder not in self._vendored:
            records = (record.read_text("utf-8", "replace") for record in folder.glob("*.dist-info/RECORD"))
            paths = (line.partition(",")[0] for record in records for line in record.splitlines())
            self._vendored[folder] = {path.partition("/")[0].removesuffix(".py") for path in paths}
        return self._vendored[folder]


def _find(name: str, folders: Iterable[Path]) -> tuple[Path | None, list[Path]]:
    """A module's file, and for a package the folders of its submodules. A namespace package has no file."""
    portions = []
    for folder in folders:
        with suppress(OSError):  # Python passes over a folder that it may not read
            if (init := folder / name / "__init__.py").is_file():
                return init, [folder / name]
            for suffix in (".py", *EXTENSION_SUFFIXES):
                if (file := folder / f"{name}{suffix}").is_file():
                    return file, []
            if (folder / name).is_dir():
                portions.append(folder / name)
    return None, portions


def _find_editable(name: str) -> tuple[Path | None, list[Path]]:
    """Some editable installs are found by a hook, not through sys.path."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return None, []
    if spec is None or not spec.origin or not Path(spec.origin).is_file():
        return None, []
    return Path(spec.origin), [Path(folder) for folder in spec.submodule_search_locations or ()]
