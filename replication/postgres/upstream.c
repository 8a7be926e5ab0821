#include "replication/postgres/upstream.h"

#include <inttypes.h>
#include <stdio.h>

#define SQLSTATE_NO_PRIVILEGE "42501"
#define SQLSTATE_IN_USE "55006"
#define SQLSTATE_LOCKED "55P03"

#define GENERATED_COLUMNS_VERSION 180000
#define SLOT_TRIES 250
#define SLOT_PAUSE_US (20 * MILLISECOND_US)

static bool take_name(const outside_option *option, char *out, error *err)
{
    if (!*option->text || strlen(option->text) > MAX_NAME_BYTES)
        return error_set(err, SQLSTATE_BAD_PARAMETER, "option %s must be a name of 1 to %d bytes",
                         option->name, MAX_NAME_BYTES);
    snprintf(out, MAX_NAME_BYTES + 1, "%s", option->text);
    return true;
}

bool pg_names_of(const connector *source, pg_names *out, error *err)
{
    const relation *definition = connector_definition(source);
    *out = (pg_names){.owns_slot = true, .owns_publication = true};
    snprintf(out->own, sizeof out->own, "weir_%016" PRIx64 "_%" PRIu64,
             connector_cluster_id(source), definition->id);
    memcpy(out->slot, out->own, sizeof out->own);
    memcpy(out->publication, out->own, sizeof out->own);
    VECTOR_EACH (option, definition->outside.options) {
        const bool is_slot = strcmp(option->name, "slot") == 0;
        if (!is_slot && strcmp(option->name, "publication") != 0)
            return error_set(err, SQLSTATE_BAD_PARAMETER,
                             "a PostgreSQL source has no option \"%s\"; it takes agent, slot and "
                             "publication",
                             option->name);
        if (!take_name(option, is_slot ? out->slot : out->publication, err))
            return false;
        *(is_slot ? &out->owns_slot : &out->owns_publication) = false;
    }
    if (out->slot[strspn(out->slot, "abcdefghijklmnopqrstuvwxyz0123456789_")])
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "a slot's name has only lower-case letters, digits and underscores");
    buffer quoted = {0};
    pg_quote_name(&quoted, out->publication);
    snprintf(out->quoted_publication, sizeof out->quoted_publication, "%s", buffer_string(&quoted));
    buffer_free(&quoted);
    return true;
}

static const char SURVEY[] =
    "SELECT current_setting('wal_level'), pg_is_in_recovery(), quote_ident(current_user),"
    " quote_ident(datname), has_database_privilege(d.oid, 'CREATE'),"
    " (SELECT system_identifier FROM pg_control_system()), d.oid, p.oid,"
    " CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_flush_lsn() END,"
    " pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot, slot_name IS NOT NULL,"
    " plugin = 'pgoutput' AND datoid = d.oid AND restart_lsn IS NOT NULL AND wal_status <> 'lost'"
    "   AND to_jsonb(s) ->> 'invalidation_reason' IS NULL, confirmed_flush_lsn,"
    " current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots)"
    " FROM pg_database d LEFT JOIN pg_publication p ON pubname = $1"
    " LEFT JOIN pg_replication_slots s ON slot_name = $2 WHERE datname = current_database()";

enum {
    WAL_LEVEL,
    IS_STANDBY,
    ROLE,
    DATABASE,
    MAY_CREATE,
    SYSTEM_ID,
    DATABASE_OID,
    PUBLICATION_OID,
    FLUSHED,
    HAS_ALL_ACTIONS,
    IS_VIA_ROOT,
    HAS_SLOT,
    IS_SLOT_USABLE,
    CONFIRMED,
    FREE_SLOTS,
};

static const char *fact(const PGresult *answer, int which)
{
    return PQgetvalue(answer, 0, which);
}

static bool holds(const PGresult *answer, int which)
{
    return *fact(answer, which) == 't';
}

static bool check_server(const PGresult *answer, error *err)
{
    if (strcmp(fact(answer, WAL_LEVEL), "logical") != 0)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "the server's wal_level is %s; run ALTER SYSTEM SET wal_level = logical "
                         "and restart PostgreSQL",
                         fact(answer, WAL_LEVEL));
    if (holds(answer, IS_STANDBY))
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "the server is a standby; connect the source to the primary");
    return true;
}

