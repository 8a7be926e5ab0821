#include "replication/postgres/describe.h"

#include <xxhash.h>

#include "replication/postgres/row_builder.h"

#define SCHEMA_PUBLICATIONS_VERSION 150000

/* $1 is the schema, $2 the table and $3 the publication. A row's xmin changes with each update of
 * it, so it gives away a change that has since been undone. Types from oid 16384 on are users'. */
static const char PARTS[] =
    "PREPARE weir_describe (name, name, name) AS WITH RECURSIVE"
    " t AS (SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    "   WHERE n.nspname = $1 AND c.relname = $2),"
    " p AS (SELECT p.xmin AS version, p.*, to_jsonb(p) ->> 'pubgencols' = 's' AS generated"
    "   FROM pg_publication p WHERE pubname = $3),"
    " a AS (SELECT xmin AS version, attnum, attname, atttypid, atttypmod, attgenerated,"
    "   CASE WHEN atthasmissing THEN array_to_string(attmissingval, '') END AS missing"
    "   FROM pg_attribute WHERE attrelid = (SELECT oid FROM t) AND attnum > 0"
    "   AND NOT attisdropped),"
    " below (oid, version) AS (SELECT inhrelid, xmin::text FROM pg_inherits"
    "   WHERE inhparent = (SELECT oid FROM t WHERE relkind = 'p') UNION ALL"
    "   SELECT inhrelid, i.xmin::text FROM pg_inherits i JOIN below ON inhparent = below.oid),"
    " above (oid, version) AS (SELECT inhparent, xmin FROM pg_inherits"
    "   WHERE inhrelid = (SELECT oid FROM t WHERE relispartition) UNION ALL"
    "   SELECT inhparent, i.xmin FROM pg_inherits i JOIN above ON inhrelid = above.oid),"
    " tree AS (SELECT c.*, version, k.*, (SELECT array_agg(attname ORDER BY"
    "   attname) FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (k.numbers)) AS key"
    "   FROM (SELECT oid, NULL AS version FROM t UNION ALL SELECT * FROM below) member,"
    "   LATERAL (SELECT oid, relkind, relpersistence, relreplident, relfilenode FROM pg_class"
    "     WHERE oid = member.oid OFFSET 0) c"
    "   LEFT JOIN LATERAL (SELECT indimmediate, (indkey::int2[])[0:indnkeyatts - 1] AS numbers,"
    /* A key that was dropped and made again may have had duplicates meanwhile. A constraint keeps
     * its oid through REINDEX CONCURRENTLY, which an index does not. */
    "     coalesce((SELECT oid FROM pg_constraint WHERE conrelid = c.oid AND conindid = indexrelid"
    "       AND contype IN ('p', 'u')), indexrelid) AS enforcer"
    "     FROM pg_index WHERE indrelid = c.oid AND CASE relreplident WHEN 'i' THEN indisreplident"
    "     ELSE indisprimary END OFFSET 0) k ON true),"
    " root AS (SELECT * FROM tree WHERE version IS NULL),"
    " based (attnum, oid, modifier, depth) AS (SELECT attnum, atttypid, atttypmod, 0 FROM a"
    "   UNION ALL SELECT attnum, typbasetype, greatest(modifier, typtypmod), depth + 1 FROM based,"
    "   LATERAL (SELECT * FROM pg_type WHERE oid = based.oid AND typtype = 'd' OFFSET 0) y),"
    " used (oid) AS (SELECT atttypid FROM a WHERE atttypid >= 16384 UNION SELECT part FROM used,"
    "   LATERAL (SELECT unnest(ARRAY[typbasetype, typelem] || ARRAY(SELECT atttypid FROM"
    "     pg_attribute WHERE attrelid = typrelid AND attnum > 0) || ARRAY(SELECT rngsubtype FROM"
    "     pg_range WHERE rngtypid = used.oid)) AS part FROM pg_type WHERE oid = used.oid) y"
    "   WHERE part >= 16384),"
    " listed AS (SELECT r.oid, prrelid AS member, coalesce(to_jsonb(r) ->> 'prqual',"
    "   to_jsonb(r) ->> 'prattrs') IS NOT NULL AS is_partial FROM pg_publication_rel r"
    "   WHERE prpubid = (SELECT oid FROM p)"
    "   AND prrelid = ANY (ARRAY(SELECT oid FROM t UNION ALL SELECT oid FROM above))";

