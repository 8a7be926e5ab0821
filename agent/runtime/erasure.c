#include "agent/runtime/erasure.h"

#include "agent/runtime/edits.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/timeline.h"
#include "base/sharding.h"

static batch *as_deletes(const topic *table, const batch *keys, arena *memory)
{
    const relation *definition = table->definition;
    const schema *fields = &definition->schema;
    batch *deletes = batch_new(fields, 0, memory);
    deletes->rows = keys->rows;
    deletes->header.producer = slice_of("");
    deletes->signs = memset(arena_alloc(memory, keys->rows), SIGN_DELETE, keys->rows);
    for (uint32_t at = 0; at < fields->count; at++)
        deletes->columns[at] =
            column_repeat(fields->fields[at].type.id, &VALUE_NULL, keys->rows, memory);
    for (uint32_t at = 0; at < definition->key.count; at++)
        deletes->columns[schema_find_id(fields, definition->key.ids[at])] = keys->columns[at];
    return deletes;
}

static bool has_any_now(partition *self, topic *table, batch_list deletes, arena *memory)
{
    if (!table->timeline || table->definition->is_bag)
        return deletes.count > 0;
    commit_begin(self, 0);
    write_result result = {0};
    error cannot_fail;
    for (size_t at = 0; at < deletes.count && result.written == 0; at++)
        ctable_write(commit_table_on_trial(self, table), deletes.items[at],
                     (write_rules){.on_conflict = CONFLICT_REPLACE}, memory, &result, &cannot_fail);
    commit_abandon(self);
    commit_end(self);
    return result.written > 0;
}

/* Deletes of believed versions, a batch at a time, since a key's past may be larger than memory. */
typedef struct {
    partition *home;
    topic *timeline;
    const batch *keys;
    uint32_t versions; /* that the edits delete */
    uint32_t count, key_rows[BATCH_ROWS];
    int64_t from_us[BATCH_ROWS], to_us[BATCH_ROWS];
} unwinding;

static void send_deletes(unwinding *self)
{
    arena *memory = self->home->scratch;
    const schema *fields = &self->timeline->definition->schema;
    batch *edits =
        batch_conform(batch_take(self->keys, self->key_rows, self->count, memory), fields, memory);
    edits->columns[schema_find_id(fields, COLUMN_ID_VALID_FROM)] =
        (column){.type = TYPE_TIMESTAMPTZ, .ints = self->from_us};
    edits->columns[schema_find_id(fields, COLUMN_ID_VALID_TO)] =
        (column){.type = TYPE_TIMESTAMPTZ, .ints = self->to_us};
    timeline_edit(self->home, self->timeline, edits, (edit_rules){.on_conflict = CONFLICT_REPLACE},
                  TIME_MAX);
    self->versions = self->count = 0;
}

/* Versions that follow one another share an edit, which searches the segments once. */
static void add_delete(unwinding *self, uint32_t key_row, period valid)
{
    const uint32_t last = self->count - 1;
    if (self->count == 0 || self->key_rows[last] != key_row || self->to_us[last] != valid.from_us) {
        self->key_rows[self->count] = key_row;
        self->from_us[self->count++] = valid.from_us;
    }
    self->to_us[self->count - 1] = valid.to_us;
    if (++self->versions == BATCH_ROWS)
        send_deletes(self);
}

static bool unwind_key(unwinding *self, history_snapshot *from, const column *key, uint32_t key_row,
                       arena *memory, error *err)
{
    field ends[] = {field_valid_from, field_valid_to};
    const schema fields = {ends, COUNT_OF(ends)};
    const history_filter believed = {.valid = PERIOD_ALL, .is_latest = true, .key = key};
    history_scan *scan = history_scan_new(from, &believed, &fields);
    batch *found;
    bool ok;
    for (; (ok = history_scan_next(scan, memory, &found, err)) && found; arena_reset(memory))
        for (uint32_t row = 0; row < found->rows; row++)
            add_delete(self, key_row, edits_period(edits_periods(found), row, TIME_MIN));
    history_scan_destroy(&scan);
    return ok;
}

static void delete_always(partition *home, topic *timeline, const batch *deletes)
{
    unwinding *self = NEW(unwinding);
    *self = (unwinding){.home = home, .timeline = timeline, .keys = deletes};
    history_snapshot *from = history_snapshot_new(timeline->history);
    arena *memory = arena_new(), *scratch = arena_new();
    for (uint32_t row = 0; row < deletes->rows && !home->has_stopped; row++) {
        arena_reset(memory);
        const column *key =
            edits_keys(timeline->current->definition, batch_slice(deletes, row, 1, memory), memory);
        error err;
        if (!unwind_key(self, from, key, row, scratch, &err))
            partition_stop(home, &err);
    }
    if (self->count > 0)
        send_deletes(self);
    arena_destroy(&scratch);
    arena_destroy(&memory);
    history_snapshot_destroy(&from);
    free(self);
}