static bool check_publication(const PGresult *answer, const pg_names *names, const pg_survey *found,
                              error *err)
{
    const char *name = names->quoted_publication;
    const bool exists = found->identity.publication_oid != 0;
    if (names->owns_publication)
        return exists || holds(answer, MAY_CREATE) ||
               error_set(err, SQLSTATE_NO_PRIVILEGE,
                         "role %s may not create a publication; run GRANT CREATE ON DATABASE %s TO "
                         "%s, or name one that exists in WITH (publication = '...')",
                         fact(answer, ROLE), fact(answer, DATABASE), fact(answer, ROLE));
    if (!exists)
        return error_set(err, SQLSTATE_NO_OBJECT,
                         "publication %s does not exist in database %s; run CREATE PUBLICATION %s "
                         "FOR TABLE ...",
                         name, fact(answer, DATABASE), name);
    if (!found->publishes_all)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "publication %s leaves out some kinds of change; run ALTER PUBLICATION %s "
                         "SET (publish = 'insert, update, delete, truncate')",
                         name, name);
    return true;
}

static bool check_slot(const pg_names *names, const pg_survey *found, error *err)
{
    if (names->owns_slot || found->is_slot_usable)
        return true;
    return error_set(err, found->has_slot ? SQLSTATE_WRONG_STATE : SQLSTATE_NO_OBJECT,
                     "replication slot \"%s\" %s run SELECT "
                     "pg_create_logical_replication_slot('%s', 'pgoutput') in this database",
                     names->slot,
                     found->has_slot ? "is invalidated, or is of another plugin or database; drop "
                                       "it, and"
                                     : "does not exist;",
                     names->slot);
}

bool pg_survey_take(pg_connection *connection, const pg_names *names, pg_survey *out, error *err)
{
    PGresult *answer =
        pg_query(connection, SURVEY, (const char *[]){names->publication, names->slot}, 2, err);
    if (!answer)
        return false;
    bool ok = PQntuples(answer) == 1 ||
              error_set(err, SQLSTATE_PROTOCOL, "PostgreSQL does not know its own database");
    if (ok)
        *out = (pg_survey){
            .identity = {strtoull(fact(answer, SYSTEM_ID), NULL, 10),
                         (uint32_t)strtoul(fact(answer, DATABASE_OID), NULL, 10),
                         (uint32_t)strtoul(fact(answer, PUBLICATION_OID), NULL, 10)},
            .flushed = pg_lsn_parse(fact(answer, FLUSHED)),
            .publishes_all = holds(answer, HAS_ALL_ACTIONS) &&
                             (holds(answer, IS_VIA_ROOT) || !names->owns_publication),
            .has_slot = holds(answer, HAS_SLOT),
            .is_slot_usable = holds(answer, IS_SLOT_USABLE),
            .confirmed = pg_lsn_parse(fact(answer, CONFIRMED)),
            .free_slots = strtoll(fact(answer, FREE_SLOTS), NULL, 10),
        };
    ok = ok && check_server(answer, err) && check_publication(answer, names, out, err) &&
         check_slot(names, out, err);
    PQclear(answer);
    return ok;
}

/* Frees the statement. */
static bool execute(pg_connection *connection, char *sql, error *err)
{
    const bool ok = pg_execute(connection, sql, err);
    free(sql);
    return ok;
}

bool pg_publication_ensure(pg_connection *connection, const pg_names *names, pg_survey *survey,
                           error *err)
{
    if (survey->publishes_all)
        return true;
    const bool exists = survey->identity.publication_oid != 0;
    const bool has_generated = PQserverVersion(pg_raw(connection)) >= GENERATED_COLUMNS_VERSION;
    char *sql = memory_printf("%s PUBLICATION %s %s (publish = 'insert, update, delete, truncate', "
                              "publish_via_partition_root = true%s)",
                              exists ? "ALTER" : "CREATE", names->quoted_publication,
                              exists ? "SET" : "WITH",
                              has_generated ? ", publish_generated_columns = stored" : "");
    return execute(connection, sql, err) && pg_survey_take(connection, names, survey, err);
}

