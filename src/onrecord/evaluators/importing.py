"""Imports frozen source files into a package of their own, so that two versions of a module never mix."""

import builtins
import importlib
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from onrecord.domain.code import FrozenCode
from onrecord.domain.values import digest, encode

_packages: dict[str, "_FrozenPackage"] = {}


def import_frozen(code: FrozenCode) -> ModuleType:
    name = "onrecord_frozen_" + digest(encode(code.files))[-24:]
    package = _FrozenPackage(name, code.files)
    if _packages.setdefault(name, package) is package:
        sys.meta_path.insert(0, package)
    return importlib.import_module(f"{name}.{code.module}")


class _FrozenPackage:
    """Finds and loads the files. They get an `__import__` of their own, which looks among them first."""

    def __init__(self, name: str, files: Mapping[str, str]) -> None:
        self.name = name
        self.files = files

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        root, *parts = fullname.split(".")
        if root != self.name or (parts and not self._holds("/".join(parts))):
            return None
        stem = "/".join(parts)
        file = next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self.files), None)
        return ModuleSpec(fullname, self, origin=file, is_package=file != f"{stem}.py")  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and (file := module.__spec__.origin):
            label = f"<frozen>/{file}"  # no real path, so that nothing is read from beside today's file
            own_builtins = vars(builtins) | {"__import__": self._import}
            vars(module).update(__file__=label, __builtins__=own_builtins)
            exec(compile(self.files[file].removeprefix("\ufeff"), label, "exec"), vars(module))

    def _holds(self, stem: str) -> bool:
        return f"{stem}.py" in self.files or any(file.startswith(f"{stem}/") for file in self.files)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or not self._holds(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.name}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.name}.{top}"]
