/* A standing's memo is the count of RESYNCs that it has answered, and then a live mirror's
 * fingerprint or a stopped one's digest. It is empty until the mirror has been either. */
#include <inttypes.h>

#include "replication/postgres/describe.h"
#include "replication/postgres/session.h"

static uint64_t resyncs_of(const relation *mirror)
{
    const char *text = relation_outside_option(mirror, OPTION_RESYNC);
    return text ? strtoull(text, NULL, 10) : 0;
}

/* The memo after its count, or NULL if a RESYNC has come since. */
static const char *memo_rest(const char *memo, const relation *mirror)
{
    char *rest;
    return strtoull(memo, &rest, 10) == resyncs_of(mirror) && *rest == ' ' ? rest + 1 : NULL;
}

static bool set_standing(pg_session *self, pg_table *table, mirror_state state, const char *reason,
                         const char *rest, error *err)
{
    char *memo = memory_printf("%" PRIu64 " %s", resyncs_of(table->mirror), rest);
    const bool ok = mirror_set_standing(self->writer, table->mirror,
                                        (mirror_standing){state, reason, memo}, err);
    free(memo);
    self->gathered++;
    return ok;
}

bool review_mark_live(pg_session *self, pg_table *table, error *err)
{
    table->state = TABLE_LIVE;
    pg_description_destroy(&table->earlier);
    buffer fingerprint = {0};
    pg_description_format(table->latest, &fingerprint);
    const bool ok = set_standing(self, table, MIRROR_LIVE, "", buffer_string(&fingerprint), err);
    buffer_free(&fingerprint);
    return ok;
}

static void note_trouble(pg_session *self, pg_table *table, const char *reason)
{
    table->state = TABLE_STOPPED;
    if (!self->trouble)
        self->trouble = memory_printf("mirror %s is stopped: %s", table->mirror->name, reason);
}

static bool stop(pg_session *self, pg_table *table, const char *reason, error *err)
{
    platform_report(connector_host(self->source), "replication", "mirror %s is stopped: %s",
                    table->mirror->name, reason);
    note_trouble(self, table, reason);
    char *digest = memory_printf("%" PRIu64, pg_description_digest(table->latest));
    const bool ok = set_standing(self, table, MIRROR_STOPPED, reason, digest, err);
    free(digest);
    return ok;
}

/* For a cause that no change of the table upstream takes away. */
static bool stop_until_resync(pg_session *self, pg_table *table, const char *context,
                              const error *cause, error *err)
{
    char *reason = memory_printf("%s%s; once that is mended, run ALTER CTABLE %s RESYNC", context,
                                 cause->message, table->mirror->name);
    const bool ok = stop(self, table, reason, err);
    free(reason);
    return ok;
}

static bool redefine(pg_session *self, pg_table *table, const relation *changed, error *err)
{
    error refusal;
    if (connector_redefine(self->source, changed, &refusal)) {
        const relation *now = catalog_find_id(connector_catalog(self->source), changed->id);
        if (!now || resyncs_of(now) != resyncs_of(changed))
            return pg_start_again(err);
        pg_table_reset(table, now);
        return true;
    }
    if (error_is(&refusal, SQLSTATE_DEPENDENTS) || error_is(&refusal, SQLSTATE_UNSUPPORTED) ||
        strncmp(refusal.code, "42", 2) == 0)
        return stop_until_resync(
            self, table,
            table->finding.as_text ? "a value is too wide for its column, which must become text: "
                                   : "the table's columns have changed: ",
            &refusal, err);
    *err = refusal;
    return false;
}

/* Why a mirror that was live must be copied again, or NULL. Sets `earlier`. */
static const char *find_cause_for_copy(pg_table *table, const char *fingerprint, bool is_adrift,
                                       bool is_retyped)
{
    if (!fingerprint)
        return "RESYNC was asked for";
    if (is_adrift)
        return "the change log no longer reaches back to it";
    if (table->finding.as_text)
        return "a value is too wide for its column, which becomes text";
    pg_description *stored = pg_description_parse(fingerprint);
    const pg_difference difference = stored && !is_retyped && !table->finding.needs_copy
                                         ? pg_description_compare(stored, table->latest)
                                         : TABLE_REWRITTEN;
    if (difference == TABLE_ALTERED)
        table->earlier = stored;
    else
        pg_description_destroy(&stored);
    return difference == TABLE_REWRITTEN ? "its table has changed in a way that is not logged"
                                         : NULL;
}

/* Rows that are merely old may be read during a copy, but not under columns that they lack. */
static bool hide_if_wrong(pg_session *self, pg_table *table, mirror_state state,
                          const relation *changed, error *err)
{
    if (state == MIRROR_LOADING || (state == MIRROR_LIVE && !changed))
        return true;
    return set_standing(self, table, MIRROR_LOADING, "", "", err) &&
           follow_commit_and_wait(self, err);
}