bool pg_publication_keep(pg_connection *connection, const pg_names *names, const uint32_t *oids,
                         size_t count, bool *is_done, error *err)
{
    *is_done = true;
    if (!names->owns_publication)
        return true;
    buffer kept = {0};
    buffer_append_string(&kept, "{0");
    for (size_t i = 0; i < count; i++)
        buffer_printf(&kept, ",%u", oids[i]);
    buffer_append_char(&kept, '}');
    PGresult *others =
        pg_query(connection,
                 "SELECT prrelid::regclass FROM pg_publication_rel JOIN pg_publication p"
                 " ON p.oid = prpubid WHERE pubname = $1 AND prrelid <> ALL ($2::oid[])",
                 (const char *[]){names->publication, buffer_string(&kept)}, 2, err);
    buffer_free(&kept);
    bool ok = others != NULL;
    for (int i = 0; ok && i < PQntuples(others); i++) {
        char *sql =
            memory_printf("SET LOCAL lock_timeout = '20ms'; ALTER PUBLICATION %s DROP TABLE "
                          "ONLY %s",
                          names->quoted_publication, PQgetvalue(others, i, 0));
        if (!execute(connection, sql, err)) {
            *is_done = false;
            ok = error_is(err, SQLSTATE_LOCKED) || error_is(err, SQLSTATE_NO_RELATION);
        }
    }
    PQclear(others);
    return ok;
}

bool pg_publication_drop(pg_connection *connection, const pg_names *names, error *err)
{
    return !names->owns_publication ||
           execute(connection,
                   memory_printf("DROP PUBLICATION IF EXISTS %s", names->quoted_publication), err);
}

bool pg_wait_for_slot(connector *source, int *tries, error *err)
{
    if (!error_is(err, SQLSTATE_IN_USE) || ++*tries > SLOT_TRIES)
        return false;
    clock_source *clock = connector_host(source)->clock;
    const int64_t until_us = clock_steady_us(clock) + SLOT_PAUSE_US;
    while (clock_steady_us(clock) < until_us)
        if (!connector_wait(source, NULL, 0, until_us, err))
            return false;
    return true;
}

bool pg_slots_drop(connector *source, pg_connection *connection, const pg_names *names,
                   bool own_too, error *err)
{
    /* A session that waits to create a slot does not notice that its client has gone. */
    char *sql = memory_printf(
        "SELECT pg_terminate_backend(pid) FROM pg_replication_slots JOIN pg_stat_activity"
        " ON pid = active_pid WHERE usename = current_user AND (starts_with(slot_name, '%s_')"
        " OR slot_name = '%s'); SELECT pg_drop_replication_slot(slot_name)"
        " FROM pg_replication_slots WHERE starts_with(slot_name, '%s_') OR slot_name = '%s'",
        names->own, own_too ? names->own : "", names->own, own_too ? names->own : "");
    bool ok;
    int tries = 0;
    /* A temporary slot goes with its session, perhaps just as it is being dropped. */
    while (!(ok = pg_execute(connection, sql, err)) &&
           (error_is(err, SQLSTATE_NO_OBJECT) ? ++tries <= SLOT_TRIES
                                              : pg_wait_for_slot(source, &tries, err)))
        continue;
    free(sql);
    return ok;
}

static bool ask_position(pg_connection *connection, const char *sql, pg_lsn *out, error *err)
{
    PGresult *answer = pg_query(connection, sql, NULL, 0, err);
    const bool ok = answer != NULL;
    *out = ok && PQntuples(answer) == 1 ? pg_lsn_parse(fact(answer, 0)) : 0;
    PQclear(answer);
    return ok;
}

bool pg_log_flushed(pg_connection *connection, pg_lsn *out, error *err)
{
    return ask_position(connection, "SELECT pg_current_wal_flush_lsn()", out, err);
}

bool pg_log_now(pg_connection *connection, int64_t *time_us, pg_lsn *end, error *err)
{
    PGresult *answer = pg_query(connection,
                                "SELECT (extract(epoch FROM statement_timestamp()) * 1e6)::int8,"
                                " pg_current_wal_insert_lsn()",
                                NULL, 0, err);
    if (!answer)
        return false;
    *time_us = strtoll(fact(answer, 0), NULL, 10);
    *end = pg_lsn_parse(fact(answer, 1));
    PQclear(answer);
    return true;
}

bool pg_log_barrier(pg_connection *connection, pg_lsn *out, error *err)
{
    if (!ask_position(connection,
                      "SELECT at FROM pg_current_wal_insert_lsn() at"
                      " WHERE at <= pg_current_wal_flush_lsn()",
                      out, err))
        return false;
    if (*out)
        return true;
    /* The server sends only what is on disk, which an asynchronous commit may not be. A commit of
     * our own puts it there: at once if it wrote something, and else within wal_writer_delay. */
    return ask_position(connection,
                        "SET LOCAL synchronous_commit = local;"
                        " SELECT pg_logical_emit_message(true, 'weir', '')",
                        out, err) ||
           (error_is(err, SQLSTATE_NO_PRIVILEGE) &&
            ask_position(connection, "SELECT pg_current_wal_insert_lsn(), pg_current_xact_id()",
                         out, err));
}