static const char BY_SCHEMA[] =
    " UNION ALL SELECT s.oid, c.oid, false FROM pg_publication_namespace s JOIN pg_class c"
    "   ON relnamespace = pnnspid WHERE pnpubid = (SELECT oid FROM p)"
    "   AND c.oid = ANY (ARRAY(SELECT oid FROM t UNION ALL SELECT oid FROM above))";

static const char ANSWER[] =
    "), facts AS MATERIALIZED (SELECT t.oid, t.relfilenode, t.relnatts, t.relkind,"
    " t.relpersistence = 'p' AND t.oid >= 16384 AS is_logged, t.relreplident, root.indimmediate,"
    " (SELECT string_agg(attnum || ':' || version, ' ' ORDER BY attnum) FROM a) AS versions,"
    " concat(root.numbers, root.enforcer, (SELECT string_agg(concat_ws(':', oid, version,"
    "   relfilenode), ' ' ORDER BY oid)"
    "   FROM tree WHERE version IS NOT NULL), (SELECT string_agg(concat("
    "   ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = used.oid ORDER BY pg_enum.oid),"
    "   ARRAY(SELECT atttypid FROM pg_attribute WHERE attnum > 0 AND attrelid = (SELECT typrelid"
    "     FROM pg_type WHERE oid = used.oid) ORDER BY attnum)), ' ' ORDER BY oid) FROM used)) AS v,"
    " concat_ws(' ', p.oid, p.version, ARRAY(SELECT oid FROM listed ORDER BY oid),"
    /* A table that is not listed by name is out of the publication while it is unlogged, detached
     * or in another schema. The first leaves no trace but a new file. */
    "   (SELECT concat(t.relfilenode, ARRAY(SELECT version FROM above ORDER BY oid),"
    "     ARRAY(SELECT xmin FROM pg_depend WHERE classid = 'pg_class'::regclass"
    "       AND objid = ANY (ARRAY(SELECT t.oid UNION ALL SELECT oid FROM above))"
    "       AND refclassid = 'pg_namespace'::regclass ORDER BY objid))"
    "     WHERE NOT EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid"
    "       AND prrelid = t.oid))) AS membership,"
    " p.puballtables OR EXISTS (SELECT FROM listed WHERE member = t.oid OR NOT p.pubviaroot)"
    "   AS is_published,"
    " p.pubviaroot AND t.relispartition AND (p.puballtables"
    "   OR EXISTS (SELECT FROM listed WHERE member <> t.oid)) AS is_covered,"
    " EXISTS (SELECT FROM listed WHERE is_partial) AS is_partial, p.pubviaroot,"
    " coalesce(p.generated, current_setting('server_version_num')::int >= 180000"
    "   AND p.oid IS NULL) AS sends_generated,"
    " (SELECT min(oid::regclass::text) FROM tree WHERE version IS NOT NULL AND relkind <> 'p'"
    "   AND NOT (relkind = 'r' AND relpersistence = 'p' AND (relreplident = 'f'"
    "   OR relreplident <> 'n' AND key IS NOT DISTINCT FROM root.key))) AS unfit_partition,"
    " has_table_privilege(t.oid, 'SELECT') AND has_schema_privilege(t.relnamespace, 'USAGE')"
    "   AS may_read, row_security_active(t.oid), pg_has_role(t.relowner, 'USAGE') AS is_owner,"
    " quote_ident(current_user) AS role, root.numbers FROM t CROSS JOIN root LEFT JOIN p ON true)"
    " SELECT attnum, attname, atttypid, base.oid, modifier, array_position(numbers, attnum),"
    " missing, attgenerated, facts.* FROM facts LEFT JOIN a ON true LEFT JOIN (SELECT DISTINCT ON"
    " (attnum) * FROM based ORDER BY attnum, depth DESC) base USING (attnum) ORDER BY attnum";

/* The answer has a row for each column. The facts of the table are repeated in each. */
enum {
    NUMBER,
    NAME,
    COLUMN_TYPE_OID,
    BASE_OID,
    MODIFIER,
    KEY_POSITION,
    MISSING,
    GENERATED,
    OID,
    FILE_NODE,
    LAST_NUMBER,
    KIND,
    IS_LOGGED,
    IDENTITY,
    IS_IMMEDIATE,
    COLUMN_VERSIONS,
    VALUES,
    MEMBERSHIP,
    IS_PUBLISHED,
    IS_COVERED,
    IS_PARTIAL,
    IS_VIA_ROOT,
    SENDS_GENERATED,
    UNFIT_PARTITION,
    MAY_READ,
    HAS_ROW_SECURITY,
    IS_OWNER,
    ROLE,
};

