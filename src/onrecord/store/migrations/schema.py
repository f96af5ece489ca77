"""What migrations build with. Released migrations depend on it, so it only ever grows."""

from typing import Any

from sqlalchemy import Boolean, Column, Connection, Integer, LargeBinary, MetaData, Table, Text

_REFUSAL = "sealed evidence cannot be changed"


class Schema:
    def __init__(self, connection: Connection) -> None:
        self.connection, self.is_postgres = connection, connection.dialect.name == "postgresql"

    def execute(self, statement: str) -> None:
        self.connection.exec_driver_sql(statement)

    def table(self, name: str, *columns: Column[Any], clustered: bool = False) -> None:
        """Creates a table. SQLite keeps a `clustered` one in its primary key, which spares each commit a page."""
        Table(name, MetaData(), *columns, sqlite_with_rowid=not clustered).create(self.connection)

    def index(self, name: str, table: str, columns: list[str], *, unique: bool = False, sparse: bool = False) -> None:
        """Creates an index. A `sparse` one leaves out the rows whose first column is NULL."""
        quoted = ", ".join(f'"{column}"' for column in columns)
        condition = f' WHERE "{columns[0]}" IS NOT NULL' if sparse else ""
        self.execute(f"CREATE {'UNIQUE ' * unique}INDEX {name} ON {table} ({quoted}){condition}")

    def record_table(self, name: str, /, *indexes: str, **columns: Any) -> None:
        self.table(
            name,
            Column("id", Text, primary_key=True),
            Column("tenant", Text, nullable=False),
            Column("revision", Integer, nullable=False),
            Column("sealed", Boolean, nullable=False),
            *(Column(column, kind) for column, kind in columns.items()),
            Column("body", LargeBinary, nullable=False),
        )
        for index in indexes:
            names = index.removeprefix("unique ").removeprefix("sparse ").split()
            self.index("_".join([name, *names[:3]]), name, names, unique="unique " in index, sparse="sparse " in index)
        self.protect(name, refuse_update_when="OLD.sealed")

    def refusal(self) -> None:
        if self.is_postgres:
            self.execute(
                "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
                f"$$ BEGIN RAISE EXCEPTION '{_REFUSAL}'; END $$"
            )

    def protect(self, table: str, refuse_update_when: str) -> None:
        """Creates triggers by which no row is ever deleted, and none is updated where the condition holds."""
        refuse = (
            "EXECUTE FUNCTION refuse_change()" if self.is_postgres else f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
        )
        for verb, condition in (("update", refuse_update_when), ("delete", "TRUE")):
            self.execute(
                f"CREATE TRIGGER {table}_no_{verb} BEFORE {verb} ON {table} FOR EACH ROW WHEN ({condition}) {refuse}"
            )
        if self.is_postgres:
            self.execute(f"CREATE TRIGGER {table}_no_truncate BEFORE TRUNCATE ON {table} {refuse}")