bool erasure_commit(partition *self, topic *table, batch_list keys, arena *memory, error *err)
{
    const relation *definition = table->definition;
    batch_list deletes = {0};
    VECTOR_EACH (each, keys)
        ARENA_PUSH(memory, deletes, as_deletes(table, *each, memory));
    if ((definition->source_id || definition->query) && has_any_now(self, table, deletes, memory))
        return error_set(
            err, SQLSTATE_WRONG_STATE,
            "%s %s still has a row of such a key, and ERASE takes only its past; first "
            "delete it from %s, and FLUSH",
            definition->query ? "view" : "mirror", definition->name,
            definition->query ? "what the view reads" : "the database");

    commit_begin(self, 0);
    VECTOR_EACH (each, deletes) {
        if (table->timeline)
            delete_always(self, table->timeline, *each);
        else
            commit_queue(self, table, *each);
        commit_drain(self);
    }
    commit_finish_writes(self);
    VECTOR_EACH (each, deletes)
        if (table->timeline)
            note_erased_keys(self, table, *each);
    note_erasing(self, table, true);
    commit_end(self);
    return true;
}

static bool reads_any(const relation *reader, id_list ids)
{
    VECTOR_EACH (id, ids)
        if (relation_reads(reader, *id) || reader->timeline_of == *id)
            return true;
    return false;
}

static bool takes_any(const relation *reader, id_list ids)
{
    VECTOR_EACH (id, ids)
        if (relation_takes(reader, *id) || reader->timeline_of == *id)
            return true;
    return false;
}

/* A stage's first exchange takes its inputs, and its others follow that in the catalog. */
static bool is_later_route(const relation *entry, id_list ids)
{
    return relation_is_exchange(entry) && !entry->query && ids.count > 0 &&
           ids.items[ids.count - 1] == entry->id - 1;
}

/* Inputs have lower ids than their views, so one pass finds them all. */
id_list erasure_reach(const catalog *relations, uint64_t table_id, arena *memory)
{
    id_list ids = {0};
    VECTOR_EACH (each, relations->relations)
        if ((*each)->id == table_id || is_later_route(*each, ids) ||
            (((*each)->kind == RELATION_CTABLE || relation_is_exchange(*each)) &&
             takes_any(*each, ids)))
            ARENA_PUSH(memory, ids, (*each)->id);
    return ids;
}

/* The same by the relations that users name, and their timelines. */
static id_list named_reach(const catalog *relations, uint64_t table_id, arena *memory)
{
    id_list ids = {0};
    VECTOR_EACH (each, relations->relations)
        if ((*each)->id == table_id || ((*each)->kind == RELATION_CTABLE && reads_any(*each, ids)))
            ARENA_PUSH(memory, ids, (*each)->id);
    return ids;
}

static bool reads_stream(const relation *reader)
{
    VECTOR_EACH (input, reader->inputs)
        if ((*input)->kind == RELATION_STREAM)
            return true;
    return false;
}

/* What a reader of the table keeps for itself, or NULL. */
static const char *kept_by(const relation *reader)
{
    if (reader->kind == RELATION_SINK)
        return "the target of sink";
    if (reader->kind == RELATION_TRIGGER)
        return "what was written by trigger";
    if (reader->kind == RELATION_STREAM)
        return "stream";
    if (reader->kind != RELATION_CTABLE || reader->timeline_of)
        return NULL;
    if (reads_stream(reader))
        return "what events have put in view";
    if (reader->options.history)
        return "the history of view";
    VECTOR_EACH (input, reader->inputs)
        if ((*input)->timeline_of && (*input)->options.history_retention_us)
            return "expired versions in view";
    return NULL;
}

static void add_item(buffer *list, const char *what, const char *name)
{
    buffer_printf(list, "%s%s %s", list->size ? ", " : "", what, name);
}

const char *erasure_notice(const catalog *relations, const relation *table, bool has_rejected,
                           arena *memory)
{
    buffer list = {0};
    table = catalog_whole(relations, table);
    if (table->source_id)
        add_item(&list, "the database of source",
                 catalog_find_id(relations, table->source_id)->name);
    const id_list reach = named_reach(relations, table->id, memory);
    VECTOR_EACH (each, relations->relations) {
        const relation *other = *each;
        if (relation_reads(table, other->id) && relation_has_topic(other) && !other->timeline_of)
            add_item(&list, "its input", other->name);
        else if (reads_any(other, reach) && kept_by(other))
            add_item(&list, kept_by(other), other->name);
    }
    if (has_rejected)
        add_item(&list, "stream", "weir.rejected");
    const char *notice =
        list.size ? arena_printf(memory, "ERASE does not reach %s", buffer_string(&list)) : NULL;
    buffer_free(&list);
    return notice;
}
