"""Clears the copies of deleted rows that SQLite leaves in the unused part of its pages.

`secure_delete` zeroes a row where it stands, and every page that is freed. It misses the copy that stays behind when a
row moves to another page. Rows of `contents` never move: they are only appended, and erasing one only shrinks it. So
it is enough to rebuild the tables from which rows are deleted, of which `lookups` is the only large one.
"""

from sqlalchemy import Connection

_TABLES_THAT_LOSE_ROWS = (
    "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' "
    "AND name || '_no_delete' NOT IN (SELECT name FROM sqlite_master WHERE type = 'trigger')"
)
_DEFINITIONS = (
    "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND type IN ('table', 'index') AND sql IS NOT NULL "
    "ORDER BY type DESC"
)


def has_own_layout(connection: Connection) -> bool:
    """Says whether onrecord laid out the file. Any VACUUM changes `schema_version`, and so does making a backup."""
    marked, actual = (connection.exec_driver_sql(f"PRAGMA {name}_version").scalar_one() for name in ("user", "schema"))
    return bool(marked == actual)


def mark_own_layout(connection: Connection) -> None:
    version = connection.exec_driver_sql("PRAGMA schema_version").scalar_one()
    connection.exec_driver_sql(f"PRAGMA user_version = {version}")


def clear_stale_copies(connection: Connection) -> None:
    """Clears them from the pages as they now are. The log keeps the old pages until it is truncated."""
    if has_own_layout(connection):
        for table in connection.exec_driver_sql(_TABLES_THAT_LOSE_ROWS).scalars().all():
            _rebuild(connection, table)
    else:  # a program without `secure_delete` may have left copies anywhere
        connection.exec_driver_sql("VACUUM")
        mark_own_layout(connection)


def _rebuild(connection: Connection, table: str) -> None:
    """Frees all of a table's pages, and fills it again from memory. Between twins SQLite copies without sorting."""
    run = connection.exec_driver_sql
    run("ATTACH ':memory:' AS spare")
    for definition in run(_DEFINITIONS, (table,)).scalars().all():
        kind = "TABLE " if definition.startswith("CREATE TABLE ") else "INDEX "
        run(definition.replace(kind, f"{kind}spare.", 1))
    run("PRAGMA cache_spill = OFF")  # or each page would go to the log twice: zeroed, and filled
    run("BEGIN IMMEDIATE")
    run(f'INSERT INTO spare."{table}" SELECT * FROM main."{table}"')
    run(f'DELETE FROM main."{table}"')
    run(f'INSERT INTO main."{table}" SELECT * FROM spare."{table}"')
    run("COMMIT")
    run("PRAGMA cache_spill = ON")
    run("DETACH spare")
