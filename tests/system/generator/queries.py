"""Queries whose rows SQL fixes: wherever the order of rows matters, only equal rows can tie."""

import itertools
import re
from dataclasses import dataclass

from .expressions import COMPARISONS, KINDS, Expressions, of_kind
from .tables import Column, Relation, Table

FEATURES = {
    "case", "in", "between", "like",
    "inner join", "left join", "right join", "full join", "cross join",
    "scalar subquery", "in subquery", "exists", "correlated", "from subquery", "with",
    "union", "union all", "intersect", "intersect all", "except", "except all",
    "distinct", "distinct on", "group by", "having", "aggregate distinct", "aggregate filter",
    "min and max", "stddev", "string_agg", "percentile",
    "rank", "lag and lead", "rows frame", "range frame", "default frame", "top-n", "limit",
    "stream", "view", "plain view",
}

MAX_ROWS = 600
MAX_GROUPED_ROWS = 6000
MAX_INNER_ROWS = 40  # of a subquery that may run once for each row


@dataclass
class Query:
    """Its columns are c0, c1... A stream stands in `text` as <<name>>."""
    text: str
    kinds: list
    size: int
    is_ordered: bool = False
    features: frozenset = frozenset()
    needs: frozenset = frozenset()
    parts: tuple = ()  # the queries within it that can run alone

    @property
    def sql(self):
        """For PostgreSQL, and for a view."""
        return re.sub(r"<<(\w+)>>", r"\1", self.text)

    @property
    def pull_sql(self):
        return re.sub(r"<<(\w+)>>", r"retained(\1)", self.text)

    def named(self, name, **more):
        columns = [Column(f"c{at}", kind) for at, kind in enumerate(self.kinds)]
        return Relation(name, columns, self.size, **more)


@dataclass
class Rows:
    """A FROM clause."""
    sql: str
    scope: list
    size: int


def select_list(columns):
    return ", ".join(f"{column.sql} AS c{at}" for at, column in enumerate(columns))


