"""pg_catalog and information_schema: stock clients are told what PostgreSQL tells them of the same
tables."""

import asyncio
import contextlib
import re

import asyncpg
import psycopg2
import pytest

from harness import Up
from harness.drivers import HOST, PROGRAMS, dsn, java, odbc, psql
from harness.mirroring import Source

TABLES = '''
CREATE TABLE stops (
    route int, gone text, seq smallint, name varchar(40) NOT NULL DEFAULT 'it''s',
    fare numeric(8,2) DEFAULT 1.50, at timestamptz DEFAULT now(), extra jsonb, n int DEFAULT -3,
    open boolean DEFAULT true, since date DEFAULT '2020-01-01', PRIMARY KEY (seq, route));
ALTER TABLE stops DROP COLUMN gone;
CREATE INDEX by_name ON stops (name, fare);
CREATE TABLE "Odd name" ("order" bigint PRIMARY KEY, "A b" real, f float8, n numeric, t text,
                         v varchar, b bytea, u uuid, tm time, ts timestamp, i interval);
CREATE INDEX ON "Odd name" ("A b");
CREATE VIEW named AS SELECT route, name FROM stops;
CREATE MATERIALIZED VIEW fares AS SELECT route, fare FROM stops;
'''
NAMES = ["stops", "Odd name", "named", "fares"]


class Pair:
    """Weir's second agent, which owns nothing, and PostgreSQL, under the same login."""

    def __init__(self, weir, postgres):
        self.weir = weir
        self.version = postgres.server.version
        self.login = {"user": "postgres", "database": postgres.name}
        self.ports = [weir.at("a2").postgres_port, postgres.server.port]

    def agree(self, ask):
        """Returns what `ask(port, **login)` gives on both."""
        ours, theirs = (ask(port, **self.login) for port in self.ports)
        assert ours == theirs
        return ours


@pytest.fixture(scope="module")
def pair(module_deploy, postgres_server):
    weir = module_deploy(Up).start(agents=2)
    weir.sql(TABLES)
    with contextlib.closing(postgres_server.database()) as postgres:
        postgres.sql(TABLES)
        yield Pair(weir, postgres)


def rows_of(query):
    def ask(port, **login):
        with contextlib.closing(psycopg2.connect(dsn(port, **login))) as connection:
            cursor = connection.cursor()
            cursor.execute(query)
            return [column.name for column in cursor.description], cursor.fetchall()
    return ask


@pytest.mark.parametrize("command, shown", [
    (r"\dt", "Odd name"), (r"\d", "materialized view"), (r"\di", "Odd name_A b_idx"),
    (r"\dv", "named"), (r"\dm", "fares"), (r"\dt public.s*", "stops"),
    (r"\dn pg_catalog", "postgres"),
    (r"\d stops", "btree (seq, route)"), (r'\d "Odd name"', 'btree ("order")'),
    (r"\d+ stops", "extended"), (r'\d+ public."Odd name"', "main"), (r"\d named", "View"),
    (r"\d fares", "Materialized view"), (r"\d by_name", "public.stops"),
    (r"\d+ stops_pkey", "primary key"), (r"\df", "(0 rows)"), (r"\df initcap", "text"),
    (r"\dp stops", "Policies"), (r"\dT", "(0 rows)"), (r"\dT pg_catalog.nothing", "(0 rows)"),
    (r"\ds", ""), (r"\dE", ""), (r"\dD", "(0 rows)"), (r"\dd", "(0 rows)"),
    (r"\dX", "(0 rows)"), (r'\dOS "C"', "libc"), (r"\dRs", "(0 rows)"), (r"\dy", "(0 rows)"),
    (r"\db pg_default", "postgres"), (r"\d nothing", ""),
    (r"SELECT *, 1 AS one, ARRAY[n] FROM stops \gdesc", "numeric(8,2)"),
])
def test_psql_describes_as_with_postgres(pair, command, shown):
    def ask(port, **login):
        done = psql(port, input=command, options=["--set=HIDE_TABLEAM=1"], status=None, **login)
        assert "ERROR" not in done.stderr
        return done.stdout, done.stderr
    assert shown in pair.agree(ask)[0]


