"""Imports frozen source files in place of whatever stands at their paths today."""

import __future__

import ast
import inspect
import linecache
import sys
from contextlib import suppress
from functools import reduce
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.readers import FileReader
from pathlib import Path
from types import ModuleType
from typing import Any

from onrecord.readers.code_imports import bound_names
from onrecord.workflows.declared import Workflow
from onrecord.workflows.left_out import leave_out
from onrecord.workflows.places import own_files
from onrecord.workflows.scope import Process, Stop
from onrecord.workflows.snapshots import describe


class ScriptRuns(BaseException):
    """A script without `if __name__ == "__main__"` has come to its own call, so all that it needs is defined."""


class FrozenFiles:
    """An importer under which each module keeps its old path as `__file__`, and so finds the data beside it."""

    def __init__(self, files: dict[str, str], root: str, copies: str, *, leniently: bool) -> None:
        """`copies` is a folder that holds the frozen files, for code that lists a package's modules."""
        self.files, self.root, self.copies, self.leniently = files, Path(root), Path(copies), leniently

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        file = next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self.files), None)
        if file is None and not any(file.startswith(f"{stem}/") for file in self.files):
            return None
        spec = ModuleSpec(name, self, origin=file and str(self.root / file), is_package=file != f"{stem}.py")  # type: ignore[arg-type]
        spec.has_location, spec.loader_state = file is not None, file
        if spec.submodule_search_locations is not None:
            spec.submodule_search_locations.append(str(self.copies / stem))
        return spec

    def get_data(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def get_resource_reader(self, package: str) -> FileReader:
        return FileReader(SourceFileLoader(package, str(self.root / package.replace(".", "/") / "__init__.py")))

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ and (file := module.__spec__.loader_state):
            path, text = str(self.root / file), self.files[file].removeprefix("\ufeff")
            own_files[path] = file
            linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
            with suppress(ScriptRuns):
                if self.leniently:
                    _run_leniently(ast.parse(text, path), path, vars(module))
                else:
                    exec(compile(text, path, "exec", dont_inherit=True), vars(module))


def _run_leniently(tree: ast.Module, path: str, names: dict[str, Any]) -> None:
    """Runs a module statement by statement, leaving out each that fails.

    A replay runs no tool, so it can do without what only tools need, such as a database or a package.
    """
    postponed = any(isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in tree.body)
    flags = __future__.annotations.compiler_flag * postponed
    for node in tree.body:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and node is not tree.body[0]:
            continue  # alone, it would be taken for the module's docstring
        statement = ast.Module([node], [])
        try:
            exec(compile(statement, path, "exec", flags, dont_inherit=True), names)
        except (Exception, Stop, SystemExit) as error:
            place = f"{own_files[path]}:{node.lineno}"
            stand_in = leave_out(str(error) if isinstance(error, Stop) else f"{place} raised {describe(error)}")
            names.update({name: stand_in for name in bound_names(statement) if name not in names})


def load(code: dict[str, Any], root: str, copies: str, *, leniently: bool) -> Workflow:
    sys.meta_path.insert(0, FrozenFiles(code["files"], root, copies, leniently=leniently))
    Process.main_module = code["module"]
    found: Any = reduce(getattr, code["function"].split("."), import_module(code["module"]))
    # Decorators above `workflow` were not part of what was recorded.
    recorded = inspect.unwrap(found, stop=lambda layer: "__onrecord__" in getattr(layer, "__dict__", {}))
    workflow: Workflow = getattr(recorded, "__onrecord__", None) or Workflow(found)
    return workflow