static bool follow_table(pg_session *self, pg_table *table, mirror_standing standing,
                         pg_redefinition wanted, bool is_adrift, error *err)
{
    const char *cause = standing.state != MIRROR_LIVE
                            ? "it is not live"
                            : find_cause_for_copy(table, memo_rest(standing.memo, table->mirror),
                                                  is_adrift, wanted.needs_copy);
    table->state = cause ? TABLE_WAITING : TABLE_LIVE;
    if (cause && table->latest->copy_problem)
        return stop(self, table, table->latest->copy_problem, err);
    if (cause && table->has_been_read)
        platform_report(connector_host(self->source), "replication", "copying mirror %s again: %s",
                        table->mirror->name, cause);
    if (cause && !hide_if_wrong(self, table, standing.state, wanted.definition, err))
        return false;
    if (table->earlier && !pg_log_barrier(self->control, &table->settles_at, err))
        return false;
    return !wanted.definition || redefine(self, table, wanted.definition, err);
}

static bool review_mirror(pg_session *self, pg_table *table, bool is_adrift, error *err)
{
    mirror_standing standing = mirror_writer_standing(self->writer, table->mirror->id);
    table->has_been_read = *standing.memo != '\0';
    if (!(table->latest = pg_describe(self->control, &self->names, table->mirror, err)))
        return false;

    const char *digest = memo_rest(standing.memo, table->mirror);
    if (standing.state == MIRROR_STOPPED && digest &&
        strtoull(digest, NULL, 10) == pg_description_digest(table->latest)) {
        note_trouble(self, table, standing.reason);
        return true;
    }
    if (table->finding.must_stop)
        return stop_until_resync(self, table, "", &table->finding.reason, err);
    if (table->latest->problem)
        return stop(self, table, table->latest->problem, err);
    pg_redefinition wanted =
        pg_description_apply(table->latest, table->mirror, table->finding.as_text);
    const bool ok = follow_table(self, table, standing, wanted, is_adrift, err);
    relation_release(&wanted.definition);
    return ok;
}

static pg_table *find_table(const pg_session *self, uint64_t mirror_id)
{
    VECTOR_EACH (table, self->tables)
        if ((*table)->mirror->id == mirror_id)
            return *table;
    return NULL;
}

static void add_new_mirrors(pg_session *self)
{
    const uint64_t source_id = connector_definition(self->source)->id;
    VECTOR_EACH (each, connector_catalog(self->source)->relations)
        if ((*each)->source_id == source_id && !find_table(self, (*each)->id))
            VECTOR_PUSH(self->tables, pg_table_new(*each, self->writer));
}

bool review_mirrors(pg_session *self, bool is_adrift, error *err)
{
    add_new_mirrors(self);
    VECTOR_EACH (finding, self->agenda->findings) {
        pg_table *table = find_table(self, finding->mirror_id);
        if (table)
            table->finding = *finding;
    }
    VECTOR_EACH (table, self->tables) {
        if (!review_mirror(self, *table, is_adrift, err))
            return false;
        (*table)->finding = (pg_finding){.mirror_id = (*table)->mirror->id};
    }
    if (self->gathered > 0 && !follow_commit_and_wait(self, err))
        return false;
    self->agenda->findings.count = 0;
    /* A redefinition brings the newest catalog with it. */
    return review_catalog(self, err) && review_publication(self, err);
}

bool review_catalog(pg_session *self, error *err)
{
    VECTOR_EACH (each, self->tables) {
        pg_table *table = *each;
        const relation *now = catalog_find_id(connector_catalog(self->source), table->mirror->id);
        if (!now || now->schema_version != table->mirror->schema_version ||
            resyncs_of(now) != resyncs_of(table->mirror))
            return pg_start_again(err);
        relation *before = table->mirror;
        table->mirror = relation_retain(now);
        relation_release(&before);
    }
    add_new_mirrors(self);
    return true;
}

/* Whether the session can go on with the table as it has been found. */
static bool is_harmless(const pg_table *table, const pg_description *found)
{
    if (table->state == TABLE_STOPPED)
        return pg_description_digest(found) == pg_description_digest(table->latest);
    if (found->problem)
        return false;
    relation *changed = pg_description_apply(found, table->mirror, 0).definition;
    const bool fits = changed == NULL;
    relation_release(&changed);
    if (table->state == TABLE_WAITING)
        return fits && !found->copy_problem;
    return fits && pg_description_compare(table->earlier ? table->earlier : table->latest, found) !=
                       TABLE_REWRITTEN;
}

bool review_table(pg_session *self, pg_table *table, error *err)
{
    self->is_busy = true;
    pg_description *found = pg_describe(self->control, &self->names, table->mirror, err);
    if (!found)
        return false;
    if (!is_harmless(table, found)) {
        pg_description_destroy(&found);
        return pg_start_again(err);
    }
    const bool is_altered = (table->state == TABLE_LIVE || table->state == TABLE_CATCHING_UP) &&
                            pg_description_compare(table->latest, found) != TABLE_SAME;
    if (is_altered && !table->earlier)
        table->earlier = table->latest;
    else
        pg_description_destroy(&table->latest);
    table->latest = found;
    return !is_altered || pg_log_barrier(self->control, &table->settles_at, err);
}

bool review_publication(pg_session *self, error *err)
{
    VECTOR(uint32_t) oids = {0};
    VECTOR_EACH (table, self->tables)
        if ((*table)->state != TABLE_STOPPED && (*table)->latest)
            VECTOR_PUSH(oids, (*table)->latest->oid);
    const bool ok = pg_publication_keep(self->control, &self->names, oids.items, oids.count,
                                        &self->is_publication_tidy, err);
    VECTOR_FREE(oids);
    return ok;
}
