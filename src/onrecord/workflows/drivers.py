"""Shows the guard what no audit event does: drivers that work in C, and connections that are already open."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from itertools import takewhile
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook

from onrecord.workflows import files_read, guard
from onrecord.workflows.credential_code import module_of
from onrecord.workflows.patching import wrap_method
from onrecord.workflows.places import NO_LINE, frames, own_files, own_line
from onrecord.workflows.scope import Invocation, latest

# A look is given the invocation, the driver's object and the call's first argument. It may give another for that.
Look = Callable[[Invocation, Any, Any], Any]

_COMMENTS = r"(?:\s|--[^\n]*|/\*.*?\*/)*+"
_READS = re.compile(
    rf"{_COMMENTS}(?:$|(?:select|with|values|show|describe|explain|set|pragma|begin|commit|end|rollback|savepoint|release)\b)",
    re.IGNORECASE | re.DOTALL,
)
_WRITES = re.compile(
    r"\b(?:insert|update|delete|merge|into|nextval|setval)\b|;\s*\S|\b(?:user_version|application_id)\s*[=(]",
    re.IGNORECASE,
)
_CALLED = re.compile(r'([\w."]+)\s*\(')
# Keywords that a bracket follows, and functions that change nothing. Any other function may write.
_HARMLESS = re.compile(
    r"(?:pg_catalog\.)?(?:select|from|join|where|and|or|not|in|on|as|by|is|using|any|all|exists|values|over|filter|when"
    r"|then|else|union|lateral|distinct|array\w*|cast|convert|(?:var)?char|numeric|decimal|count|sum|min|max|avg|round"
    r"|bool_\w+|coalesce|nullif|lower|upper|length|trim|concat|now|date\w*|extract|row_number|unnest|generate_\w+"
    r"|jsonb?_\w+|string_agg|version|database|schema_name|serverproperty|sys_context|current_\w+|set_config|to_\w+"
    r"|format_type|\w+_description|pg_get_\w+|pg_\w+_is_visible|pg_is_in_recovery)",
    re.IGNORECASE,
)
_ENSURES = re.compile(r"(?:\s*create\s+(?:\w+\s+){1,2}if\s+not\s+exists\b[^;]*;?)+\s*", re.IGNORECASE)
_HTTP_CLIENTS = ("httpcore.", "httpcore2.", "aiohttp.client_reqrep.")  # in a framework's task, no line is the user's
_HOUSEKEEPING = re.compile(r"close|shutdown|__del__|__a?iter__")  # a farewell, or flow control for a model's stream


def _without_literals(statement: str | bytes) -> str:
    return re.sub("'[^']*'", "", statement.decode(errors="replace") if isinstance(statement, bytes) else statement)


def _only_reads(statement: Any) -> bool:
    if not isinstance(statement, str | bytes):
        return False
    return bool(_READS.match(text := _without_literals(statement))) and not _WRITES.search(text)


def _calls_nothing_unknown(statement: Any) -> bool:
    return all(map(_HARMLESS.fullmatch, _CALLED.findall(_without_literals(statement))))


def _skipped(invocation: Invocation, statement: Any) -> str | None:
    """Gives a statement that does nothing, in place of one by which frozen code makes sure of a table."""
    return "SELECT 1" if invocation.guarded and isinstance(statement, str) and _ENSURES.fullmatch(statement) else None


def _on_server(address_of: Callable[[Any], tuple[Any, Any] | str]) -> Look:
    """Makes the look for a database server. Setting a connection up may read, but only at import."""

    def look(invocation: Invocation, driver: Any, statement: Any) -> Any:
        if invocation.importing and (skipped := _skipped(invocation, statement)):
            return skipped
        if invocation.importing and _only_reads(statement) and _calls_nothing_unknown(statement):
            return None
        if isinstance(address := address_of(driver), tuple):
            return guard.connects(invocation, *address, "uses a database")
        return guard.uses(invocation, "uses a database", address)

    return look


def _postgres_address(cursor: Any) -> tuple[Any, Any] | str:
    info = cursor.connection.info
    return f"{info.host}/.s.PGSQL.{info.port}" if info.host.startswith("/") else (info.host, info.port)


def _in_file(files_of: Callable[[Any], list[Any]]) -> Look:
    """Makes the look for a database that lives in the process. One in memory is free to use."""

    def look(invocation: Invocation, driver: Any, statement: Any) -> Any:
        for path in (os.path.realpath(row[2]) for row in files_of(driver) if row[2]):
            files_read.databases.add(path)
            if skipped := _skipped(invocation, statement):
                return skipped
            if _only_reads(statement) or (isinstance(statement, str) and _ENSURES.fullmatch(statement)):
                guard.reads(invocation, path)
            else:
                guard.writes(invocation, path)
        return None

    return look


_sqlite = _in_file(lambda driver: getattr(driver, "connection", driver).execute("PRAGMA database_list").fetchall())
_duckdb = _in_file(lambda connection: connection.cursor().execute("PRAGMA database_list").fetchall())
_postgres = _on_server(_postgres_address)


def _chroma(invocation: Invocation, client: Any, _: Any) -> None:
    if (settings := client.get_settings()).is_persistent:
        guard.writes(invocation, settings.persist_directory)


def _named(name: str, deed: str = "sends a message") -> Look:
    return lambda invocation, *_: guard.uses(invocation, deed, name)


def _sends(peer_of: Callable[[Any], Any]) -> Look:
    def look(invocation: Invocation, connection: Any, _: Any) -> None:
        between = takewhile(lambda frame: frame.f_code.co_filename not in own_files, frames())
        is_own = own_line() != NO_LINE or any(module_of(frame).startswith(_HTTP_CLIENTS) for frame in frames())
        if is_own and not any(_HOUSEKEEPING.search(frame.f_code.co_name) for frame in between):
            with suppress(OSError):  # it is not connected
                guard.reaches(invocation, peer_of(connection), "uses a connection")

    return look


_socket = _sends(lambda connection: connection.getpeername())
_STATEMENTS = "execute executemany"
_GRPC_CALLS = ["UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream"]
_DRIVERS: dict[str, tuple[list[str], str, Look]] = {  # by module: its classes, their methods, and the look
    "socket": (["socket"], "send sendall sendmsg sendfile", _socket),
    "ssl": (["SSLSocket"], "send write", _socket),
    "uvloop.loop": (["UVStream"], "write writelines", _sends(lambda stream: stream.get_extra_info("peername"))),
    "sqlite3": (["Connection", "Cursor"], f"{_STATEMENTS} executescript blobopen", _sqlite),
    "psycopg": (
        ["Cursor", "AsyncCursor", "ServerCursor", "AsyncServerCursor"],
        f"{_STATEMENTS} copy stream",
        _postgres,
    ),
    "psycopg2.extensions": (["cursor"], f"{_STATEMENTS} callproc copy_from copy_expert", _postgres),
    "MySQLdb.connections": (["Connection"], "query", _on_server(lambda _: "MySQLdb")),
    "pymssql": (["Cursor"], f"{_STATEMENTS} callproc", _on_server(lambda _: "pymssql")),
    "pyodbc": (["Connection", "Cursor"], _STATEMENTS, _on_server(lambda _: "pyodbc")),
    "oracledb": (["Cursor", "AsyncCursor"], f"{_STATEMENTS} callproc", _on_server(lambda _: "oracledb")),
    "duckdb": (["DuckDBPyConnection"], f"{_STATEMENTS} sql query append", _duckdb),
    "chromadb.api.rust": (["RustBindingsAPI"], "_add _update _upsert _delete _modify delete_collection reset", _chroma),
    "lancedb.table": (["LanceTable"], "add update delete merge_insert", _named("lancedb", "uses a database")),
    "confluent_kafka": (["Producer"], "produce produce_batch", _named("confluent_kafka")),
    "zmq": (["Socket"], "send", _named("zmq")),
    "pycurl": (["Curl"], "perform perform_rb perform_rs", _named("pycurl")),
    "grpc._channel": ([f"_{kind}MultiCallable" for kind in _GRPC_CALLS], "__call__ with_call future", _named("grpc")),
    "grpc.aio._channel": ([f"{kind}MultiCallable" for kind in _GRPC_CALLS], "__call__", _named("grpc")),
}


def _watched(look: Look, method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(driver: Any, /, *args: Any, **kwargs: Any) -> Any:
        if latest() and (instead := guard.watch(look, driver, args[0] if args else None)):
            args = instead, *args[1:]
        return method(driver, *args, **kwargs)

    return call


def _watch_module(classes: list[str], methods: str, look: Look, module: ModuleType) -> None:
    """Wraps the methods that this version of the driver has."""
    for owner in filter(None, (getattr(module, name, None) for name in classes)):
        for name in methods.split():
            if hasattr(owner, name):
                wrap_method(owner, name, partial(_watched, look))


@cache
def install() -> None:
    for module, what in _DRIVERS.items():
        register_post_import_hook(partial(_watch_module, *what), module)
