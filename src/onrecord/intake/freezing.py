"""Freezes a workflow when it is declared: its source, the files that it names, and its variables."""

import inspect
import logging
import os
from pathlib import Path
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.secrets import REDACTED
from onrecord.readers.code import Source, freeze_code
from onrecord.readers.code_traps import kept_reads
from onrecord.workflows.data_files import data_files, with_data
from onrecord.workflows.declared import Workflow
from onrecord.workflows.files_read import fingerprint
from onrecord.workflows.places import own_files
from onrecord.workflows.surroundings import Surroundings

_log = logging.getLogger("onrecord")
_HOLDS_SECRET = "%s holds a secret, which is left out of the record. Read it from the environment."


class FrozenWorkflow:
    """A function that cannot be frozen, as in a notebook, has no `source`, and is still recorded."""

    def __init__(self, workflow: Workflow) -> None:
        function = inspect.unwrap(workflow.function)
        file = Path(function.__code__.co_filename).absolute()
        self.workflow, self.folder, self._cwd = workflow, Path.cwd(), Path.cwd()
        self.source: Source | None = None
        self.surroundings: Surroundings | None = None
        self.strays: list[str] = []
        self.paths: set[str] = set()  # of the frozen data files, with links resolved
        self._fingerprints: dict[str, str | None] = {}
        self._code: dict[str, Any] = {}
        self._edition = 0
        try:
            self.source, self.folder = freeze_code(file, function.__qualname__), file.parent
        except BadInput as error:
            _log.warning("%s will be recorded without its code, and cannot be replayed: %s", workflow.name, error)
            return
        for place in self.source.secrets:
            _log.warning(_HOLDS_SECRET, place)
        own_files.update({str(self.source.root / name): name for name in self.source.code.files})
        self.strays = list(kept_reads(self.source.code.files))
        self.surroundings = Surroundings(function.__qualname__, self.source.code.files, self.source.root)
        self._code = self.source.code.model_dump()
        for pattern in workflow.files:
            if not data_files([pattern], self.folder, self.source.root, self._cwd):
                _log.warning(
                    "files=%r of %s matches no file that may be frozen in %s.", pattern, workflow.name, self.folder
                )
        self.refresh()

    def code(self) -> dict[str, Any]:
        return self._code

    def refresh(self) -> int:
        """Freezes the data files again if any has changed, and gives a number that tells the editions apart.

        A file that was read at import stays as it was, since the application still has that text.
        """
        if not self.source or not self.surroundings or not self.workflow.files:
            return self._edition
        paths = data_files(self.workflow.files, self.folder, self.source.root, self._cwd)
        if (fingerprints := {path: fingerprint(path) for path in paths}) != self._fingerprints:
            kept = {
                name: text
                for name, text in self._code.get("data", {}).items()
                if os.path.realpath(self.source.root / name) in self.surroundings.files
            }
            code = with_data(self.source, paths)
            for name in (name for name, text in code.get("data", {}).items() if REDACTED in text):
                _log.warning(_HOLDS_SECRET, name)
            self._code = code | ({"data": code.get("data", {}) | kept} if kept else {})
            self._fingerprints, self._edition = fingerprints, self._edition + 1
            self.paths = {os.path.realpath(self.source.root / name) for name in self._code.get("data", {})}
        return self._edition
