#include "agent/gateway/cursor.h"

#include <inttypes.h>

#include "base/rights.h"
#include "topics/events.h"

/* Ids fit a double, for the sake of clients in JavaScript. */
#define CURSOR_ID_BITS 53

/* The agent that forwards a request has counted the cursor against its own client. */
static slice counted_peer(request *asked)
{
    return map_flag(&asked->fields, "forwarded") ? slice_of("") : asked->peer;
}

bool cursor_check_room(request *asked)
{
    const gateway *door = asked->door;
    const slice peer = counted_peer(asked);
    /* A session counts its own, and does not count the statement at hand. */
    if (asked->on_reply)
        return true;
    int64_t held = 0;
    VECTOR_EACH (each, door->cursors)
        held += slice_equal((*each)->peer, peer);
    if (peer.size > 0 && held >= door->limits->max_cursors)
        return error_set(&asked->err, SQLSTATE_LIMIT,
                         "this connection has max_cursors (%" PRId64 ") open; close some",
                         door->limits->max_cursors);
    return true;
}

/* Where the first cursor with that id is, or belongs. */
static size_t locate(const gateway *door, uint64_t id)
{
    size_t low = 0, high = door->cursors.count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (door->cursors.items[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void enlist(cursor *self)
{
    gateway *door = self->door;
    const size_t at = locate(door, self->id);
    VECTOR_PUSH(door->cursors, self);
    cursor **place = &door->cursors.items[at];
    memmove(place + 1, place, (door->cursors.count - 1 - at) * sizeof *place);
    *place = self;
}

static void delist(const cursor *self)
{
    gateway *door = self->door;
    size_t at = locate(door, self->id);
    while (door->cursors.items[at] != self)
        at++;
    VECTOR_REMOVE(door->cursors, at);
}

cursor *cursor_open(request *asked, arena *memory)
{
    gateway *door = asked->door;
    const slice peer = counted_peer(asked);
    if (!cursor_check_room(asked)) {
        arena_destroy(&memory);
        return NULL;
    }
    cursor *self = ARENA_NEW(memory, cursor);
    self->door = door;
    self->id = clock_random(door->host->clock) >> (64 - CURSOR_ID_BITS) | 1;
    self->memory = memory;
    self->peer = (slice){arena_copy(memory, peer.data, peer.size), peer.size};
    self->used_at_us = clock_steady_us(door->host->clock);
    self->user_id = asked->user_id;
    self->rows_left = -1;
    self->scratch = arena_new();
    enlist(self);
    return self;
}

void cursor_note_read(cursor *self, uint64_t relation_id)
{
    if (self->user_id != USER_CLUSTER)
        ARENA_PUSH(self->memory, self->read_ids, relation_id);
}

/* What a finished cursor holds can go before its client closes it. */
static void release_source(cursor *self)
{
    query_destroy(&self->query);
    table_scan_destroy(&self->snapshot);
    self->answer = self->current = NULL;
}

void cursor_close(cursor *self)
{
    arena *memory = self->memory;
    delist(self);
    release_source(self);
    if (self->table)
        relation_release(&self->table);
    arena_destroy(&self->scratch);
    arena_destroy(&memory);
}

void cursor_renumber(cursor *self, uint64_t id)
{
    delist(self);
    self->id = id;
    enlist(self);
}

cursor *cursor_find(const gateway *door, uint64_t id)
{
    const size_t at = locate(door, id);
    cursor *found = at < door->cursors.count ? door->cursors.items[at] : NULL;
    return found && found->id == id ? found : NULL;
}

void cursors_expire(gateway *door)
{
    const int64_t now_us = clock_steady_us(door->host->clock);
    for (size_t at = door->cursors.count; at-- > 0;) {
        cursor *each = door->cursors.items[at];
        if (!each->is_fetching &&
            (now_us - each->used_at_us) / SECOND_US >= door->limits->cursor_idle_seconds)
            cursor_close(each);
        else if (each->query)
            query_keep_alive(each->query);
    }
}

static const schema *with_op_column(const schema *fields, arena *memory)
{
    schema *result = ARENA_NEW(memory, schema);
    result->count = fields->count + 1;
    result->fields = ARENA_ARRAY(memory, field, result->count);
    result->fields[0] = (field){.id = 1, .name = "_op", .type = TYPE(TYPE_TEXT)};
    for (uint32_t at = 1; at < result->count; at++) {
        result->fields[at] = fields->fields[at - 1];
        result->fields[at].id = at + 1;
    }
    return result;
}

const schema *cursor_fields_of(const plan *source, arena *memory)
{
    const schema *fields = schema_copy(&source->root->schema, memory);
    return source->emits_changes ? with_op_column(fields, memory) : fields;
}

bool cursor_run(cursor *self, const plan *source, query *running)
{
    self->fields = cursor_fields_of(source, self->memory);
    self->is_endless = source->continuous;
    self->emits_changes = source->emits_changes;
    if (source->emits_changes)
        self->rows_left = source->change_limit;
    self->query = running;
    return self->query != NULL;
}

/* One row for each event, with its sign as a first column. */
static const batch *spell_signs(const cursor *self, const batch *changes)
{
    uint32_t *events = ARENA_ARRAY(self->scratch, uint32_t, changes->rows), count = 0;
    for (uint32_t row = 0; row < changes->rows; row++)
        if (batch_sign(changes, row) != SIGN_UPDATE_OLD)
            events[count++] = row;
    batch *result = batch_new(self->fields, count, self->scratch);
    for (uint32_t row = 0; row < count; row++) {
        const char *name = sign_name(batch_sign(changes, events[row]));
        result->columns[0].strings[row] = string_borrow(name, strlen(name));
    }
    for (uint32_t at = 1; at < self->fields->count; at++)
        result->columns[at] = column_take(&changes->columns[at - 1], events, count, self->scratch);
    return result;
}

static query_status load_next(cursor *self)
{
    query_status status = QUERY_READY;
    self->current = NULL;
    self->next_row = 0;
    arena_reset(self->scratch);
    if (self->query) {
        status = query_next(self->query, &self->current, &self->failure);
    } else if (self->snapshot) {
        batch *rows = NULL;
        if (!table_scan_next(self->snapshot, self->fields, self->scratch, &rows, &self->failure))
            return QUERY_FAILED;
        if (rows && rows->rows == 0)
            return QUERY_WAITING;
        self->current = rows;
    } else {
        self->current = self->answer;
        self->answer = NULL;
    }
    if (self->current && self->emits_changes)
        self->current = spell_signs(self, self->current);
    return status == QUERY_READY && !self->current ? QUERY_DONE : status;
}

static size_t string_bytes(const batch *rows, uint32_t first, uint32_t count)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < rows->schema->count; i++)
        if (type_layout(rows->columns[i].type) == LAYOUT_STRING)
            for (uint32_t row = first; row < first + count; row++)
                bytes += rows->columns[i].strings[row].size;
    return bytes;
}

static bool check_rights(cursor *self)
{
    const catalog *known = self->door->home->catalog;
    if (self->user_id == USER_CLUSTER || self->checked_version == known->version)
        return true;
    self->checked_version = known->version;
    VECTOR_EACH (id, self->read_ids) {
        const relation *subject = catalog_find_id(known, *id);
        if (!subject && !rights_allow(known, self->user_id, NULL, RIGHT_READ))
            return error_set(&self->failure, SQLSTATE_NO_RELATION,
                             "a relation that the cursor reads has been dropped");
        if (!rights_check(known, self->user_id, subject, RIGHT_READ, &self->failure))
            return false;
    }
    return rights_check_user(known, self->user_id, &self->failure);
}

query_status cursor_next(cursor *self, uint32_t max_rows, const batch **rows, error *err)
{
    self->has_failed = self->has_failed || !check_rights(self);
    query_status status = self->has_failed ? QUERY_FAILED : QUERY_READY;
    if (self->rows_left == 0)
        status = QUERY_DONE;
    while (status == QUERY_READY && (!self->current || self->next_row == self->current->rows))
        status = load_next(self);
    if (status == QUERY_FAILED) {
        self->has_failed = true;
        *err = self->failure;
    }
    if (status == QUERY_FAILED || status == QUERY_DONE)
        release_source(self);
    if (status != QUERY_READY || max_rows == 0)
        return status;

    uint32_t count = MIN(max_rows, self->current->rows - self->next_row);
    /* Rows may share a long string, as after a join, but each is sent with a copy. */
    while (count > 1 && string_bytes(self->current, self->next_row, count) > BATCH_BYTES)
        count /= 2;
    if (self->rows_left > 0) {
        count = (uint32_t)MIN((int64_t)count, self->rows_left);
        self->rows_left -= count;
    }
    batch *part = batch_slice(self->current, self->next_row, count, self->scratch);
    part->schema = self->fields;
    part->behind = NULL;
    self->next_row += count;
    *rows = part;
    return QUERY_READY;
}

int64_t cursor_deadline(const cursor *self)
{
    return self->query ? query_deadline(self->query) : DEADLINE_NOW;
}
