#include "agent/runtime/suppose/situation.h"

#include "agent/runtime/edits.h"
#include "agent/runtime/memory_guard.h"
#include "sql/plan/history/suppose.h"

/* An overlay's commits come after any real time, so that copies keep their own _system_from. */
#define FIRST_COMMIT_US (TIME_MAX / 2)

static void overlay_destroy(overlay *self)
{
    arena *memory = self->memory;
    if (self->rows)
        ctable_destroy(&self->rows);
    if (self->versions) {
        history_destroy(&self->versions);
        key_table_release(&self->keys);
    }
    VECTOR_FREE(self->changed);
    arena_destroy(&memory);
}

void situation_release(situation *self)
{
    VECTOR_EACH (each, self->overlays)
        overlay_destroy(*each);
    VECTOR_FREE(self->overlays);
}

bool situation_fits(const situation *self, size_t more_bytes, error *err)
{
    VECTOR_EACH (each, self->overlays)
        more_bytes += (*each)->rows
                          ? ctable_bytes((*each)->rows)
                          : history_statistics((*each)->versions).memory_bytes + (*each)->key_bytes;
    return memory_fits_query(self->home, more_bytes, err);
}

overlay *situation_find(const situation *self, uint64_t table_id)
{
    VECTOR_EACH (each, self->overlays)
        if ((*each)->table->id == table_id)
            return *each;
    return NULL;
}

overlay *situation_cover(situation *self, const relation *table, bool with_versions)
{
    for (size_t at = self->overlays.count; at-- > 0;) {
        if (self->overlays.items[at]->table->id != table->id)
            continue;
        overlay_destroy(self->overlays.items[at]);
        VECTOR_REMOVE(self->overlays, at);
    }
    arena *memory = arena_new();
    overlay *made = ARENA_NEW(memory, overlay);
    *made = (overlay){.table = table, .memory = memory};
    if (with_versions) {
        made->timeline = catalog_find_id(self->relations, table->id + 1);
        made->options = (history_options){
            .storage = self->home->host->disk, .directory = "", .recent_bytes = SIZE_MAX};
        made->versions = history_new(made->timeline, &made->options);
        key_table_init(&made->keys, edits_key_fields(table, memory), &made->key_bytes);
    } else {
        made->rows = ctable_new(table);
    }
    VECTOR_PUSH(self->overlays, made);
    return made;
}

void overlay_begin(overlay *self)
{
    self->commits++;
    if (self->rows)
        ctable_begin(self->rows, self->commits, self->commits);
    else
        history_begin(self->versions, FIRST_COMMIT_US + (int64_t)self->commits);
}

void overlay_commit(overlay *self)
{
    if (self->rows)
        ctable_commit(self->rows);
    else
        history_commit(self->versions);
}

struct situation_scan {
    const situation *within;
    const schema *wanted;
    const overlay *cover; /* or NULL */

    plan_input input; /* with the columns that tell which rows are hidden */
    plan_node node;
    plan plan;
    query *stored;

    ctable_snapshot *rows;
    history_snapshot *snapshot;
    history_filter filter;
    history_scan *versions;
    arena *memory, *scratch;
};

static bool check_unaltered(const situation *self, const plan *source, error *err)
{
    VECTOR_EACH (input, source->inputs) {
        const relation *then = catalog_find_id(self->relations, supposed_table_id(input->relation));
        const relation *now = catalog_find_id(self->home->catalog, then->id);
        if (!now || now->schema_version != then->schema_version)
            return error_set(err, SQLSTATE_SERIALIZATION,
                             "%s was altered or dropped while the query ran; run it again",
                             then->name);
    }
    return true;
}

/* A timeline's key has all that hide_covered() reads. */
static schema with_key(const schema *wanted, const relation *timeline, arena *memory)
{
    schema all = {ARENA_ARRAY(memory, field, wanted->count + timeline->key.count), 0};
    for (; all.count < wanted->count; all.count++)
        all.fields[all.count] = wanted->fields[all.count];
    for (uint32_t at = 0; at < timeline->key.count; at++)
        if (schema_find_id(wanted, timeline->key.ids[at]) < 0)
            all.fields[all.count++] =
                timeline->schema.fields[schema_find_id(&timeline->schema, timeline->key.ids[at])];
    return all;
}

static plan_input input_within(const situation *within, const plan_input *wanted)
{
    plan_input input = *wanted;
    if (!input.relation->timeline_of && !input.relation->options.history)
        return input;
    if (!input.relation->timeline_of)
        input.versions = (version_bounds){.valid = period_at(within->time_us)};
    input.relation = catalog_find_id(within->relations, supposed_table_id(input.relation) + 1);
    input.mode = INPUT_VERSIONS;
    input.versions.is_latest = false;
    input.versions.system = period_at(within->time_us);
    return input;
}

static bool open_stored(situation_scan *self, error *err)
{
    if (self->cover)
        self->input.schema = with_key(self->wanted, self->cover->timeline, self->memory);
    self->node = (plan_node){.kind = PLAN_SCAN, .schema = self->input.schema};
    self->plan = (plan){.root = &self->node, .inputs = {&self->input, 1, 1}, .change_limit = -1};
    if (check_unaltered(self->within, &self->plan, err))
        self->stored = query_new(self->within->home, self->within->cluster, &self->plan, err);
    return self->stored;
}