def test_psql_shows_one_database_and_role_and_the_text_of_views(pair):
    def shown(command):
        return psql(pair.ports[0], command, options=["-At"], user="ann", database="buses").stdout
    assert shown(r"\l") == "buses|ann|UTF8|C|C||libc|\n"
    assert shown(r"\l+").startswith("buses|ann|")
    assert shown(r"\du") == "ann|Superuser|{}\n"
    assert shown(r"\dn") == "public|ann\nweir|ann\n"
    assert shown(r"\dx") == ""
    assert shown(r"\sv named") == \
        "CREATE OR REPLACE VIEW public.named AS\n SELECT route, name FROM stops\n"
    assert "View definition:\n SELECT route, fare FROM stops;" in \
        psql(pair.ports[0], r"\d+ fares").stdout
    assert "relname|name||not null|" in shown(r"\d pg_class")


ODBC_CALLS = [
    ("tables", {"schema": "public"}), ("tables", {"table": "st%", "tableType": "TABLE"}),
    ("getTypeInfo", {}),
    *((call, {"table": name}) for name in NAMES for call in ["columns", "primaryKeys"]),
    *(("statistics", {"table": name}) for name in NAMES[:2]),
    ("foreignKeys", {"table": "stops"}), ("foreignKeys", {"foreignTable": "stops"}),
    ("procedures", {"schema": "public"}),
]


def test_odbc_catalog_functions_answer_as_with_postgres(pair):
    def ask(port, **login):
        with contextlib.closing(odbc(port, **login)) as connection:
            cursor, answers = connection.cursor(), {}
            for call, arguments in ODBC_CALLS:
                rows = getattr(cursor, call)(**arguments).fetchall()
                labels = [column[0] for column in cursor.description]
                answers.setdefault(call, []).extend(
                    {label: cell for label, cell in zip(labels, row) if label != "table oid"}
                    for row in rows)
            return answers
    answers = pair.agree(ask)
    assert {row["table_name"] for row in answers["tables"]} == set(NAMES)
    assert [row["column_name"] for row in answers["primaryKeys"]] == ["seq", "route", "order"]
    assert len(answers["columns"]) == 24
    assert "by_name" in {row["index_name"] for row in answers["statistics"]}


def test_jdbc_metadata_answers_as_with_postgres(pair):
    ours, theirs = (java(PROGRAMS / "Metadata.java", port, *NAMES, **pair.login).stdout
                    for port in pair.ports)

    def lines(output, call):
        """Less PostgreSQL's estimates of sizes."""
        return [re.sub(r"\t(CARDINALITY|PAGES)=[^\t]*", "", line)
                for line in output.splitlines() if line.startswith(call + "\t")]

    assert lines(ours, "failed") == []
    for call in ["result", "getColumns", "getPrimaryKeys", "getIndexInfo", "getBestRowIdentifier",
                 "getTables", "getTableTypes", "getCatalogs", "getTablePrivileges", "limits"]:
        assert lines(ours, call) == lines(theirs, call) != [], call
    for call in ["getImportedKeys", "getExportedKeys", "getFunctions", "getProcedures"]:
        assert lines(ours, call) == lines(theirs, call) == [], call
    assert lines(ours, "getSchemas") == [
        *lines(theirs, "getSchemas"), "getSchemas\tTABLE_SCHEM=weir\tTABLE_CATALOG=null"]
    assert set(lines(ours, "getTypeInfo")) < set(lines(theirs, "getTypeInfo"))
    assert "TYPE_NAME=jsonb" in "".join(lines(ours, "getTypeInfo"))
    assert "ilike" in lines(ours, "keywords")[0]


def test_asyncpg_looks_up_the_types_of_arrays(pair):
    async def ask(port, **login):
        connection = await asyncpg.connect(host=HOST, port=port, **login)
        try:
            row = await connection.fetchrow(
                "SELECT $1::int4[], $2::int8[], $3::timestamp[], indkey::int2[] FROM pg_index "
                "WHERE indexrelid = $4::text::regclass", [1, None], [2**40], [], "stops_pkey")
            await connection.reset()
            return tuple(row)
        finally:
            await connection.close()
    assert pair.agree(lambda port, **login: asyncio.run(ask(port, **login))) == \
        ([1, None], [2**40], [], [3, 1])


OURS = "IN ('stops', 'Odd name', 'named')"


