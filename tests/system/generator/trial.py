"""One seed's tables, views and changes, on Weir and PostgreSQL side by side."""

import datetime
import itertools
import random
from collections import Counter
from decimal import Decimal

from harness import RequestError, wait_until

from .queries import FEATURES, Queries
from .tables import Table, values_list

# Why Weir may refuse a view, as words of its message.
REFUSALS = ["asked of each event must read one CTable", "has to match all of its shard_by",
            "has only one row"]

MAX_DRAWS = 200

TYPE_NAMES = {16: "boolean", 20: "bigint", 21: "smallint", 23: "integer", 25: "text",
              701: "double precision", 1184: "timestamptz", 1700: "numeric"}


def comparable(cell, type_name):
    """Numbers go by value: which of 1.0 and 1.00 stands for a group is not fixed."""
    if cell is not None and type_name == "numeric":
        return Decimal(cell)
    return cell.astimezone(datetime.timezone.utc) if isinstance(cell, datetime.datetime) else cell


class Answer:
    def __init__(self, types, rows):
        self.types = types
        self.rows = [tuple(map(comparable, row, types)) for row in rows]

    def difference(self, expected, is_ordered):
        """In words, or None."""
        if self.types != expected.types:
            return f"types {self.types}, expected {expected.types}"
        got, wanted = Counter(self.rows), Counter(expected.rows)
        if got != wanted:
            return (f"extra {list((got - wanted).elements())[:5]}, "
                    f"missing {list((wanted - got).elements())[:5]}")
        if is_ordered and self.rows != expected.rows:
            return f"order {self.rows[:8]}, expected {expected.rows[:8]}"
        return None