bool pg_describe_prepare(pg_connection *connection, error *err)
{
    /* Planning or compiling the statement would take many times as long as running it. */
    const bool has_schemas = PQserverVersion(pg_raw(connection)) >= SCHEMA_PUBLICATIONS_VERSION;
    char *sql = memory_printf("SET jit = off; SET plan_cache_mode = force_generic_plan; %s%s%s",
                              PARTS, has_schemas ? BY_SCHEMA : "", ANSWER);
    const bool ok = pg_execute(connection, sql, err);
    free(sql);
    return ok;
}

static const char *fact(const PGresult *answer, int which)
{
    return PQgetvalue(answer, 0, which);
}

static bool holds(const PGresult *answer, int which)
{
    return *fact(answer, which) == 't';
}

static int64_t number_at(const PGresult *answer, int row, int which)
{
    return strtoll(PQgetvalue(answer, row, which), NULL, 10);
}

static uint64_t digest_of(const PGresult *answer, int which)
{
    return XXH3_64bits(fact(answer, which), (size_t)PQgetlength(answer, 0, which));
}

static void read_columns(pg_description *self, const PGresult *answer)
{
    for (int row = 0; row < PQntuples(answer) && !PQgetisnull(answer, row, NUMBER); row++) {
        const char *name = arena_strdup(self->memory, PQgetvalue(answer, row, NAME));
        const char generated = *PQgetvalue(answer, row, GENERATED);
        const int key_position = (int)number_at(answer, row, KEY_POSITION);
        if (generated && !(generated == 's' && holds(answer, SENDS_GENERATED))) {
            self->left_out = self->left_out
                                 ? arena_printf(self->memory, "%s, \"%s\"", self->left_out, name)
                                 : arena_printf(self->memory, "\"%s\"", name);
            if (key_position > 0)
                self->problem = arena_printf(
                    self->memory,
                    "the key of table %s has the generated column \"%s\", which PostgreSQL does "
                    "not send; choose other columns with REPLICA IDENTITY USING INDEX",
                    self->quoted_name, name);
            continue;
        }
        self->sends_generated |= generated != 0;
        ARENA_PUSH(
            self->memory, self->columns,
            (pg_column){
                .number = (int)number_at(answer, row, NUMBER),
                .type_oid = (uint32_t)number_at(answer, row, COLUMN_TYPE_OID),
                .name = name,
                .type = pg_mirrored_type((uint32_t)number_at(answer, row, BASE_OID),
                                         (int32_t)number_at(answer, row, MODIFIER)),
                .key_position = key_position,
                .missing = PQgetisnull(answer, row, MISSING)
                               ? NULL
                               : arena_strdup(self->memory, PQgetvalue(answer, row, MISSING)),
            });
    }
}

static const char *find_table_problem(const pg_description *self, const PGresult *answer)
{
    const char *name = self->quoted_name;
    if (*fact(answer, KIND) != 'r' && !self->is_partitioned)
        return arena_printf(self->memory,
                            "%s is not a table, so its changes are not logged; mirror the tables "
                            "behind it",
                            name);
    if (!holds(answer, IS_LOGGED))
        return arena_printf(self->memory,
                            "table %s is unlogged, temporary or a system table, so its changes are "
                            "not published; run ALTER TABLE %s SET LOGGED",
                            name, name);
    if (!holds(answer, IS_IMMEDIATE))
        return arena_printf(self->memory,
                            "table %s has no key%s; add a primary key, or run ALTER TABLE %s "
                            "REPLICA IDENTITY USING INDEX with a unique index on NOT NULL columns",
                            name, *fact(answer, IS_IMMEDIATE) ? " but a deferrable one" : "", name);
    if (*fact(answer, IDENTITY) == 'n')
        return arena_printf(self->memory,
                            "table %s does not log its key; run ALTER TABLE %s REPLICA IDENTITY "
                            "DEFAULT",
                            name, name);
    if (*fact(answer, UNFIT_PARTITION))
        return arena_printf(self->memory,
                            "partition %s does not log the key of table %s; make it an ordinary "
                            "logged table with the same REPLICA IDENTITY, or with FULL",
                            fact(answer, UNFIT_PARTITION), name);
    return NULL;
}

