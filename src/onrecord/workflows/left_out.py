"""Stands in for what a replay could not set up at import, such as a connection that only tools use."""

from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any, NoReturn

from wrapt import register_post_import_hook

from onrecord.workflows.places import own_line
from onrecord.workflows.scope import Stop, latest
from onrecord.workflows.snapshots import describe

AS_RECORDED = "<LeftOut>"  # a stand-in among a tool's arguments
_CONNECTORS = {
    **{module: ["connect"] for module in ("psycopg", "psycopg2", "MySQLdb", "pymysql", "pymssql", "pyodbc", "duckdb")},
    "chromadb": ["PersistentClient", "HttpClient"],
}

reasons: list[str] = []


class LeftOut:
    """Lets the rest of an import pass it around and call it, and stops any execution that uses it."""

    def __init__(self, reason: str) -> None:
        vars(self)["reason"] = reason

    def __getattr__(self, name: str) -> "LeftOut":
        if name.startswith("__"):
            raise AttributeError(name)
        return self()

    def __call__(self, *_: Any, **__: Any) -> "LeftOut":
        if (scope := latest()) and not scope.invocation.importing:
            self._refuse()
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        self()

    def __enter__(self) -> "LeftOut":
        return self()

    def __exit__(self, *_: object) -> None:
        pass

    def _refuse(self, *_: Any) -> NoReturn:
        if (scope := latest()) and not scope.invocation.importing:
            scope.invocation.stop("not_allowed", f"The workflow needs something that its import lacked. {self.reason}")
        raise Stop(self.reason)

    __str__ = __repr__ = __format__ = __bool__ = __iter__ = __len__ = __getitem__ = __contains__ = _refuse
    __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __int__ = __float__ = __fspath__ = _refuse
    __hash__ = object.__hash__


def leave_out(reason: str) -> LeftOut:
    if reason not in reasons:
        reasons.append(reason)
    return LeftOut(reason)


def _or_left_out(connect: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(connect)
    def try_to_connect(*args: Any, **kwargs: Any) -> Any:
        try:
            return connect(*args, **kwargs)
        except (Exception, Stop) as error:
            if not (scope := latest()):
                raise
            said = " ".join(describe(error).split())[:200]
            reason = f"{own_line()} opens a database outside any tool, which a replay cannot reach ({said})."
            if scope.invocation.importing:
                return leave_out(str(error) if isinstance(error, Stop) else reason)
            scope.invocation.stop("not_allowed", f"{reason} Move it into a function marked @onrecord.tool.")

    return try_to_connect


def _wrap_connectors(names: list[str], module: ModuleType) -> None:
    vars(module).update({name: _or_left_out(getattr(module, name)) for name in names})


def install() -> None:
    """Has drivers give a stand-in where they cannot connect, so that the object around it is still made."""
    for module, names in _CONNECTORS.items():
        register_post_import_hook(partial(_wrap_connectors, names), module)
