"""Records the environment variables that a workflow's own code reads, and hands frozen code the recorded ones."""

import os
import re
import sys
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import CodeType
from typing import Any

from onrecord.domain.secrets import REDACTED, without_credential
from onrecord.readers.code_variables import variables_named
from onrecord.workflows.places import own_files
from onrecord.workflows.scope import Invocation, latest

Values = dict[str, str | None]  # None for a variable that is not set

# The model clients read these for the application, and they say where its requests go.
_OF_CLIENTS = {
    "openai": "OPENAI_BASE_URL OPENAI_API_KEY OPENAI_API_VERSION AZURE_OPENAI_ENDPOINT AZURE_OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_BASE_URL ANTHROPIC_API_KEY",
}
# Those of other clients and of frameworks count if they are set. A cloud's own keys do not, since it has other ways.
_OF_OTHER_CLIENTS = {
    "openai": "OPENAI_API_BASE AZURE_OPENAI_AD_TOKEN",
    "anthropic": "ANTHROPIC_API_URL ANTHROPIC_BEDROCK_BASE_URL ANTHROPIC_VERTEX_BASE_URL ANTHROPIC_VERTEX_PROJECT_ID "
    "CLOUD_ML_REGION",
    "botocore": "AWS_REGION AWS_DEFAULT_REGION AWS_ENDPOINT_URL AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    "google.genai": "GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_GEMINI_BASE_URL GOOGLE_VERTEX_BASE_URL GOOGLE_CLOUD_PROJECT "
    "GOOGLE_CLOUD_LOCATION GOOGLE_GENAI_USE_VERTEXAI",
}
_READ_BY_A_CLIENT = re.compile(
    r"\w+_(?:API_(?:KEY|BASE|VERSION)|BASE_URL|REGION_NAME)|VERTEXAI_(?:PROJECT|LOCATION)|AWS_\w+_ENDPOINT"
)
_OF_THE_PROCESS = ("ONRECORD_", "TMPDIR", "PYTHON")  # never recorded, since a replay's process needs its own
_LOOKUPS = {os.getenv.__code__, Mapping.get.__code__, Mapping.__contains__.__code__}
_VIEWS = {view.__iter__.__code__ for view in (KeysView, ItemsView, ValuesView)}

_seen_read: set[str] = set()  # the code may keep what it read once, so every later execution records these too
_seen_written: set[str] = set()  # by a workflow itself, so they say nothing about its set-up
from_dotenv: dict[str, str] = {}  # in frozen code, today's .env file, which may hold the secrets


class Variables:
    """The variables of one workflow: those that its source names, and the fields of its settings classes."""

    def __init__(self, sources: Iterable[str]) -> None:
        self._names = variables_named(sources, list(os.environ))
        self._names |= {
            name for client, names in _OF_CLIENTS.items() if client in sys.modules for name in names.split()
        }
        others = (names.split() for client, names in _OF_OTHER_CLIENTS.items() if client in sys.modules)
        self._names |= {name for names in others for name in names if name in os.environ}
        self._from_files: Values = {}
        self._classes: set[type] = set()
        self._secret: set[str] = set()  # the fields that a settings class declares as secret
        self.at_import = self._values()
        in_file = (
            dotenv_near([Path.cwd(), *(Path(file).parent for file in own_files)]) if "dotenv" in sys.modules else {}
        )
        self.from_dotenv: Values = {  # the names of those that a .env file set
            name: None
            for name, value in ((in_file or {}) | self._from_files).items()
            if name in self.at_import and os.environ.get(name, value) == value
        }

    def changed(self) -> Values:
        """Gives those that are no longer as they were at import."""
        return {name: value for name, value in self._values().items() if self.at_import.get(name, ...) != value}

    def _values(self) -> Values:
        for settings in set(_settings_classes()) - self._classes:
            self._classes.add(settings)
            self._add_settings(settings)
        names = sorted((self._names | _seen_read) - _seen_written)
        found = {name: os.environ.get(name, self._from_files.get(name)) for name in names}
        found |= {name: REDACTED for name, value in found.items() if value and name.upper() in self._secret}
        return {name: without_credential(name, value) for name, value in found.items() if _is_recorded(name)}

    def _add_settings(self, settings: Any) -> None:
        config = settings.model_config
        fields = {name.upper(): name for name, _ in _field_variables(settings)}
        self._secret |= {
            name.upper() for name, field in _field_variables(settings) if "Secret" in str(field.annotation)
        }
        files = config.get("env_file") or []
        for file in [files] if isinstance(files, str | os.PathLike) else files:
            self._from_files |= import_module("dotenv").dotenv_values(Path(file).expanduser())
        nesting = (config.get("env_nested_delimiter") or "=").upper()
        starts = tuple(field + nesting for field in fields)
        given = {name for name in (*os.environ, *self._from_files) if (name.upper() + nesting).startswith(starts)}
        unset = {
            fields[name] if config.get("case_sensitive") else name for name in fields.keys() - map(str.upper, given)
        }
        self._names = self._names | given | unset


