"""Gathers what a workflow takes from its process: environment variables, and what its modules read at import."""

import ast
import os
import re
import tempfile
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from onrecord.readers.code_reach import Definition, Definitions
from onrecord.workflows import files_read, import_watch
from onrecord.workflows.places import inside, is_data, own_files
from onrecord.workflows.scope import Invocation, Process
from onrecord.workflows.variables import Variables

_QUERIES = re.compile(r"\.(fetchone|fetchall|fetchmany|scalars?|read_sql\w*)\(")  # a driver in C shows no event
_FETCHES = (
    "{} fetches something at import that the workflow uses, which a replay cannot do. "
    "Read it inside the workflow, with onrecord.state or a read-only tool."
)
_DRAWS = "{} draws a random number, which a replay would draw anew. Read it with onrecord.state."
_DRAWING = re.compile(r"\brandom\.(choices?|sample|shuffle|randint|randrange|random|uniform|gauss)$")


class Surroundings:
    """Made when a workflow is declared, since its modules may have kept the variables' values of that moment."""

    def __init__(self, function: str, sources: dict[str, str], root: Path | None = None) -> None:
        """`root` is the folder of its files, where the process may hold another application's of the same names."""
        self._root = root
        self._variables = Variables(sources.values())
        self._used = Definitions(sources).behind(function, outside_tools=True)
        is_seeded = any("random.seed(" in text for text in sources.values())
        self._draws = [] if is_seeded else [f"{one.file}:{line}" for one in self._used for line in _draws_in(one.node)]

    def begin(self, invocation: Invocation, frozen: Collection[str]) -> None:
        """Tells an execution's director all that is known before its first line runs."""
        at_import, changed = self._variables.at_import, self._variables.changed()
        invocation.variables |= {*at_import, *changed}
        invocation.files |= {*frozen, *self.files}
        said: dict[str, Any] = {"at_import": at_import, "variables": changed}
        said["from_dotenv"] = {} if Process.hosted else self._variables.from_dotenv
        if at_import or changed:
            invocation.ask("saw_environment", **{key: values for key, values in said.items() if values})
        for path, (fingerprint, place) in self.files.items():
            if path not in frozen:
                invocation.ask("read_file", path=path, fingerprint=fingerprint, place=place)
        for place in () if invocation.allow else self._fetches:
            invocation.ask("obstacle", text=_FETCHES.format(place))
        for place in self._draws:
            invocation.ask("obstacle", text=_DRAWS.format(place))

    @cached_property
    def _at_import(self) -> list[tuple[str, str, str]]:
        """The line, audit event and path of all that its imports did for the workflow. They have ended by now."""
        seen = import_watch.seen.copy()
        return sorted(
            (f"{file}:{line}", event, path)
            for module, line, event, path in seen
            if (file := own_files.get(str(Path(module).absolute())))
            and (self._root is None or self._root / file == Path(module).absolute())
            and any(one.spans(file, line) for one in self._used)
        )

    @cached_property
    def files(self) -> dict[str, tuple[str, str]]:
        """The data files that the workflow has from its imports, each with its fingerprint and line."""
        found, scratch = {}, [os.path.realpath(tempfile.gettempdir())] * Process.hosted
        for place, event, path in self._at_import:
            if path and is_data(path := os.path.realpath(path)) and not inside(path, scratch):
                files_read.databases.update([path] if event == "sqlite3.connect" else [])
                if fingerprint := files_read.fingerprint(path):
                    found[path] = fingerprint, place
        return found

    @cached_property
    def _fetches(self) -> list[str]:
        places = [place for place, _, path in self._at_import if not path]
        if not files_read.databases & self.files.keys():
            places += (f"{one.file}:{one.node.lineno}" for one in self._used if _queries_at_import(one))
        return sorted(set(places))


def _queries_at_import(definition: Definition) -> bool:
    runs_at_import = not isinstance(definition.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    return runs_at_import and _QUERIES.search(ast.unparse(definition.node)) is not None


def _draws_in(node: ast.AST) -> Iterator[int]:
    """Yields the lines that draw a random number, unless it is for a pause or is read as state."""
    called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
    if isinstance(node, ast.Call) and _DRAWING.search(called):
        yield node.lineno
    elif not called.endswith(("sleep", "state")):
        yield from (line for child in ast.iter_child_nodes(node) for line in _draws_in(child))
