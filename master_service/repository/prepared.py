"""Statements for the hot paths. SQLAlchemy takes ten times as long to run a small one as SQLite does.

So on SQLite, SQLAlchemy compiles each once, and the driver then runs it directly. On PostgreSQL, where the
round trip costs more than either, SQLAlchemy runs it as it does any other.
"""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

_Statement = sa.Select[Any] | sa.CompoundSelect[Any] | sa.Insert | sa.Update
_Conversions = list[tuple[int, Callable[[Any], Any]]]


class Prepared:
    """A statement with no `IN` list, and no default that Python computes."""

    def __init__(self, statement: _Statement) -> None:
        self._statement = statement
        # By the names of the values, which are the columns that an insert or an update sets.
        self._compiled: dict[tuple[str, ...], _Compiled] = {}

    def run(self, connection: sa.Connection, **values: object) -> Sequence[Any]:
        """Gives the rows, if it has any, as named tuples."""
        if connection.dialect.name != "sqlite":
            result = connection.execute(self._statement, values)
            return result.all() if result.returns_rows else ()
        compiled = self._compiled_for(connection, values)
        rows = _driver(connection).execute(compiled.sql, compiled.parameters(values)).fetchall()
        return list(map(compiled.row, rows))

    def run_for_each(self, connection: sa.Connection, rows: Sequence[Mapping[str, object]]) -> None:
        if connection.dialect.name != "sqlite":
            connection.execute(self._statement, rows)
        else:
            compiled = self._compiled_for(connection, rows[0])
            _driver(connection).executemany(compiled.sql, map(compiled.parameters, rows))

    def _compiled_for(self, connection: sa.Connection, values: Mapping[str, object]) -> "_Compiled":
        if (names := tuple(values)) not in self._compiled:
            self._compiled[names] = _Compiled(self._statement, connection.dialect, names)
        return self._compiled[names]


class _Compiled:
    def __init__(self, statement: _Statement, dialect: sa.Dialect, names: Sequence[str]) -> None:
        compiled: Any = statement.compile(dialect=dialect, column_keys=list(names))
        self.sql: str = compiled.string
        self._names: list[str] = compiled.positiontup
        binds = [compiled.binds[name] for name in self._names]
        self._constants = {
            name: bind.value for name, bind in zip(self._names, binds, strict=True) if not bind.required
        }
        self._to_driver = _numbered(
            [bind.type.dialect_impl(dialect).bind_processor(dialect) for bind in binds]
        )
        columns = statement.exported_columns
        self._from_driver = _numbered(
            [each.type.dialect_impl(dialect).result_processor(dialect, None) for each in columns]
        )
        named_tuple: Any = collections.namedtuple
        self._named = named_tuple("Row", columns.keys(), rename=True)._make

    def parameters(self, values: Mapping[str, object]) -> list[object]:
        given = {**self._constants, **values}
        return _converted([given[name] for name in self._names], self._to_driver)

    def row(self, row: Sequence[object]) -> Any:
        return self._named(_converted(list(row), self._from_driver) if self._from_driver else row)


def _numbered(conversions: Sequence[Callable[[Any], Any] | None]) -> _Conversions:
    return [(index, convert) for index, convert in enumerate(conversions) if convert]


def _converted(values: list[object], conversions: _Conversions) -> list[object]:
    for index, convert in conversions:
        values[index] = convert(values[index])
    return values


def _driver(connection: sa.Connection) -> Any:
    return connection.connection.dbapi_connection