@pytest.mark.parametrize("query", [
    "SELECT * FROM information_schema.schemata WHERE schema_name = 'pg_catalog'",
    f"SELECT * FROM information_schema.tables WHERE table_name {OURS} AND table_name <> 'named' "
    "ORDER BY 3",
    "SELECT * FROM information_schema.columns WHERE table_name IN ('stops', 'Odd name') "
    "ORDER BY table_name, ordinal_position",
    "SELECT table_schema, table_name, check_option FROM information_schema.views "
    f"WHERE table_name {OURS}",
    f"SELECT * FROM information_schema.table_constraints WHERE table_name {OURS} "
    "AND constraint_type = 'PRIMARY KEY' ORDER BY 3",
    f"SELECT * FROM information_schema.key_column_usage WHERE table_name {OURS} ORDER BY 3, 8",
    f"SELECT * FROM information_schema.constraint_column_usage WHERE table_name {OURS} "
    "ORDER BY 3, 4",
    "SELECT * FROM pg_tables WHERE schemaname = current_schema() ORDER BY 2",
    "SELECT * FROM pg_catalog.pg_indexes WHERE schemaname = 'public' ORDER BY 3",
    "SELECT viewname, viewowner FROM pg_views WHERE schemaname = 'public'",
    "SELECT matviewname, hasindexes, ispopulated FROM pg_matviews",
    "SELECT datname, pg_encoding_to_char(encoding) FROM pg_database "
    "WHERE datname = current_database()",
    "SELECT rolname FROM pg_roles WHERE rolname = current_user",
    "SELECT name, setting FROM pg_settings WHERE name IN ('TimeZone', 'max_index_keys') ORDER BY 1",
    "SELECT attrelid::regclass::text, attname, atttypid::regtype, attlen, attnum, atttypmod, "
    "attbyval, attalign, attstorage, attnotnull, atthasdef, attcollation FROM pg_attribute "
    "WHERE attrelid IN ('stops'::regclass, '\"Odd name\"'::regclass, 'by_name'::regclass) "
    "AND attnum > 0 AND NOT attisdropped ORDER BY 1, attnum",
    "SELECT conname, conrelid::regclass, conindid::regclass, conkey, confupdtype, "
    "pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'public'::regnamespace "
    "ORDER BY 1",
    "SELECT 'PUBLIC.Stops'::regclass, 'pg_class'::regclass::oid, to_regclass('none'), "
    "'information_schema.tables'::regclass, 0::regclass, 7::regclass, 'stops'::regclass || '!'",
    "SELECT 'int4[]'::regtype, 'varchar(3)'::regtype::oid, to_regtype('no_such'), "
    "11::regnamespace, 10::regrole, pg_typeof(1.5), pg_typeof(NULL::date), pg_typeof(now())::text",
    "SELECT '{int4,NULL}'::regtype[]::oid[], ARRAY['stops'::regclass]::text[], "
    "array_to_string('{named}'::regclass[] || 'stops'::regclass, ' '), relname FROM pg_class "
    "WHERE oid = ANY('{stops,fares}'::regclass[]) ORDER BY 4",
    "SELECT EXISTS (SELECT FROM information_schema.tables WHERE table_name = 'stops'), "
    "NOT EXISTS (SELECT FROM pg_tables WHERE tablename = 'none')",
    "SELECT has_table_privilege('fares', 'references , Select WITH GRANT OPTION')",
    "SELECT DISTINCT tableoid::regclass FROM pg_type",
    "SELECT format_type(1700, 524294), format_type(1043, NULL), format_type(1015, 9), "
    "format_type(NULL, 1), format_type(1, -1), format_type(0, -1)",
    "SELECT pg_get_indexdef('by_name'::regclass), "
    "pg_get_indexdef('by_name'::regclass, 2, true), "
    "pg_get_indexdef('by_name'::regclass, 3, true), pg_get_indexdef(1), pg_get_viewdef('stops'), "
    "pg_get_constraintdef(1), pg_get_userbyid(1), pg_table_is_visible(1)",
    "SELECT current_schema, current_schemas(true)::text, current_schemas(false)::text, "
    "obj_description('stops'::regclass), has_table_privilege('stops', 'UPDATE'), "
    "has_table_privilege(current_user, 'named', 'select'), has_schema_privilege('public', 'usage')",
    "SELECT pg_size_pretty(n) FROM unnest(ARRAY[0, 10239, 10240, 10485247, 10485248, -20000, "
    "9223372036854775807]) n",
    "SELECT public.stops.route, stops.seq FROM public.stops UNION ALL SELECT 1, 2",
])
def test_a_query_of_the_catalogs_answers_as_postgres_does(pair, query):
    assert pair.agree(rows_of(query))[1]