situation_scan *situation_scan_new(const situation *within, const plan_input *wanted,
                                   read_layers layers, error *err)
{
    situation_scan *self = NEW(situation_scan);
    self->within = within;
    self->memory = arena_new();
    self->scratch = arena_new();
    self->wanted = schema_copy(&wanted->schema, self->memory);
    self->input = input_within(within, wanted);
    if (layers & READ_OVERLAY)
        self->cover = situation_find(within, supposed_table_id(wanted->relation));
    if (self->cover && self->cover->rows) {
        self->rows = ctable_snapshot_new(self->cover->rows);
        return self;
    }
    if (self->cover) {
        const version_bounds *bounds = &self->input.versions;
        self->filter =
            (history_filter){.valid = bounds->valid, .is_latest = true, .key = bounds->key};
        self->snapshot = history_snapshot_new(self->cover->versions);
        self->versions = history_scan_new(self->snapshot, &self->filter, self->wanted);
    }
    if (layers & READ_STORED && !open_stored(self, err))
        situation_scan_destroy(&self);
    return self;
}

void situation_scan_destroy(situation_scan **self)
{
    situation_scan *it = *self;
    if (!it)
        return;
    query_destroy(&it->stored);
    if (it->rows)
        ctable_snapshot_destroy(&it->rows);
    if (it->versions) {
        history_scan_destroy(&it->versions);
        history_snapshot_destroy(&it->snapshot);
    }
    arena_destroy(&it->memory);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

static const batch *hide_covered(const overlay *cover, const batch *rows, arena *memory)
{
    uint32_t *kept = ARENA_ARRAY(memory, uint32_t, rows->rows), count = 0;
    if (relation_has_rhythm(cover->table)) {
        const int64_t *starts =
            rows->columns[schema_find_id(rows->schema, COLUMN_ID_VALID_FROM)].ints;
        for (uint32_t row = 0; row < rows->rows; row++)
            if (!span_set_overlaps(&cover->changed, (span){starts[row], starts[row] + 1}))
                kept[count++] = row;
    } else {
        const uint32_t *groups = key_table_find(
            &cover->keys, edits_keys(cover->table, rows, memory), rows->rows, memory);
        for (uint32_t row = 0; row < rows->rows; row++)
            if (groups[row] == ROW_NONE)
                kept[count++] = row;
    }
    return count == rows->rows ? rows : batch_take(rows, kept, count, memory);
}

static query_status next_stored(situation_scan *self, const batch **rows, int64_t *deadline_us,
                                error *err)
{
    const query_status status = query_next(self->stored, rows, err);
    if (status == QUERY_WAITING)
        *deadline_us = query_deadline(self->stored);
    if (status == QUERY_READY && self->cover)
        *rows = batch_conform(hide_covered(self->cover, *rows, self->scratch), self->wanted,
                              self->scratch);
    if (status == QUERY_DONE)
        query_destroy(&self->stored);
    return status;
}

/* What is supposed is believed from the situation's time. */
static void date_beliefs(const situation_scan *self, batch *versions)
{
    const int at = schema_find_id(self->wanted, COLUMN_ID_SYSTEM_FROM);
    for (uint32_t row = 0; at >= 0 && row < versions->rows; row++)
        versions->columns[at].ints[row] =
            MIN(versions->columns[at].ints[row], self->within->time_us);
}

query_status situation_scan_next(situation_scan *self, const batch **rows, int64_t *deadline_us,
                                 error *err)
{
    arena_reset(self->scratch);
    const query_status status =
        self->stored ? next_stored(self, rows, deadline_us, err) : QUERY_DONE;
    if (status != QUERY_DONE)
        return status;
    batch *own = NULL;
    if (self->rows)
        own = ctable_snapshot_next(self->rows, self->wanted, self->scratch);
    else if (self->versions && !history_scan_next(self->versions, self->scratch, &own, err))
        return QUERY_FAILED;
    if (own)
        date_beliefs(self, own);
    *rows = own;
    return own ? QUERY_READY : QUERY_DONE;
}

static bool supplies(const query_supplier *base, uint32_t input)
{
    return ((const situation_supplier *)base)->situations[input];
}

static query_status supply(query_supplier *base, uint32_t input, const batch **rows,
                           int64_t *deadline_us, error *err)
{
    situation_supplier *self = (situation_supplier *)base;
    if (!self->scan)
        self->scan = situation_scan_new(self->situations[input], &self->source->inputs.items[input],
                                        READ_BOTH, err);
    const query_status status =
        self->scan ? situation_scan_next(self->scan, rows, deadline_us, err) : QUERY_FAILED;
    if (status == QUERY_DONE)
        situation_scan_destroy(&self->scan);
    return status;
}

void situation_supplier_release(situation_supplier *self)
{
    situation_scan_destroy(&self->scan);
    free(self->situations);
}

static void destroy_supplier(query_supplier *base)
{
    situation_supplier_release((situation_supplier *)base);
    free(base);
}

void situation_supplier_init(situation_supplier *self, const plan *source, int64_t now_us)
{
    *self = (situation_supplier){
        .base = {.now_us = now_us,
                 .supplies = supplies,
                 .next = supply,
                 .destroy = destroy_supplier},
        .source = source,
        .situations = memory_zeroed(sizeof *self->situations * (source->inputs.count + 1))};
}

query *situation_query(const situation *self, const plan *source, error *err)
{
    if (!check_unaltered(self, source, err))
        return NULL;
    situation_supplier *supplier = NEW(situation_supplier);
    situation_supplier_init(supplier, source, self->time_us);
    for (size_t at = 0; at < source->inputs.count; at++) {
        const relation *read = source->inputs.items[at].relation;
        if (read->timeline_of ? source->inputs.items[at].versions.is_latest
                              : read->options.history || situation_find(self, read->id))
            supplier->situations[at] = self;
    }
    return query_new_supplied(self->home, self->cluster, source, &supplier->base, err);
}
