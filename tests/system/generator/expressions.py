"""Well-typed expressions that cannot fail, and whose values are the same in any correct system.

A scope is a list of Columns. Results that are not exact, such as averages, are rounded.
"""

from .tables import VALUES, Column, literal

KINDS = ["int", "int", "int", "num", "text", "text", "float", "bool", "time"]
ORDERED = [kind for kind in KINDS if kind != "bool"]
COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]
DIRECTIONS = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]

# {int} stands for an expression of that kind, {same} for one of the result's kind, and {a} and {b}
# for expressions of any one kind. A feature's name may follow a #.
FORMS = {
    "int": ["({int} + {int})", "({int} - {int})", "({int} * 2)", "({int} % 3)", "abs({int})",
            "({int} / nullif({int}, 0))", "length({text})", "({num})::int", "({bool})::int",
            "extract(day FROM {time})::int"],
    "num": ["({num} + {int})", "({num} - {num})", "({num} * 1.5)", "round({num}, 1)",
            "round({num}::numeric / nullif({int}, 0), 3)", "({int})::numeric"],
    "float": ["({float} + {float})", "({float} * 2)", "({float} - {int})", "floor({float})"],
    "text": ["({text} || {text})", "lower({text})", "substr({text}, 2, 14)", "({int})::text",
             "replace({text}, 'a', 'xy')"],
    "time": ["({time} + INTERVAL '45 minutes')", "date_trunc('day', {time})"],
    "bool": ["({a} {compare} {b})", "({a} {compare} {b})", "({int} {compare} {num})",
             "({bool} AND {bool})", "({bool} OR {bool})", "(NOT {bool})", "({a} IS {not}NULL)",
             "({a} IS {not}DISTINCT FROM {b})", "({a} {not}IN ({b}, {b}, {b}))#in",
             "({a} {not}BETWEEN {b} AND {b})#between", "({text} {not}LIKE {pattern})#like"],
}
FORMS_OF_ANY_KIND = ["CASE WHEN {bool} THEN {same} ELSE {same} END#case",
                     "CASE {a} WHEN {b} THEN {same} WHEN {b} THEN {same} END#case",
                     "coalesce({same}, {same})", "nullif({same}, {same})",
                     "greatest({same}, {same})"]

# The kind of the result, and the call. {distinct} and {filter} may be empty.
AGGREGATES = [
    ("int", "count(*){filter}"),
    ("int", "count({distinct}{a}){filter}"),
    ("int", "(sum({distinct}{int}){filter})::bigint"),
    ("num", "sum({distinct}{num}){filter}"),
    ("float", "sum({distinct}{float}){filter}"),
    ("num", "round(avg({distinct}{int}){filter}, 4)"),
    ("num", "round(avg({distinct}{num}){filter}, 4)"),
    *((kind, f"{name}({{{kind}}}){{filter}}#min and max")
      for kind, name in zip(["int", "text", "num", "time", "float", "text"], ["min", "max"] * 3)),
    ("bool", "bool_and({bool}){filter}"),
    ("bool", "bool_or({bool}){filter}"),
    ("num", "round(stddev({distinct}{int}){filter}, 4)#stddev"),
    ("num", "round(var_pop({num}){filter}, 4)#stddev"),
]
ORDERED_AGGREGATES = [
    ("text", "string_agg({distinct}{column}, ',' ORDER BY {column}{direction}){filter}#string_agg"),
    ("text", "string_agg({column}, '' ORDER BY {a}{direction}, {column}){filter}#string_agg"),
    ("float", "percentile_cont({fraction}) WITHIN GROUP (ORDER BY {int}){filter}#percentile"),
    ("text", "percentile_disc({fraction}) WITHIN GROUP (ORDER BY {text}{direction}){filter}"
             "#percentile"),
]


def of_kind(scope, kind):
    return [column for column in scope if column.kind == kind]