def test_types_are_described_as_postgres_describes_them(pair):
    query = ("SELECT oid, typname, format_type(oid, NULL), typlen, typbyval, typtype, typcategory, "
             "typispreferred, typdelim, typinput, typoutput, typalign, typstorage, typcollation, "
             "CASE WHEN typlen = -1 THEN typelem END FROM pg_type")
    ours, theirs = (rows_of(query)(port, **pair.login)[1] for port in pair.ports)
    assert len(ours) > 50
    assert set(ours) - set(theirs) == set()


def test_every_catalog_can_be_read_and_has_the_columns_of_its_namesake(pair):
    query = ("SELECT c.oid::regclass::text, string_agg(attname, ' ' ORDER BY attnum) "
             "FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 WHERE "
             "relnamespace::regnamespace::text IN ('pg_catalog', 'information_schema') GROUP BY 1")
    ours, theirs = (dict(rows_of(query)(port, **pair.login)[1]) for port in pair.ports)
    assert len(ours) > 60
    if pair.version == 15:
        assert ours == {name: theirs[name] for name in ours}
    with contextlib.closing(psycopg2.connect(pair.weir.dsn)) as connection:
        cursor = connection.cursor()
        for name, columns in ours.items():
            cursor.execute(f"SELECT * FROM {name}")
            assert [column.name for column in cursor.description] == columns.split()


def test_each_kind_of_relation_is_listed_and_what_is_hidden_is_not(up, upstream):
    weir = up(agents=2)
    upstream.sql("CREATE TABLE orders (id int PRIMARY KEY)")
    Source(weir, upstream).mirror("orders")
    weir.sql("CREATE STREAM events (id int, ts timestamptz) WITH (durability = 'none');"
             "CREATE STREAM large AS SELECT * FROM events WHERE id > 9;"
             "CREATE CTABLE counts AS SELECT id, count(*) FROM events GROUP BY id;"
             "CREATE CTABLE prices (id int PRIMARY KEY) WITH (history = true, agent = 'a2');"
             "CREATE CTABLE hourly RHYTHM INTERVAL '1 hour' AS "
             "SELECT id FROM prices FOR VALID_TIME AS OF rhythm_start")

    def listed(command, *columns):
        lines = psql(weir.postgres_port, command, options=["-At"]).stdout.splitlines()
        return [tuple(line.split("|")[at] for at in columns) for line in lines]

    assert listed(r"\dtm+", 1, 2, 4, 5) == [
        ("counts", "materialized view", "unlogged", "ctable"),
        ("events", "table", "unlogged", "stream"),
        ("hourly", "materialized view", "permanent", "history"),
        ("large", "materialized view", "unlogged", "stream"),
        ("orders", "table", "permanent", "mirror"),
        ("prices", "table", "permanent", "history")]
    system = [name for name, in listed(r"\dt weir.*", 1)]
    assert {"agents", "rejected", "shards"} <= set(system) and "rejected_a2" not in system
    assert listed(r"\d weir.agents", 0)[:2] == [("name",), ("pid",)]
    assert weir.rows("SELECT table_name, table_type, is_insertable_into, "
                     "string_agg(column_name, ' ' ORDER BY ordinal_position) "
                     "FROM information_schema.tables JOIN information_schema.columns "
                     "USING (table_schema, table_name) WHERE table_schema = 'public' "
                     "GROUP BY 1, 2, 3 ORDER BY 1") == [
        ("counts", "VIEW", "NO", "id count"), ("events", "BASE TABLE", "YES", "id ts"),
        ("hourly", "VIEW", "NO", "id"), ("large", "VIEW", "NO", "id ts"),
        ("orders", "BASE TABLE", "NO", "id"),
        ("prices", "BASE TABLE", "YES", "id")]
    assert weir.rows("SELECT has_table_privilege('orders', 'INSERT'), "
                     "has_table_privilege('events', 'INSERT'), "
                     "has_table_privilege('events', 'DELETE')") == [("f", "t", "f")]


