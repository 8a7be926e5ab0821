#include "replication/postgres/source.h"

#include "replication/postgres/describe.h"
#include "replication/postgres/session.h"

/* Sessions that end sooner than this, one after another, are kept this far apart. */
#define SHORTEST_SESSION_US (100 * MILLISECOND_US)
#define QUICK_STARTS 10

static bool check_slot_is_unshared(const connector *self, const relation *draft, error *err)
{
    const char *slot = relation_outside_option(draft, "slot");
    VECTOR_EACH (each, connector_catalog(self)->relations) {
        const relation *other = *each;
        const char *its = relation_outside_option(other, "slot");
        if (slot && its && other->kind == RELATION_SOURCE &&
            strcmp(other->name, draft->name) != 0 && strcmp(its, slot) == 0 &&
            strcmp(other->outside.address, draft->outside.address) == 0)
            return error_set(err, SQLSTATE_DUPLICATE_OBJECT,
                             "source %s reads slot \"%s\" already, and a slot has one reader; "
                             "name another",
                             other->name, slot);
    }
    return true;
}

static bool check_free_slots(const pg_survey *found, int64_t needed, error *err)
{
    return found->free_slots >= needed ||
           error_set(err, SQLSTATE_LIMIT,
                     "the server has too few free replication slots: a source keeps one, and uses "
                     "another to start a copy; drop a slot that is not used, or raise "
                     "max_replication_slots and restart PostgreSQL");
}

static bool prepare_source(connector *self, relation *draft, const pg_names *names,
                           pg_connection *connection, buffer *notice, error *err)
{
    pg_survey found;
    const bool is_new = !catalog_find(connector_catalog(self), draft->name);
    if (!(draft->outside.address = pg_public_address(draft->outside.secret, draft->memory, err)) ||
        !check_slot_is_unshared(self, draft, err) ||
        !pg_survey_take(connection, names, &found, err) ||
        (is_new && !check_free_slots(&found, 1 + names->owns_slot, err)))
        return false;
    if (!is_new && names->owns_slot && !found.has_slot)
        buffer_printf(notice,
                      "this server has no replication slot \"%s\", so the mirrors are copied "
                      "again; if the former server has it, drop it there, as it holds that "
                      "server's log",
                      names->slot);
    pg_connection *trial = pg_connect(self, PG_REPLICATION, err);
    const bool may_replicate = trial != NULL;
    pg_disconnect(&trial);
    return may_replicate;
}

static void take_definition(relation *draft, const relation *made)
{
    draft->schema = *schema_copy(&made->schema, draft->memory);
    draft->next_column_id = made->next_column_id;
    draft->key = (column_list){
        arena_copy(draft->memory, made->key.ids, made->key.count * sizeof *made->key.ids),
        made->key.count};
    draft->outside.memo = arena_strdup(draft->memory, made->outside.memo);
}

static bool prepare_mirror(relation *draft, const pg_names *names, pg_connection *connection,
                           buffer *notice, error *err)
{
    if (!draft->outside.schema_name)
        draft->outside.schema_name = "public";
    pg_description *table =
        pg_describe_prepare(connection, err) ? pg_describe(connection, names, draft, err) : NULL;
    if (!table)
        return false;
    const char *problem = table->problem ? table->problem : table->copy_problem;
    if (problem) {
        error_fill(err, table->oid ? SQLSTATE_WRONG_STATE : SQLSTATE_NO_RELATION, "%s", problem);
    } else {
        relation *made = pg_description_apply(table, draft, 0).definition;
        take_definition(draft, made);
        relation_release(&made);
        if (table->left_out)
            buffer_printf(notice,
                          "generated columns are left out, as the server does not send "
                          "them: %s",
                          table->left_out);
    }
    pg_description_destroy(&table);
    return !problem;
}

static bool prepare(connector *self, relation *draft, buffer *notice, error *err)
{
    pg_names names;
    pg_connection *connection =
        pg_names_of(self, &names, err) ? pg_connect(self, PG_ORDINARY, err) : NULL;
    const bool ok =
        connection && (draft->kind == RELATION_SOURCE
                           ? prepare_source(self, draft, &names, connection, notice, err)
                           : prepare_mirror(draft, &names, connection, notice, err));
    pg_disconnect(&connection);
    return ok;
}

static bool release(connector *self, buffer *notice, error *err)
{
    pg_names names;
    if (!pg_names_of(self, &names, err))
        return false;
    if (!names.owns_slot)
        buffer_printf(notice,
                      "replication slot \"%s\" stays, and holds the server's log until it "
                      "is read or dropped",
                      names.slot);
    if (!names.owns_slot && !names.owns_publication)
        return true;
    pg_connection *connection = pg_connect(self, PG_ORDINARY, err);
    const bool is_slot_gone = connection && pg_slots_drop(self, connection, &names, true, err);
    const bool ok = is_slot_gone && pg_publication_drop(connection, &names, err);
    pg_disconnect(&connection);
    const bool has_slot = names.owns_slot && !is_slot_gone;
    return ok || error_context(err, "%s%s%s \"%s\" is left in the database",
                               has_slot ? "replication slot" : "",
                               has_slot && names.owns_publication ? " and " : "",
                               names.owns_publication ? "publication" : "", names.own);
}

static bool pause_until(connector *self, int64_t deadline_us, error *err)
{
    while (clock_steady_us(connector_host(self)->clock) < deadline_us)
        if (!connector_wait(self, NULL, 0, deadline_us, err))
            return false;
    return true;
}

static bool run(connector *self, error *err)
{
    clock_source *clock = connector_host(self)->clock;
    pg_agenda agenda = {0};
    for (int quick_starts = 0;;) {
        const int64_t soonest_us = clock_steady_us(clock) + SHORTEST_SESSION_US;
        pg_session_run(self, &agenda, err);
        quick_starts = clock_steady_us(clock) < soonest_us ? quick_starts + 1 : 0;
        if (!error_is(err, SQLSTATE_START_AGAIN) ||
            (quick_starts > QUICK_STARTS && !pause_until(self, soonest_us, err)))
            break;
    }
    VECTOR_FREE(agenda.findings);
    return false;
}

const connector_kind postgres_source = {.system = "postgres",
                                        .kind = RELATION_SOURCE,
                                        .prepare = prepare,
                                        .release = release,
                                        .run = run};
