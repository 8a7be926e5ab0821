"""Every expression in expressions.txt gives PostgreSQL's type, text and SQLSTATE.

Each is tried over the columns of a table, and with each row's values written as constants.
"""

import contextlib
import re
from pathlib import Path

import pytest

from harness import RequestError, Up

# Ordinary values first, then edges, then NULLs.
COLUMNS = {
    "b": ("boolean", ["t", "f", "t", "f", None, None]),
    "i2": ("smallint", ["7", "-3", "0", "-32768", "12", None]),
    "i4": ("integer", ["3", "-17", "0", "2147483647", None, None]),
    "i8": ("bigint", ["10000000000", "-5", "1", "-9223372036854775808", "99", None]),
    "f4": ("real", ["1.5", "-0.1", "0", "3e38", "NaN", None]),
    "f8": ("double precision", ["2.5", "-0.75", "0", "1e308", "-Infinity", None]),
    "n": ("numeric", ["12.50", "-0.004", "0", "123456789012.5", "NaN", None]),
    "m": ("numeric(8,2)", ["2.25", "-1.5", "1", "17", None, None]),
    "s": ("text", ["Hello, world", "  naïve café  ", "", "a_b%c,,d", "42", None]),
    "v": ("varchar(8)", ["l", "é", "", ",", None, None]),
    "bin": ("bytea", ["\\x00ff10", "abc", "", "\\x5c", None, None]),
    "u": ("uuid", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "0" * 32, "f" * 32, None, None, None]),
    "j": ("jsonb", ["12.5", "true", '{"b": 1, "a": [null]}', '"x"', "null", None]),
    "doc": ("jsonb", ['{"a": {"b": [1, 2.50, {"c": null}]}, "id": 7, "s": "x, \\"y]\\"\\n\\u0001"}',
                      '["a", 1.0, [2, "b"], {"a": 1}, null]', "{}", "[]",
                      '{"l": true, "é": null, "q\\"": [{"n": null}]}', None]),
    "d": ("date", ["2024-02-29", "1969-12-31", "2021-01-03", "0044-03-15 BC", "infinity", None]),
    "t": ("time", ["13:45:07.25", "00:00", "23:59:59.999999", "24:00", None, None]),
    "ts": ("timestamp", ["2024-01-31 09:05:03.123456", "1960-07-04 23:59:59.5", "2024-03-10 02:30",
                         "2024-11-03 01:30", "-infinity", None]),
    "tz": ("timestamptz", ["2024-12-30 15:00+02", "1999-12-31 23:59:59.999+00",
                           "2024-11-03 06:30+00", "2024-11-03 07:30+00", "infinity", None]),
    "iv": ("interval", ["1 year 2 mons 3 days 04:05:06.7", "-90 minutes", "0",
                        "1 mon -45 days 50 hours", None, None]),
}
ROWS = range(6)
NAME_OR_STRING = re.compile(r"'[^']*'|\w+")


def read_sections():
    sections = {}
    for block in Path(__file__).with_name("expressions.txt").read_text("utf-8").split("\n\n"):
        title, *lines = block.strip().split("\n")
        sections[title.lstrip("- ")] = [each for line in lines for each in line.split(" ; ")]
    return sections


SECTIONS = read_sections()


def literal(name, row):
    kind, values = COLUMNS[name]
    return f"(NULL::{kind})" if values[row] is None else f"('{values[row]}'::{kind})"


def with_constants(expression, row):
    return NAME_OR_STRING.sub(
        lambda word: literal(word[0], row) if word[0] in COLUMNS else word[0], expression)


class WeirSide:
    def __init__(self, requests):
        self._requests = requests

    @contextlib.contextmanager
    def _open(self, query):
        reply = self._requests.call("open", sql=query)
        try:
            yield reply
        finally:
            self._requests.call("close", cursor=reply["cursor"])

    def ask(self, expression, source):
        try:
            with self._open(f"SELECT ({expression})::text {source}") as opened:
                rows, done = [], False
                while not done:
                    reply = self._requests.call("fetch", cursor=opened["cursor"], rows=100)
                    rows += map(tuple, reply["rows"])
                    done = reply["done"]
            with self._open(f"SELECT {expression} {source}") as opened:
                return re.sub(r"\(.*\)", "", opened["columns"][0]["type"]), rows
        except RequestError as error:
            return error.code


class PostgresSide:
    def __init__(self, database):
        self._database = database
        self._types = dict(database.sql("SELECT oid, format_type(oid, NULL) FROM pg_type"))

    def ask(self, expression, source):
        with self._database.connection.cursor() as cursor:
            try:
                cursor.execute(f"SELECT ({expression})::text {source}")
                rows = cursor.fetchall()
                cursor.execute(f"SELECT {expression} FROM sample LIMIT 0")
                return self._types[cursor.description[0].type_code], rows
            except self._database.connection.Error as error:
                return error.pgcode


@pytest.fixture(scope="module")
def sides(module_deploy, postgres_server):
    columns = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
    rows = ", ".join(f"({row}, {', '.join(literal(name, row) for name in COLUMNS)})"
                     for row in ROWS)
    script = (f"CREATE TABLE sample (id int PRIMARY KEY, {columns});"
              f"INSERT INTO sample VALUES {rows};")
    weir = module_deploy(Up).start()
    weir.sql(script)
    with contextlib.closing(postgres_server.database()) as database:
        database.sql(script)
        yield WeirSide(weir.requests()), PostgresSide(database)


def differences(expression, weir, postgres):
    questions = {(with_constants(expression, row), ""): None for row in ROWS}
    if (expression, "") not in questions:
        # Rows that fail are asked for alone, as two of them may fail for different reasons.
        alone = {row: f"FROM sample WHERE id = {row}" for row in ROWS}
        failing = [row for row in ROWS if isinstance(postgres.ask(expression, alone[row]), str)]
        others = ", ".join(str(row) for row in ROWS if row not in failing)
        if others:
            questions[expression, f"FROM sample WHERE id IN ({others}) ORDER BY id"] = None
        questions.update({(expression, alone[row]): None for row in failing})
    for question in questions:
        got, expected = weir.ask(*question), postgres.ask(*question)
        if got != expected:
            yield f"{' '.join(question)}: {got}, but PostgreSQL gives {expected}"


@pytest.mark.parametrize("section", SECTIONS)
def test_expressions_agree_with_postgresql(section, sides):
    found = [each for expression in SECTIONS[section] for each in differences(expression, *sides)]
    assert not found, "\n".join(found)