def _is_recorded(name: str) -> bool:
    return not name.startswith(_OF_THE_PROCESS)


def _settings_classes() -> Iterator[type]:
    """Yields the subclasses of pydantic's BaseSettings that the workflow's own files define."""
    base = getattr(sys.modules.get("pydantic_settings"), "BaseSettings", None)
    waiting = base.__subclasses__() if base else []
    while waiting:
        waiting += (settings := waiting.pop()).__subclasses__()
        if getattr(sys.modules.get(settings.__module__), "__file__", None) in own_files:
            yield settings


def _field_variables(settings: Any) -> Iterator[tuple[str, Any]]:
    prefix = settings.model_config.get("env_prefix", "")
    for name, field in settings.model_fields.items():
        yield prefix + name, field
        for alias in filter(None, getattr(field.validation_alias, "choices", [field.validation_alias])):
            head = alias if isinstance(alias, str) else alias.path[0]
            yield from ((head, field), (prefix + head, field))


def dotenv_near(folders: Iterable[Path]) -> dict[str, str] | None:
    """Reads the first .env file in these folders, if the application has the package for that."""
    with suppress(ImportError, OSError, UnicodeError):
        if file := next((folder / ".env" for folder in folders if (folder / ".env").is_file()), None):
            return dict(import_module("dotenv").dotenv_values(file))
    return None


def todays_dotenv(folder: str, root: str) -> dict[str, str] | None:
    return dotenv_near([Path(folder), Path(root), *Path(root).parents, Path.cwd()])


def _supplied(invocation: Invocation, name: str, actual: str | None) -> str | None:
    """Gives the value that frozen code gets. A secret comes from this machine, or else is a placeholder."""
    if name not in invocation.supplied or name in _seen_written:
        return actual
    recorded = invocation.supplied[name]
    if invocation.replaying and REDACTED not in (recorded or ""):
        return recorded
    return next((value for value in (actual, from_dotenv.get(name)) if value is not None), recorded)


def _is_asked_by_own_code(through: set[CodeType]) -> bool:
    frame = sys._getframe(2)
    while frame.f_code in through and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename in own_files


def _invocation_outside_tools(environ: object) -> Invocation | None:
    scope = latest()
    return scope.invocation if scope and scope.within is None and environ is os.environ else None


@cache
def install() -> None:
    environ: Any = type(os.environ)
    get, put, names = environ.__getitem__, environ.__setitem__, environ.__iter__

    def getitem(self: Any, name: Any) -> Any:
        if (invocation := _invocation_outside_tools(self)) is None:
            return get(self, name)
        try:
            value = _supplied(invocation, name, get(self, name))
        except KeyError:
            value = _supplied(invocation, name, None)
        is_new = name not in invocation.variables and name not in _seen_written and _is_recorded(name)
        # Code that copies the whole environment reads every variable, and needs next to none.
        is_new = is_new and not invocation.listed_variables and not invocation.ended
        if is_new and (_is_asked_by_own_code(_LOOKUPS) or (value and _READ_BY_A_CLIENT.fullmatch(name))):
            _seen_read.add(name)
            invocation.variables.add(name)
            invocation.ask("saw_environment", variables={name: without_credential(name, value)})
        if value is None:
            raise KeyError(name)
        return value

    def setitem(self: Any, name: Any, value: Any) -> None:
        if (invocation := _invocation_outside_tools(self)) and not invocation.importing:
            _seen_written.add(name)
        put(self, name, value)

    def iterate(self: Any) -> Iterator[Any]:
        if (invocation := _invocation_outside_tools(self)) is None:
            return iter(list(names(self)))
        invocation.listed_variables |= _is_asked_by_own_code(_VIEWS)
        actual = {name: get(self, name) for name in names(self)}
        every = dict.fromkeys([*actual, *invocation.supplied])
        return (name for name in every if _supplied(invocation, name, actual.get(name)) is not None)

    environ.__getitem__, environ.__setitem__, environ.__iter__ = getitem, setitem, iterate
