"""Generated subqueries against PostgreSQL: pulled, kept in views of CTables, and asked of events.

WEIR_TEST_SEEDS runs more seeds.
"""

import os
import random
from collections import Counter

import pytest

SEEDS = range(int(os.environ.get("WEIR_TEST_SEEDS", 2)))
TABLES = "".join(f"CREATE TABLE {name} (id int PRIMARY KEY, k int, n int);" for name in "abc")
INDEX = "CREATE INDEX ON b (k);"


class Generator:
    """Expressions over the aliases in scope. With `simple`, only what can be asked of an event."""

    def __init__(self, dice, simple=False):
        self.dice, self.simple, self.aliases = dice, simple, 0

    def pick(self, *choices):
        return self.dice.choice(choices)

    def column(self, scope):
        return f"{self.dice.choice(scope)}.{self.pick('id', 'k', 'k', 'n')}"

    def operator(self):
        return self.pick("=", "<>", "<", "<=", ">", ">=")

    def tie(self, own, outer):
        x, y = self.column([own]), self.column(outer)
        return self.pick(f"{x} = {y}", f"{x} = {y}", f"{y} = {x}", f"{x} + 1 = {y}", f"{x} > 1",
                         f"{x} = {y} - 1", f"{x} {self.operator()} {y}", f"{y} > 1", f"{x} = 2",
                         f"{x} IS NOT DISTINCT FROM {y}", f"({x} = {y} OR {y} IS NULL)")

    def rows(self, outer, depth):
        self.aliases += 1
        own, table = f"t{self.aliases}", self.pick("a", "b", "b", "c")
        source = f"{table} {own}"
        if not self.simple and self.dice.random() < 0.25:
            other = f"{own}x"
            source = self.pick(
                f"{source} JOIN c {other} ON {other}.id = {own}.k AND {self.tie(other, outer)}",
                f"{source} LEFT JOIN c {other} ON {other}.k = {own}.k AND {self.tie(other, outer)}",
                f"(SELECT k AS id, min(n) AS k, count(*) AS n FROM {table} {other} "
                f"WHERE {self.tie(other, outer)} GROUP BY {other}.k) {own}",
                f"(SELECT * FROM {table} {other} WHERE {self.tie(other, outer)} "
                f"ORDER BY {other}.n, {other}.id LIMIT 2 OFFSET {self.pick(0, 1)}) {own}",
                f"(SELECT id, rank() OVER (ORDER BY k) AS k, lag(n) OVER (ORDER BY id) AS n "
                f"FROM {table} {other} WHERE {self.tie(other, outer)}) {own}",
                f"(SELECT * FROM {table} {other} WHERE {self.tie(other, outer)} "
                f"{self.pick('UNION', 'UNION ALL', 'EXCEPT')} SELECT * FROM c) {own}",
                f"(SELECT 1 AS id, max(n) AS k, count(*) AS n FROM {table} {other} "
                f"WHERE {self.tie(other, outer)}) {own}")
        terms = [self.tie(own, outer) for _ in range(self.pick(0, 1, 1, 1, 2))]
        if depth and not self.simple and self.dice.random() < 0.35:
            terms.append(self.condition(outer + [own], depth - 1))
        return own, f"FROM {source}" + (" WHERE " + " AND ".join(terms) if terms else "")

    def scalar(self, outer, depth):
        own, rows = self.rows(outer, depth)
        x, y = self.column([own]), self.column(outer)
        return self.pick(
            f"(SELECT count(*) {rows})", f"(SELECT sum({x}) {rows})",
            f"(SELECT count(DISTINCT {x}) + {y} {rows})", f"(SELECT max({x} - {y}) {rows})",
            f"(SELECT min({x}) {rows} HAVING count(*) <> 1)",
            f"(SELECT count(*) FILTER (WHERE {x} > {y}) {rows})",
            f"(SELECT {x} {rows} ORDER BY {own}.n DESC, {x} LIMIT 1)",
            f"(SELECT coalesce({x}, {y}) {rows} ORDER BY 1 LIMIT 1)",
            f"(SELECT coalesce(n, 9) FROM b WHERE id = {y})", f"(SELECT k FROM c WHERE id = {y})")

    def condition(self, outer, depth):
        if self.dice.random() < 0.2:
            return f"{self.column(outer)} {self.operator()} {self.scalar(outer, depth)}"
        own, rows = self.rows(outer, depth)
        x, y, negation = self.column([own]), self.column(outer), self.pick("", "NOT ")
        return self.pick(
            f"{negation}EXISTS (SELECT * {rows})",
            f"{y} {negation}IN (SELECT {self.pick('', 'DISTINCT ')}{x} {rows})",
            f"{y} + 1 {negation}IN (SELECT {x} {rows})",
            f"({y}, {self.column(outer)}) {negation}IN (SELECT {x}, {own}.n {rows})",
            f"{y} {self.operator()} {self.pick('ANY', 'ALL')} (SELECT {x} {rows})")

    def query(self, source):
        def test():
            return self.condition(["o"], 2)

        def number():
            return self.scalar(["o"], 2)

        choices = [lambda: f"SELECT o.id, o.n FROM {source} o WHERE {test()}",
                   lambda: f"SELECT o.id FROM {source} o WHERE o.n > 0 AND ({test()} OR {test()})",
                   lambda: f"SELECT o.id, ({test()})::int AS x, {number()} AS y FROM {source} o"]
        if not self.simple:
            choices += [
                lambda: f"SELECT o.k, sum({number()}) FROM a o GROUP BY o.k",
                lambda: f"SELECT o.id, count(*) FROM a o, b GROUP BY o.id, o.k, o.n "
                        f"HAVING {test()}",
                lambda: f"SELECT o.id, p.n FROM a o JOIN b p ON p.k = o.k "
                        f"AND {self.condition(['o', 'p'], 1)}",
                lambda: f"SELECT o.id, p.n FROM a o LEFT JOIN b p ON p.k = o.k "
                        f"AND {test()} AND {self.condition(['p'], 1)}"]
        return self.dice.choice(choices)()