class Expressions:
    """Notes in `features` what it has used."""

    def __init__(self, dice):
        self.dice = dice
        self.features = set()

    def chance(self, probability):
        return self.dice.random() < probability

    def kind_in(self, scope):
        return self.dice.choice(scope).kind

    def leaf(self, scope, kind):
        columns = of_kind(scope, kind)
        if columns and self.chance(0.8):
            return self.dice.choice(columns).sql
        return literal(kind, None if self.chance(0.08) else self.dice.choice(VALUES[kind]))

    def expression(self, scope, kind, depth=2):
        if depth == 0 or self.chance(0.45 if of_kind(scope, kind) else 0.15):
            return self.leaf(scope, kind)
        forms = FORMS_OF_ANY_KIND if self.chance(0.25) else FORMS[kind]
        return self.fill(self.dice.choice(forms), scope, kind, depth - 1)

    def condition(self, scope):
        return self.fill(self.dice.choice(FORMS["bool"]), scope, "bool", 1)

    def fill(self, form, scope, kind, depth, **given):
        form, _, feature = form.partition("#")
        if feature:
            self.features.add(feature)
        kinds = dict(zip("ab", [self.kind_in(scope)] * 2), same=kind)
        choices = {"compare": COMPARISONS, "not": ["", "", "NOT "], "direction": DIRECTIONS,
                   "pattern": ["'a%'", "'%t_o%'", "'_'", "'%\\%'"],
                   "fraction": ["0.25", "0.5", "1"]}

        def part(name):
            if name in given:
                return given[name]
            if name in choices:
                return self.dice.choice(choices[name])
            return self.expression(scope, kinds.get(name, name), depth)

        first, *rest = form.split("{")
        return first + "".join(part(name) + text for name, text in
                               (piece.split("}") for piece in rest))

    def aggregate(self, scope, over=""):
        """With `over`, as a window call."""
        texts = of_kind(scope, "text")
        ordered = texts and not over and self.chance(0.2)
        kind, form = self.dice.choice(ORDERED_AGGREGATES if ordered else AGGREGATES)
        given = {"distinct": "", "filter": over,
                 "column": self.dice.choice(texts).sql if texts else ""}
        if "{distinct}" in form and not over and self.chance(0.3):
            self.features.add("aggregate distinct")
            given["distinct"] = "DISTINCT "
        if self.chance(0.2):
            self.features.add("aggregate filter")
            given["filter"] = f" FILTER (WHERE {self.condition(scope)}){over}"
        return Column(self.fill(form, scope, kind, 1, **given), kind)

    def order(self, scope, count=None):
        """By that many columns, or else by all, so that only equal rows tie."""
        chosen = self.dice.sample(scope, min(count or len(scope), len(scope)))
        return ", ".join(column.sql + self.dice.choice(DIRECTIONS) for column in chosen)

    def partition(self, scope):
        count = min(self.dice.choice([0, 1, 1, 2]), len(scope))
        keys = ", ".join(column.sql for column in self.dice.sample(scope, count))
        return f"PARTITION BY {keys} " if keys else ""

    def frame(self, unit):
        bounds = ["UNBOUNDED PRECEDING", "3 PRECEDING", "1 PRECEDING", "CURRENT ROW",
                  "2 FOLLOWING", "UNBOUNDED FOLLOWING"]
        start = self.dice.randrange(len(bounds) - 1)
        end = self.dice.randrange(max(start, 1), len(bounds))
        return f"{unit} BETWEEN {bounds[start]} AND {bounds[end]}"

    def window_call(self, scope, total):
        """`total` is the one window with a total order that a query may use: over two, equal rows
        could swap places."""
        dice, partition = self.dice, self.partition(scope)
        choice = dice.choice(["rank", "rank", "lag and lead", "rows frame", "range frame",
                              "default frame"])
        if choice == "range frame" and not of_kind(scope, "int"):
            choice = "default frame"
        self.features.add(choice)
        if choice == "rank":
            tied = f"() OVER ({partition}ORDER BY {self.order(scope, 2)})"
            return Column(dice.choice([f"row_number() OVER ({total})", "rank" + tied,
                                       "dense_rank" + tied]), "int")
        if choice == "lag and lead":
            column = dice.choice(scope)
            more = dice.choice(["", ", 2", f", 1, {self.leaf([], column.kind)}"])
            return Column(f"{dice.choice(['lag', 'lead'])}({column.sql}{more}) OVER ({total})",
                          column.kind)
        if choice == "rows frame":
            window = f"{total} {self.frame('ROWS')}"
        elif choice == "range frame":
            window = f"{partition}ORDER BY {self.order(of_kind(scope, 'int'), 1)} " + \
                self.frame("RANGE")
        else:
            window = partition + dice.choice(["", f"ORDER BY {self.order(scope, 1)}"])
        return self.aggregate(scope, f" OVER ({window})")
