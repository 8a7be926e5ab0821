"""The tables and their changes. Values come from small sets, so that rows often agree."""

from dataclasses import dataclass, field

# Floats are multiples of a quarter, so their sums do not depend on the order of addition.
VALUES = {
    "int": ["-2", "0", "1", "2", "3", "5"],
    "num": ["-1.50", "0.00", "1.00", "2.00", "2.25", "10.10"],
    "float": ["-0.5", "0", "1", "2.25", "4"],
    "text": ["", "a", "ab", "B", "é_%", "a text too long to lie inline", "a text too long to fit"],
    "bool": ["true", "false"],
    "time": ["2024-02-28 23:00:00+00", "2024-02-29 00:00:00+00", "2024-02-29 00:30:00+00",
             "2024-03-01 12:00:00+00"],
}
TYPES = {"int": "int", "num": "numeric(8,2)", "float": "float8", "text": "text", "bool": "boolean",
         "time": "timestamptz"}


@dataclass
class Column:
    sql: str  # its name, or any expression that can stand for it
    kind: str


@dataclass
class Relation:
    """Something that FROM can name. `size` is a generous guess at its rows."""
    name: str
    columns: list
    size: int
    is_stream: bool = False
    features: frozenset = frozenset()
    needs: frozenset = frozenset()  # the tables and views that it is made of, and itself


@dataclass
class Change:
    """`published` holds the events, if Weir gets them by publish rather than as SQL."""
    kind: str
    table: str
    weir_sql: str
    postgres_sql: str
    published: list = field(default_factory=list)


def literal(kind, text):
    if text is None:
        return f"NULL::{TYPES[kind]}"
    if kind in ("int", "num", "bool"):
        return f"({text})" if text.startswith("-") else text
    return f"'{text}'::{TYPES[kind]}"


def values_list(rows):
    return ", ".join("(" + ", ".join("NULL" if cell is None else f"'{cell}'" for cell in row) + ")"
                     for row in rows)


class Table(Relation):
    """The first column is `id`: a CTable's key, and just a number in a stream."""

    def __init__(self, dice, name, size, is_stream=False):
        kinds = ["int", "int", "text", *dice.sample(list(VALUES), 3)]
        columns = [Column(f"{kind[0]}{at}" if at else "id", kind) for at, kind in enumerate(kinds)]
        super().__init__(name, columns, size, is_stream, needs=frozenset([name]))
        self._dice = dice
        self._types = [dice.choice(["smallint", "int", "bigint"]) if kind == "int" and at else
                       TYPES[kind] for at, kind in enumerate(kinds)]
        self._nulls = dice.choice([0.05, 0.2, 0.4])

    def definition(self, options=None):
        """For Weir if there is a WITH clause, and else for PostgreSQL."""
        columns = [f"{column.sql} {type_}" for column, type_ in zip(self.columns, self._types)]
        if not self.is_stream:
            columns[0] += " PRIMARY KEY"
        kind = "STREAM" if options and self.is_stream else "TABLE"
        return f"CREATE {kind} {self.name} ({', '.join(columns)}){options or ''}"

    def _cell(self, kind):
        return None if self._dice.random() < self._nulls else self._dice.choice(VALUES[kind])

    def write(self, count):
        """Adds or replaces that many rows, in any of the ways to do so."""
        dice = self._dice
        rows = [[str(key), *(self._cell(column.kind) for column in self.columns[1:])]
                for key in dice.sample(range(self.size), count)]
        insert = f"INSERT INTO {self.name} VALUES {values_list(rows)}"
        replace = insert if self.is_stream else f"{insert} ON CONFLICT (id) DO UPDATE SET " + \
            ", ".join(f"{column.sql} = excluded.{column.sql}" for column in self.columns[1:])
        upsert = insert if self.is_stream else "UPSERT" + insert.removeprefix("INSERT")
        skip = insert if self.is_stream else f"{insert} ON CONFLICT DO NOTHING"
        return dice.choice([Change("publish", self.name, upsert, replace, rows),
                            Change("upsert", self.name, upsert, replace),
                            Change("insert", self.name, replace, replace),
                            Change("insert", self.name, skip, skip)])

    def _some_rows(self):
        dice, column = self._dice, self._dice.choice(self.columns[1:])
        return dice.choice([f"id = {dice.randrange(self.size)}", f"id % 3 = {dice.randrange(3)}",
                            f"{column.sql} IS NOT DISTINCT FROM "
                            f"{literal(column.kind, self._cell(column.kind))}"])

    def change(self):
        dice = self._dice
        if self.is_stream:
            return self.write(dice.choice([1, 1, 2, self.size // 6]))
        if dice.random() < 0.5:
            return self.write(dice.choice([1, 2, dice.randint(1, self.size)]))
        if dice.random() < 0.6:
            column = dice.choice(self.columns[1:])
            sql = (f"UPDATE {self.name} SET {column.sql} = "
                   f"{literal(column.kind, self._cell(column.kind))} WHERE {self._some_rows()}")
            return Change("update", self.name, sql, sql)
        where = f" WHERE {self._some_rows()}" if dice.random() < 0.9 else ""
        sql = f"DELETE FROM {self.name}{where}"
        return Change("delete", self.name, sql, sql)