class Queries(Expressions):
    """Makes one query. It reads `sources`, and takes from `partners` the right side of a join and
    the rows of a subquery in an expression. Those differ for a view of a stream, whose events see
    a CTable as it was at the time. Only a pull query has ORDER BY without LIMIT."""

    def __init__(self, dice, sources, partners=None, is_pull=False):
        super().__init__(dice)
        self.sources, self.partners, self.is_pull = list(sources), partners, is_pull
        self.needs, self.parts = set(), []
        self.numbers = itertools.count()
        self.with_depth = 0

    def whole(self, make=None):
        query = make() if make else self.query(self.dice.choice([0, 1, 1, 1, 2]), MAX_ROWS)
        query.features, query.needs = frozenset(self.features), frozenset(self.needs)
        query.parts = tuple(self.parts)
        return query

    def query(self, depth, room, kinds=None):
        """Of about `room` rows at most, and with columns of those kinds if they are given."""
        shapes = [self.plain] * 3 + [self.grouped] * 4 + [self.windowed] * 2 + \
            [self.distinct, self.top_n]
        if depth > 0:
            shapes += [self.set_operation] * 10 + [self.with_query] * 2
        query = self.dice.choice(shapes)(depth, room, kinds)
        if not query.is_ordered and self.chance(0.2 if self.is_pull else 0.1):
            query = self.limited(query)
        if self.with_depth == 0:
            self.parts.append(query)
        return query

    def aliased(self, sql, relation):
        alias = f"t{next(self.numbers)}"
        scope = [Column(f"{alias}.{column.sql}", column.kind) for column in relation.columns]
        return Rows(f"{sql} {alias}", scope, relation.size)

    def relation(self, choices, room):
        fitting = [each for each in choices if each.size <= room] or \
            [min(choices, key=lambda each: each.size)]
        tables = [each for each in fitting if isinstance(each, Table)]
        return self.read(self.dice.choice(tables if tables and self.chance(0.6) else fitting))

    def read(self, relation):
        self.features |= relation.features | ({"stream"} if relation.is_stream else set())
        self.needs |= relation.needs
        return self.aliased(f"<<{relation.name}>>" if relation.is_stream else relation.name,
                            relation)

    def item(self, depth, room):
        if depth == 0 or self.chance(0.3):
            return self.relation(self.sources, room)
        self.features.add("from subquery")
        query = self.query(depth - 1, room)
        return self.aliased(f"({query.text})", query.named(""))

    def equality(self, left, right):
        pairs = [(a, b) for a in left for b in right
                 if a.kind == b.kind or {a.kind, b.kind} == {"int", "num"}]
        return "{0.sql} = {1.sql}".format(*self.dice.choice(pairs)) if pairs else None

    def join(self, left, depth, room):
        room = max(room // left.size, 1)
        right = self.relation(self.partners, room) if self.partners else self.item(depth, room)
        scope, size = left.scope + right.scope, left.size * right.size
        kind = self.dice.choice(["inner", "left", "cross"] +
                                ([] if self.partners else ["right", "full"]))
        terms = [self.equality(left.scope, right.scope)]
        if not terms[0] or (kind != "full" and self.chance(0.15)):
            kind, terms = kind.replace("full", "left"), [self.condition(scope)]
        elif self.chance(0.35):
            terms.append(self.dice.choice([self.equality(left.scope, right.scope),
                                           self.condition(scope)]))
        self.features.add(f"{kind} join")
        on = "" if kind == "cross" else " ON " + " AND ".join(terms)
        return Rows(f"{left.sql} {kind.upper()} JOIN {right.sql}{on}", scope,
                    size if kind == "cross" else max(size // 2, left.size + right.size))

    def rows(self, depth, room, joins=True):
        """FROM and WHERE."""
        rows = self.item(depth, room)
        while joins and rows.size * 8 <= min(room, MAX_ROWS) * 2 and self.chance(0.45):
            rows = self.join(rows, depth, min(room, MAX_ROWS))
        terms = [self.condition(rows.scope)] if self.chance(0.3) else []
        if self.chance(0.1):  # which a key or an index may serve
            column = self.dice.choice(rows.scope)
            listed = ", ".join(self.leaf([], column.kind) for _ in range(self.dice.choice([1, 3])))
            terms.append(f"{column.sql} IN ({listed})")
        if rows.size <= MAX_ROWS and self.chance(0.15):
            terms.append(self.subquery(rows.scope, "bool"))
        where = " WHERE " + self.dice.choice([" AND ", " OR "]).join(terms) if terms else ""
        return Rows(f"FROM {rows.sql}{where}", rows.scope, rows.size)

    def inner_rows(self, outer):
        if self.partners or self.chance(0.7):
            rows = self.relation(self.partners or self.sources, MAX_INNER_ROWS)
        else:
            rows = self.item(1, MAX_INNER_ROWS)
            rows = self.join(rows, 0, 100) if rows.size <= 20 and self.chance(0.5) else rows
        terms = [self.condition(rows.scope)] if self.chance(0.3) else []
        if self.chance(0.6):
            link = self.equality(rows.scope, outer)
            terms += [link] if link else []
            if self.chance(0.25):
                terms.append(self.condition(rows.scope + outer))
            self.features |= {"correlated"} if link else set()
        if self.chance(0.1):
            terms.append(self.subquery(rows.scope, "bool"))
        where = " WHERE " + " AND ".join(terms) if terms else ""
        return Rows(f"FROM {rows.sql}{where}", rows.scope, rows.size)

    def subquery(self, outer, kind):
        """An expression with a subquery."""
        inner, negated = self.inner_rows(outer), self.dice.choice(["", "NOT "])
        if kind == "bool" and self.chance(0.35):
            self.features.add("exists")
            return f"({negated}EXISTS (SELECT 1 {inner.sql}))"
        if kind == "bool" and self.chance(0.6):
            self.features.add("in subquery")
            column = self.dice.choice(inner.scope)
            test = f"{negated}IN" if self.chance(0.7) else \
                f"{self.dice.choice(COMPARISONS)} {self.dice.choice(['ANY', 'ALL'])}"
            tail = f" GROUP BY {column.sql} HAVING count(*) > 1" if self.chance(0.15) else ""
            return (f"({self.expression(outer, column.kind, 1)} {test} "
                    f"(SELECT {column.sql} {inner.sql}{tail}))")
        self.features.add("scalar subquery")
        if self.chance(0.25):
            result = self.dice.choice(inner.scope)
            tail = f" ORDER BY {self.order(inner.scope)} LIMIT 1"
        else:
            result, tail = self.aggregate(inner.scope), ""
        scalar = Column(f"(SELECT {result.sql} {inner.sql}{tail})", result.kind)
        return self.using(scalar, outer, kind)

    def using(self, column, scope, kind):
        """An expression of that kind which depends on the column."""
        if kind in (None, column.kind):
            return column.sql
        test = f"({column.sql} {self.dice.choice(COMPARISONS)} {self.leaf(scope, column.kind)})"
        return test if kind == "bool" else \
            f"CASE WHEN {test} THEN {self.leaf(scope, kind)} ELSE {self.leaf(scope, kind)} END"

    def outputs(self, scope, kinds, wanted=()):
        """A select list that shows the wanted columns, as far as the kinds allow."""
        if not kinds:
            more = [self.kind_in(scope) if self.chance(0.8) else self.dice.choice(KINDS)
                    for _ in range(self.dice.randint(0 if wanted else 1, 3))] if scope else []
            return [*wanted, *(Column(self.expression(scope, kind), kind) for kind in more)]
        return [Column(self.using(self.dice.choice(of_kind(wanted, kind) or wanted), scope, kind)
                       if wanted else self.expression(scope, kind, 1), kind) for kind in kinds]

    def selection(self, head, columns, tail, size):
        return Query(f"{head} {select_list(columns)} {tail}", [each.kind for each in columns], size)

    def plain(self, depth, room, kinds, head="SELECT"):
        rows = self.rows(depth, room)
        columns = self.outputs(rows.scope, kinds)
        if rows.size <= MAX_ROWS and self.chance(0.2):
            column = self.dice.choice(columns)
            column.sql = self.subquery(rows.scope, column.kind)
        return self.selection(head, columns, rows.sql, rows.size)

    def distinct(self, depth, room, kinds):
        if self.chance(0.6):
            self.features.add("distinct")
            return self.plain(depth, room, kinds, "SELECT DISTINCT")
        self.features.add("distinct on")
        rows = self.rows(depth, room, joins=False)
        key = self.dice.choice(rows.scope).sql
        query = self.selection(f"SELECT DISTINCT ON ({key})", self.outputs(rows.scope, kinds),
                               f"{rows.sql} ORDER BY {key}, {self.order(rows.scope)}", rows.size)
        return self.wrapped(query)

    def wrapped(self, query):
        rows = self.aliased(f"({query.text})", query.named(""))
        return self.selection("SELECT", rows.scope, f"FROM {rows.sql}", rows.size)

    def grouped(self, depth, room, kinds):
        rows = self.rows(depth, MAX_GROUPED_ROWS if self.chance(0.3) else MAX_ROWS)
        few = [each for each in rows.scope if rows.size <= room or not each.sql.endswith(".id")]
        keys = self.dice.sample(few, min(self.dice.choice([0, 1, 1, 1, 2]), len(few)))
        keys = [Column(f"coalesce({key.sql}, {self.expression(few, key.kind, 1)})", key.kind)
                if self.chance(0.2) else key for key in keys]
        calls = [self.aggregate(rows.scope) for _ in range(self.dice.randint(1, 3))]
        tail = rows.sql
        if keys:
            self.features.add("group by")
            tail += " GROUP BY " + ", ".join(key.sql for key in keys)
        if self.chance(0.2):
            self.features.add("having")
            tail += " HAVING " + self.using(self.aggregate(rows.scope), keys, "bool")
            plain_keys = [key for key in keys if key in few]
            if plain_keys and self.chance(0.3):
                tail += " OR " + self.subquery(plain_keys, "bool")
        shown = [key for key in keys if self.chance(0.85)] + calls
        columns = self.outputs(keys, kinds, calls if kinds and not keys else shown)
        return self.selection("SELECT", columns, tail, min(rows.size, 7 ** len(keys)))

    def windowed(self, depth, room, kinds):
        rows = self.rows(depth, min(room, MAX_ROWS), joins=False)
        total = f"{self.partition(rows.scope)}ORDER BY {self.order(rows.scope)}"
        calls = [self.window_call(rows.scope, total) for _ in range(self.dice.randint(1, 2))]
        return self.selection("SELECT", self.outputs(rows.scope, kinds, calls), rows.sql, rows.size)

    def top_n(self, depth, room, kinds):
        self.features.add("top-n")
        rows = self.rows(depth, room, joins=False)
        name, count = self.dice.choice([("row_number", None), ("row_number", None), ("rank", 1),
                                        ("dense_rank", 2)])
        place = Column(f"{name}() OVER ({self.partition(rows.scope)}ORDER BY "
                       f"{self.order(rows.scope, count)})", "int")
        ranked = self.selection("SELECT", [place, *rows.scope], rows.sql, rows.size)
        rows = self.aliased(f"({ranked.text})", ranked.named(""))
        bound = self.dice.choice(["= 1", "<= 2", "< 4"])
        return self.selection("SELECT", self.outputs(rows.scope, kinds),
                              f"FROM {rows.sql} WHERE {rows.scope[0].sql} {bound}", rows.size)

    def set_operation(self, depth, room, kinds):
        name = self.dice.choice(["union", "intersect", "except"]) + self.dice.choice(["", " all"])
        self.features.add(name)
        kinds = kinds or [self.dice.choice(KINDS) for _ in range(self.dice.choice([1, 1, 2]))]
        left = self.query(depth - 1, room, kinds)
        if self.chance(0.35):  # so that the two have rows in common
            rows = self.aliased(f"({left.text})", left.named(""))
            right = self.selection("SELECT", rows.scope,
                                   f"FROM {rows.sql} WHERE {self.condition(rows.scope)}", rows.size)
        else:
            right = self.query(depth - 1, room, kinds)
        return Query(f"({left.text}) {name.upper()} ({right.text})", kinds, left.size + right.size)

    def with_query(self, depth, room, kinds):
        self.features.add("with")
        named, before = self.query(depth - 1, MAX_INNER_ROWS), self.sources
        relation = named.named(f"w{next(self.numbers)}")
        self.sources = [relation]
        self.with_depth += 1
        body = self.dice.choice([self.plain, self.grouped, self.set_operation])(1, room, kinds)
        self.with_depth -= 1
        self.sources = before
        return Query(f"WITH {relation.name} AS ({named.text}) {body.text}", body.kinds, body.size)

    def limited(self, query):
        self.features.add("limit")
        tail = self.dice.choice([" LIMIT 1", " LIMIT 5", " LIMIT 3 OFFSET 2"] +
                                (["", " OFFSET 1"] if self.is_pull else []))
        return Query(f"{query.text} ORDER BY {self.order(query.named('').columns)}{tail}",
                     query.kinds, query.size, is_ordered=True)

    def events(self, kinds=None):
        """A query of streams that only appends."""
        rows = self.rows(0, MAX_ROWS)
        first = self.selection("SELECT", self.outputs(rows.scope, kinds), rows.sql, rows.size)
        if kinds or self.chance(0.5):
            return first
        name = self.dice.choice(["union", "union all"])
        self.features.add(name)
        second = self.events(first.kinds)
        return Query(f"{first.text} {name.upper()} {second.text}", first.kinds,
                     first.size + second.size)