class Trial:
    """`seen` counts (how, feature) for each answer that agreed and had rows, where `how` is "pull"
    or "kept", and ("event", kind) for what was done in between."""

    def __init__(self, seed, weir, postgres, seen, has_shards=False):
        self.has_shards = has_shards
        self.seed, self.weir, self.postgres, self.seen = seed, weir, postgres, seen
        self.dice = dice = random.Random(seed)
        self.requests = [weir.at(name).requests() for name in weir.names]
        self.fixed = Table(dice, "fixed", 8)
        self.changing = [Table(dice, "a", 20), Table(dice, "b", 12), Table(dice, "c", 6),
                         Table(dice, "big", 5000), Table(dice, "s", 36, is_stream=True),
                         Table(dice, "z", 24, is_stream=True)]
        self.relations = [self.fixed, *self.changing]
        self.definitions = {}  # Weir's, by name
        self.history = []      # (name, Weir's statement)
        self.views = []        # (relation, query)
        self.view_count = 0
        # Every other query is drawn until it has the next feature, so that none is left to chance.
        aims = [aim for feature in dice.sample(sorted(FEATURES), len(FEATURES))
                for aim in (None, feature)]
        self.aims = {"pull": itertools.cycle(aims), "kept": itertools.cycle(aims)}
        for table in self.relations:
            self.define(table.name, table.definition(self.placement(table)), table.definition())
            self.apply(table.write(table.size // 3 if table.is_stream else table.size * 7 // 8))
            if not table.is_stream and dice.random() < 0.5:
                index = f"CREATE INDEX ON {table.name} ({dice.choice(table.columns[1:]).sql})"
                self.execute(index)
                self.history.append((table.name, index))

    def placement(self, table=None):
        """The WITH clause of a table, or else of a view."""
        dice = self.dice
        if not self.has_shards or dice.random() < 0.2:
            return f" WITH (agent = '{dice.choice(self.weir.names)}')"
        if not table:
            return dice.choice(["", "", "", " WITH (shards = 2)"])
        key = dice.sample(table.columns, dice.choice([1, 1, 2])) if table.is_stream else \
            table.columns[:1]
        return (f" WITH (shards = {dice.choice([2, 3, 3])}, "
                f"shard_by = '{', '.join(column.sql for column in key)}')")

    def call(self, requests, op, **fields):
        """Like Requests.call(), but an agent that dies is an error at once, and not a time-out."""
        def is_answered():
            for name, agent in self.weir.agents.items():
                if not agent.is_running:
                    raise RequestError({"code": f"{name} died", "message": agent.stderr[-500:]})
            return requests.socket.poll(100)
        requests.send({"op": op, **fields})
        wait_until(is_answered, lambda: f"an answer to {op} {fields.get('sql', '')[:2000]}")
        reply = requests.receive()
        if "error" in reply:
            raise RequestError(reply["error"])
        return reply

    def execute(self, sql):
        return self.call(self.dice.choice(self.requests), "exec", sql=sql)

    def define(self, name, weir_sql, postgres_sql):
        self.execute(weir_sql)
        self.postgres.sql(postgres_sql)
        self.definitions[name] = weir_sql
        self.history.append((name, weir_sql))

    def apply(self, change):
        self.postgres.sql(change.postgres_sql)
        self.history.append((change.table, change.weir_sql))
        self.seen["event", change.kind] += 1
        if not change.published:
            self.execute(change.weir_sql)
            return
        reply = self.call(self.dice.choice(self.requests), "publish", topic=change.table,
                          events=change.published)
        assert reply["accepted"] == len(change.published), reply

    def change(self):
        self.apply(self.dice.choices(self.changing, [4, 4, 3, 1, 2, 2])[0].change())

    def restart(self, cleanly):
        """Without waiting for the views to catch up first."""
        name = self.dice.choice(self.weir.names)
        self.weir.agents[name].restart(cleanly)
        self.requests = [self.weir.at(each).requests() for each in self.weir.names]
        self.seen["event", "clean restart" if cleanly else "kill"] += 1
        self.flush()

    def flush(self):
        def is_flushed():
            try:
                return self.call(self.requests[0], "exec", sql="FLUSH")
            except RequestError as error:
                if error.code != "57P03":
                    self.report([statement for _, statement in self.history], f"FLUSH: {error}")
                return False
        wait_until(is_flushed, lambda: "FLUSH")

    def expected(self, sql):
        """None if PostgreSQL cannot run it, as with some full joins, or if a number overflows."""
        with self.postgres.connection.cursor() as cursor:
            try:
                cursor.execute(sql)
            except self.postgres.connection.Error as refusal:
                assert refusal.pgcode in ("0A000", "22003"), f"{refusal}{sql}"
                return None
            return Answer([TYPE_NAMES[each.type_code] for each in cursor.description],
                          cursor.fetchall())

    def difference(self, sql, expected, is_ordered=False):
        requests, rows = self.dice.choice(self.requests), []
        try:
            opened = reply = self.call(requests, "open", sql=sql)
            while not reply.get("done"):
                reply = self.call(requests, "fetch", cursor=opened["cursor"], rows=10000)
                rows += reply["rows"]
            self.call(requests, "close", cursor=opened["cursor"])
        except RequestError as error:
            return str(error)
        types = [column["type"].split("(")[0].replace("timestamp with time zone", "timestamptz")
                 for column in opened["columns"]]
        return Answer(types, rows).difference(expected, is_ordered)

    def note(self, how, query, expected):
        self.seen[how, "any"] += 1
        if expected.rows:
            self.seen.update((how, feature) for feature in query.features)

    def draw(self, how, make):
        aim = next(self.aims[how])
        for _ in range(MAX_DRAWS):
            word, query = make()
            expected = aim in query.features and self.expected(query.sql)
            if not aim or (expected and expected.rows):
                break
        return word, query

    def pull_query(self):
        return None, Queries(self.dice, self.relations, is_pull=True).whole()

    def check_pull(self):
        _, query = self.draw("pull", self.pull_query)
        expected = self.expected(query.sql)
        if expected:
            difference = self.difference(query.pull_sql, expected, query.is_ordered)
            if difference:
                self.fail_pull(query, difference)
            self.note("pull", query, expected)

    def table_query(self):
        return Queries(self.dice, [each for each in self.relations if not each.is_stream]).whole()

    def view_query(self):
        """The word for the view, and its query."""
        dice = self.dice
        streams = [each for each in self.relations if each.is_stream]
        if dice.random() < 0.75:
            return "CTABLE", self.table_query()
        maker = Queries(dice, streams, partners=[self.fixed])
        if dice.random() < 0.4:
            return "STREAM", maker.whole(maker.events)
        shape = dice.choice([maker.grouped, maker.grouped, maker.top_n])
        return "CTABLE", maker.whole(lambda: shape(dice.randrange(2), 600, None))

    def add_view(self, is_plain=False):
        word, query = ("VIEW", self.table_query()) if is_plain else \
            self.draw("kept", self.view_query)
        if not self.expected(query.sql):
            return
        self.view_count += 1
        name = f"v{self.view_count}"
        options = "" if word == "VIEW" else self.placement()
        try:
            # OFFSET 0 keeps PostgreSQL from moving a reader's conditions into the view.
            self.define(name, f"CREATE {word} {name}{options} AS {query.sql}",
                        f"CREATE VIEW {name} AS SELECT * FROM ({query.sql}) q OFFSET 0")
        except RequestError as error:
            if not any(words in error.message for words in REFUSALS):
                self.fail(query.needs, f"CREATE {word} {name} AS {query.sql}", str(error))
            self.seen["event", "refusal"] += 1
            return
        view = query.named(name, is_stream=word == "STREAM", needs=query.needs | {name},
                           features=frozenset(["plain view" if word == "VIEW" else "view"]))
        # PostgreSQL works a view out for each use, so only those near the tables are read again.
        if len(query.needs - {each.name for each in (self.fixed, *self.changing)}) <= 1:
            self.relations.append(view)
        if word != "VIEW":
            self.views.append((view, query))

    def check_views(self):
        self.flush()
        for view, query in self.views:
            expected = self.expected(query.sql)
            sql = f"SELECT * FROM retained({view.name})" if view.is_stream else f"TABLE {view.name}"
            difference = expected and self.difference(sql, expected)
            if difference:
                self.fail_view(view, query, sql, difference)
            if expected:
                self.note("kept", query, expected)

    def parts_of(self, query):
        """Smallest first; none if an agent has died."""
        is_up = all(agent.is_running for agent in self.weir.agents.values())
        return sorted(query.parts, key=lambda each: len(each.text)) if is_up else []

    def fail_pull(self, query, difference):
        """Reports the smallest part of the query that is wrong by itself."""
        for part in self.parts_of(query):
            expected = self.expected(part.sql)
            found = expected and self.difference(part.pull_sql, expected, part.is_ordered)
            if found:
                self.fail(query.needs, part.pull_sql, found)
        self.fail(query.needs, query.pull_sql, difference)

    def fail_view(self, view, query, sql, difference):
        """The same, if a new view of some part is wrong at once. If not, the changes matter."""
        for part in self.parts_of(query):
            create = f"CREATE CTABLE part AS {part.sql}"
            if "error" in self.requests[0].ask({"op": "exec", "sql": create}):
                continue
            self.flush()
            expected = self.expected(part.sql)
            found = expected and self.difference("TABLE part", expected)
            self.execute("DROP CTABLE part")
            if found:
                self.fail(query.needs, f"{create};\nFLUSH;\nTABLE part", found)
        script = [statement for name, statement in self.history if name in view.needs]
        self.report([*script, "FLUSH", sql], difference)

    def fail(self, needs, sql, difference):
        """With the tables' rows as they are now, and not how they came about."""
        script = []
        for name, definition in self.definitions.items():
            if name in needs:
                script.append(definition)
                script += [each for table, each in self.history
                           if table == name and each.startswith("CREATE INDEX")]
                rows = " AS " not in definition and self.postgres.rows(f"TABLE {name}")
                script += [f"INSERT INTO {name} VALUES {values_list(rows)}"] if rows else []
        self.report([*script, "FLUSH", sql], difference)

    def report(self, script, difference):
        path = self.weir.directory / "reproduction.sql"
        path.write_text("".join(f"{statement};\n" for statement in script))
        shown = "".join(f"{line[:200]}...\n" if line.startswith(("INSERT", "UPSERT")) and
                        len(line) > 200 else f"{line};\n" for line in script)
        raise AssertionError(f"seed {self.seed}: {difference}\n{shown}The whole script is {path}")