def random_rows(dice, count):
    def cell():
        return dice.choice(["NULL", 0, 1, 2, 3, 4])

    return ", ".join(f"({key}, {cell()}, {cell()})" for key in dice.sample(range(6), count))


def random_write(dice):
    table = dice.choice("abc")
    return dice.choice([
        f"INSERT INTO {table} VALUES {random_rows(dice, 3)} "
        "ON CONFLICT (id) DO UPDATE SET k = excluded.k, n = excluded.n",
        f"UPDATE {table} o SET k = n, n = {Generator(dice).scalar(['o'], 0)} % 5 WHERE id % 2 = 0",
        f"DELETE FROM {table} o WHERE id % 2 = 1 AND {Generator(dice).condition(['o'], 1)}"])


def bag(rows):
    return Counter(tuple(cell if cell is None else str(cell) for cell in row) for row in rows)


def write_both(requests, postgres, sql):
    postgres.sql(sql)
    requests.call("exec", sql=sql)


def set_up(weir, postgres, dice, seed):
    script = TABLES + INDEX * (seed % 2) + "".join(
        f"INSERT INTO {name} VALUES {random_rows(dice, 5)};" for name in "abc")
    postgres.sql(script)
    weir.sql(script)
    return weir.requests()


@pytest.mark.parametrize("seed", SEEDS)
def test_pull_queries_and_views_of_ctables_agree_with_postgres(weir, postgres, seed):
    dice = random.Random(seed)
    requests = set_up(weir, postgres, dice, seed)
    queries = [Generator(dice).query("a") for _ in range(100)]
    for sql in queries:
        assert bag(requests.query(sql)) == bag(postgres.rows(sql)), sql
    views = queries[:20]
    weir.sql("".join(f"CREATE CTABLE v{i} AS {sql};" for i, sql in enumerate(views)))
    for _ in range(10):
        write = random_write(dice)
        write_both(requests, postgres, write)
        requests.call("exec", sql="FLUSH")
        for i, sql in enumerate(views):
            kept = requests.query(f"SELECT * FROM v{i}")
            assert bag(kept) == bag(postgres.rows(sql)), f"{sql} after {write}"
    assert requests.query("SELECT * FROM retained(weir.rejected)") == []


@pytest.mark.parametrize("seed", SEEDS)
def test_events_see_the_tables_as_they_are(weir, postgres, seed):
    dice = random.Random(seed)
    requests = set_up(weir, postgres, dice, seed)
    views = [Generator(dice, simple=True).query("events") for _ in range(25)]
    weir.sql("CREATE STREAM events (id int, k int, n int);" +
             "".join(f"CREATE STREAM v{i} AS {sql};" for i, sql in enumerate(views)))
    postgres.sql("CREATE TABLE events (id int, k int, n int)")
    expected = [Counter() for _ in views]
    for _ in range(6):
        postgres.sql("DELETE FROM events")
        write_both(requests, postgres, f"INSERT INTO events VALUES {random_rows(dice, 6)}")
        requests.call("exec", sql="FLUSH")
        for sql, rows in zip(views, expected):
            rows.update(bag(postgres.rows(sql)))
        write_both(requests, postgres, random_write(dice))
    for i, sql in enumerate(views):
        assert bag(requests.query(f"SELECT * FROM retained(v{i})")) == expected[i], sql