def test_a_mirrors_columns_stay_in_order_when_one_changes_its_type(weir, upstream):
    upstream.sql("CREATE TABLE t (a int, b int, id int PRIMARY KEY)")
    source = Source(weir, upstream)
    source.mirror("t")
    upstream.sql("ALTER TABLE t ALTER a TYPE date USING NULL")
    weir.sql("ALTER CTABLE t RESYNC")
    source.check("t")
    assert weir.rows("SELECT attname, atttypid::regtype, attnum = ANY(indkey) FROM pg_attribute "
                     "JOIN pg_index ON indrelid = attrelid WHERE attrelid = 't'::regclass "
                     "ORDER BY attnum") == [
        ("a", "date", "f"), ("b", "integer", "f"), ("id", "integer", "t")]


def test_oids_outlast_other_changes_and_a_prepared_statement_sees_those(weir):
    oids = "SELECT relname, oid FROM pg_class WHERE relnamespace = 'public'::regnamespace"
    weir.sql("CREATE CTABLE a (id int PRIMARY KEY); CREATE CTABLE b (id int PRIMARY KEY, v int);"
             "CREATE INDEX first ON b (v); CREATE INDEX second ON b (v, id)")
    before = dict(weir.rows(oids))
    with contextlib.closing(psycopg2.connect(weir.dsn)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(f"PREPARE listing AS {oids}")
        for _ in range(3):
            cursor.execute("EXECUTE listing")
        weir.sql("DROP CTABLE a; DROP INDEX first; ALTER CTABLE b RENAME TO c")
        cursor.execute("EXECUTE listing")
        after = {name: str(oid) for name, oid in cursor.fetchall()}
    assert after == {"c": before["b"], "c_pkey": before["b_pkey"], "second": before["second"]}
    weir.server.restart()
    assert dict(weir.rows(oids)) == after


def test_a_users_relation_hides_a_catalog_and_a_plain_view_may_read_one(weir):
    weir.sql("CREATE VIEW mine AS SELECT tablename FROM pg_tables WHERE schemaname = 'public';"
             "CREATE CTABLE pg_tables (id int PRIMARY KEY); INSERT INTO pg_tables VALUES (7)")
    assert weir.rows("SELECT * FROM pg_tables") == [("7",)]
    assert weir.rows("SELECT * FROM mine") == [("pg_tables",)]
    assert weir.rows("SELECT oid::regclass FROM pg_class WHERE relname = 'pg_tables' "
                     "ORDER BY oid") == [("pg_catalog.pg_tables",), ("pg_tables",)]


@pytest.mark.parametrize("statement, code, words", [
    ("DELETE FROM pg_class", "42501", "system catalog"),
    ("CREATE CTABLE pg_catalog.t (id int PRIMARY KEY)", "42501", "system catalogs"),
    ("CREATE CTABLE kept AS SELECT relpages FROM pg_class, stops", "0A000", "reads the catalog"),
    ("CREATE CTABLE kept AS SELECT to_regclass(name)::text FROM stops", "0A000", "to_regclass"),
    ("SELECT * FROM information_schema.colums", "42P01", '"information_schema.columns"?'),
    ("SELECT 'none'::regclass FROM stops", "42P01", '"none" does not exist'),
    ("SELECT 'other.stops'::regclass", "3F000", '"other" does not exist'),
    ("SELECT 'a b'::regclass", "42602", "invalid name"),
    ("SELECT 'int; x'::regtype", "42704", "does not exist"),
    pytest.param("WITH a AS (SELECT 1 FROM information_schema.columns), "
                 f"b AS ({' UNION ALL '.join(['SELECT * FROM a'] * 20)}) "
                 + " UNION ALL ".join(["SELECT * FROM b"] * 20), "54000", "from the catalogs",
                 id="a catalog is named 400 times"),
    ("SELECT has_table_privilege('stops', 'select, selects')", "22023", '"selects"'),
    ("SELECT format_type(1)", "42883", "does not take 1 argument"),
])
def test_a_misuse_is_refused_with_its_cause(pair, statement, code, words):
    said = pair.weir.error(statement)
    assert code in said and words in said