static const char *find_publication_problem(const pg_description *self, const PGresult *answer,
                                            const pg_names *names)
{
    const char *name = self->quoted_name, *publication = names->quoted_publication;
    if (holds(answer, IS_COVERED))
        return arena_printf(self->memory,
                            "the changes of partition %s are published as those of its root; "
                            "mirror the root, or use another source",
                            name);
    if (holds(answer, IS_PARTIAL))
        return arena_printf(self->memory,
                            "publication %s has only some rows or columns of table %s; list it "
                            "there without a WHERE clause or a column list",
                            publication, name);
    if (names->owns_publication)
        return NULL;
    if (!self->is_published)
        return arena_printf(self->memory,
                            "table %s is not in publication %s; run ALTER PUBLICATION %s ADD TABLE "
                            "%s",
                            name, publication, publication, name);
    if (self->is_partitioned && !holds(answer, IS_VIA_ROOT))
        return arena_printf(self->memory,
                            "table %s is partitioned; run ALTER PUBLICATION %s SET "
                            "(publish_via_partition_root = true)",
                            name, publication);
    return NULL;
}

static const char *find_copy_problem(const pg_description *self, const PGresult *answer)
{
    const char *name = self->quoted_name, *role = fact(answer, ROLE);
    if (!holds(answer, MAY_READ))
        return arena_printf(self->memory,
                            "role %s may not read table %s; run GRANT SELECT ON %s TO %s, and "
                            "grant it USAGE on the schema",
                            role, name, name, role);
    if (holds(answer, HAS_ROW_SECURITY))
        return arena_printf(self->memory,
                            "row security hides rows of table %s from role %s; run ALTER ROLE %s "
                            "BYPASSRLS",
                            name, role, role);
    if (!self->is_published && !holds(answer, IS_OWNER))
        return arena_printf(self->memory,
                            "only its owner may publish table %s; make role %s the owner or a "
                            "member of it, or have the owner create a publication and name that "
                            "in CREATE SOURCE ... WITH (publication = '...')",
                            name, role);
    return NULL;
}

static void read_answer(pg_description *self, const PGresult *answer, const pg_names *names)
{
    if (PQntuples(answer) == 0) {
        self->problem = arena_printf(self->memory, "table %s does not exist in the database",
                                     self->quoted_name);
        return;
    }
    self->oid = (uint32_t)number_at(answer, 0, OID);
    self->file = (uint32_t)number_at(answer, 0, FILE_NODE);
    self->last_number = (int)number_at(answer, 0, LAST_NUMBER);
    self->columns_digest = digest_of(answer, COLUMN_VERSIONS);
    self->values_digest = digest_of(answer, VALUES);
    self->publication_digest = digest_of(answer, MEMBERSHIP);
    self->is_partitioned = *fact(answer, KIND) == 'p';
    self->is_published = holds(answer, IS_PUBLISHED);
    self->problem = find_table_problem(self, answer);
    if (!self->problem)
        self->problem = find_publication_problem(self, answer, names);
    self->copy_problem = find_copy_problem(self, answer);
    read_columns(self, answer);
}

pg_description *pg_describe(pg_connection *connection, const pg_names *names,
                            const relation *mirror, error *err)
{
    const char *schema_name = mirror->outside.schema_name ? mirror->outside.schema_name : "public";
    const char *const arguments[] = {schema_name, mirror->outside.table_name, names->publication};
    buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        buffer_append_string(&text, i == 0 ? "EXECUTE weir_describe (" : ", ");
        pg_quote_text(&text, arguments[i]);
    }
    buffer_append_char(&text, ')');
    PGresult *answer = pg_query(connection, buffer_string(&text), NULL, 0, err);
    pg_description *self = answer ? pg_description_new() : NULL;
    if (self) {
        text.size = 0;
        pg_quote_name(&text, schema_name);
        buffer_append_char(&text, '.');
        pg_quote_name(&text, mirror->outside.table_name);
        self->quoted_name = arena_strdup(self->memory, buffer_string(&text));
        read_answer(self, answer, names);
    }
    PQclear(answer);
    buffer_free(&text);
    return self;
}
