#include "agent/runtime/topic.h"

#include "agent/runtime/event_index.h"
#include "agent/runtime/expiry.h"

static void free_item(void **item)
{
    free(*item);
    *item = NULL;
}

/* Most topics never have a producer or a bookmark, so the tables are made on first use. */
static void *named_item(zhashx_t **table, const char *name, size_t bytes)
{
    if (!*table) {
        *table = zhashx_new();
        zhashx_set_destructor(*table, free_item);
    }
    void *item = zhashx_lookup(*table, name);
    if (!item) {
        item = memory_zeroed(bytes);
        zhashx_insert(*table, name, item);
    }
    return item;
}

topic *topic_new(const relation *definition, bool owned)
{
    topic *self = NEW(topic);
    self->definition = relation_retain(definition);
    self->owned = owned;
    if (topic_is_table(self) && !(owned && definition->timeline_of))
        self->table = ctable_new(definition);
    if (owned)
        self->head = (topic_position){.epoch = 1, .seq = 1};
    if (owned && !topic_is_table(self))
        self->events = event_index_new(definition);
    if (owned && definition->options.ttl_us)
        self->expiry = expiry_new(self, 0);
    if (definition->source_id)
        topic_set_standing(self, (mirror_standing){MIRROR_LOADING, "", ""});
    self->first_seq = 1;
    self->watermark_us = WATERMARK_NONE;
    self->newest_event_us = self->reached_us = TIME_MIN;
    return self;
}

void topic_destroy(topic **self)
{
    topic *it = *self;
    if (!it)
        return;
    event_index_destroy(&it->events);
    expiry_destroy(&it->expiry);
    unlogged_free(&it->derived);
    if (it->table)
        ctable_destroy(&it->table);
    if (it->history) {
        history_destroy(&it->history);
        arena_destroy(&it->memory);
    }
    relation_release(&it->definition);
    free((char *)it->standing.reason);
    free((char *)it->standing.memo);
    zhashx_destroy(&it->producers);
    zhashx_destroy(&it->bookmarks);
    VECTOR_FREE(it->epoch_ends);
    VECTOR_FREE(it->dependants);
    VECTOR_FREE(it->consumers);
    VECTOR_FREE(it->listeners);
    VECTOR_FREE(it->bounded);
    free(it);
    *self = NULL;
}

void topic_begin_epoch(topic *self, bool is_broken)
{
    if (is_broken)
        self->last_broken_epoch = self->head.epoch;
    VECTOR_PUSH(self->epoch_ends, self->head.seq);
    self->head.epoch++;
}

/* No view reads such a table, as the broker refuses the change if one does. The new epoch tells
 * subscribers to start again from a snapshot. */
static void start_over(topic *self, const relation *definition)
{
    ctable_destroy(&self->table);
    self->table = ctable_new(definition);
    topic_set_standing(self, (mirror_standing){MIRROR_LOADING, "", ""});
    topic_begin_epoch(self, true);
    if (!self->owned)
        self->head = (topic_position){0};
}

void topic_redefine(topic *self, const relation *definition, int64_t now_us)
{
    if (definition == self->definition)
        return;
    if (self->table && !column_list_equal(definition->key, self->definition->key))
        start_over(self, definition);
    else if (self->table)
        ctable_alter(self->table, definition);
    if (self->history)
        history_alter(self->history, definition);
    if (self->events)
        event_index_redefine(self->events, definition);
    relation_release(&self->definition);
    self->definition = relation_retain(definition);
    if (!definition->options.ttl_us)
        expiry_destroy(&self->expiry);
    else if (self->owned && !self->expiry)
        self->expiry = expiry_new(self, now_us);
}

void topic_advance(topic *self, const batch *rows, arena *memory)
{
    self->head.seq = rows->header.seq + rows->header.events;
    self->watermark_us = rows->header.watermark_us;
    if (rows->rows > 0)
        self->arrival_us = rows->header.commit_time_us;
    if (self->events)
        event_index_add(self->events, rows, memory);
    if (self->expiry)
        expiry_follow(self->expiry, self, rows, memory);
}

producer_mark *topic_producer(const topic *self, const char *name)
{
    return self->producers ? zhashx_lookup(self->producers, name) : NULL;
}

const topic_position *topic_bookmark(const topic *self, const char *name)
{
    return self->bookmarks ? zhashx_lookup(self->bookmarks, name) : NULL;
}

dependant *topic_dependant(const topic *self, uint64_t view_id)
{
    VECTOR_EACH (reader, self->dependants)
        if (reader->view_id == view_id)
            return reader;
    return NULL;
}

producer_mark *topic_add_producer(topic *self, const char *name)
{
    return named_item(&self->producers, name, sizeof(producer_mark));
}

void topic_set_bookmark(topic *self, const char *name, topic_position place)
{
    *(topic_position *)named_item(&self->bookmarks, name, sizeof place) = place;
}

void topic_set_standing(topic *self, mirror_standing standing)
{
    free((char *)self->standing.reason);
    free((char *)self->standing.memo);
    self->standing = (mirror_standing){standing.state, memory_strdup(standing.reason),
                                       memory_strdup(standing.memo)};
}

void topic_forget_producers(topic *self, int64_t time_us)
{
    if (!self->producers)
        return;
    zlistx_t *names = zhashx_keys(self->producers);
    for (const char *name = zlistx_first(names); name; name = zlistx_next(names))
        if (name[0] == '~' && topic_producer(self, name)->last_time_us < time_us)
            zhashx_delete(self->producers, name);
    zlistx_destroy(&names);
}

static int64_t *marks_new(uint32_t rows, arena *memory)
{
    int64_t *marks = ARENA_ARRAY(memory, int64_t, rows);
    for (uint32_t row = 0; row < rows; row++)
        marks[row] = WATERMARK_NONE;
    return marks;
}

uint32_t topic_stamp_watermark(topic *self, batch *rows, arena *memory)
{
    const int64_t delay_us = self->definition->watermark_delay_us;
    const column *times =
        &rows->columns[schema_find_id(rows->schema, self->definition->watermark_column)];
    int64_t newest = self->newest_event_us, watermark = self->watermark_us;
    uint32_t behind = 0;

    rows->behind = NULL;
    for (uint32_t row = 0; row < rows->rows; row++) {
        const int64_t time = times->ints[row];
        if (column_is_null(times, row))
            continue;
        if (time < watermark) {
            if (behind++ == 0)
                rows->behind = marks_new(rows->rows, memory);
            rows->behind[row] = watermark;
        }
        if (time > newest) {
            int64_t trailing;
            newest = time;
            if (!__builtin_sub_overflow(time, delay_us, &trailing))
                watermark = MAX(watermark, trailing);
        }
    }
    self->newest_event_us = newest;
    rows->header.watermark_us = watermark;
    return behind;
}

static void save_position(topic_position place, state_writer *out)
{
    state_write_int(out, place.epoch);
    state_write_int(out, (int64_t)place.seq);
}

static topic_position load_position(state_reader *in)
{
    topic_position place;
    place.epoch = (uint32_t)state_read_int(in);
    place.seq = (uint64_t)state_read_int(in);
    return place;
}

static void save_producer(const void *item, state_writer *out)
{
    const producer_mark *mark = item;
    state_write_int(out, (int64_t)mark->next_seq);
    state_write_int(out, mark->epoch);
    state_write_int(out, (int64_t)mark->first_commit);
    state_write_int(out, mark->first_time_us);
    state_write_int(out, mark->last_time_us);
    state_write_int(out, mark->has_digest);
    state_write_int(out, (int64_t)mark->digest);
}

static void load_producer(topic *self, const char *name, state_reader *in)
{
    producer_mark *mark = topic_add_producer(self, name);
    mark->next_seq = (uint64_t)state_read_int(in);
    mark->epoch = (uint32_t)state_read_int(in);
    mark->first_commit = (uint64_t)state_read_int(in);
    mark->first_time_us = state_read_int(in);
    mark->last_time_us = state_read_int(in);
    mark->has_digest = state_read_int(in);
    mark->digest = (uint64_t)state_read_int(in);
}

static void save_bookmark(const void *item, state_writer *out)
{
    save_position(*(const topic_position *)item, out);
}

static void load_bookmark(topic *self, const char *name, state_reader *in)
{
    topic_set_bookmark(self, name, load_position(in));
}

static void save_named(zhashx_t *table, void (*save)(const void *, state_writer *),
                       state_writer *out)
{
    state_write_int(out, table ? (int64_t)zhashx_size(table) : 0);
    for (void *item = table ? zhashx_first(table) : NULL; item; item = zhashx_next(table)) {
        state_write_bytes(out, slice_of(zhashx_cursor(table)));
        save(item, out);
    }
}

static char *load_text(state_reader *in)
{
    const slice stored = state_read_bytes(in);
    return memory_printf("%.*s", (int)stored.size, stored.size ? stored.data : "");
}

static void load_named(topic *self, void (*load)(topic *, const char *, state_reader *),
                       state_reader *in)
{
    for (int64_t left = state_read_int(in); left > 0; left--) {
        char *name = load_text(in);
        load(self, name, in);
        free(name);
    }
}

static void save_standing(mirror_standing standing, state_writer *out)
{
    state_write_int(out, standing.state);
    state_write_bytes(out, slice_of(standing.reason));
    state_write_bytes(out, slice_of(standing.memo));
}

static void load_standing(topic *self, state_reader *in)
{
    const mirror_state state = (mirror_state)state_read_int(in);
    char *reason = load_text(in);
    char *memo = load_text(in);
    topic_set_standing(self, (mirror_standing){state, reason, memo});
    free(reason);
    free(memo);
}

void topic_save(const topic *self, state_writer *out)
{
    save_position(self->head, out);
    state_write_int(out, self->is_catching_up);
    state_write_int(out, (int64_t)self->first_seq);
    state_write_int(out, self->watermark_us);
    state_write_int(out, self->newest_event_us);
    state_write_int(out, (int64_t)self->bytes);
    state_write_int(out, (int64_t)self->rejected_events);
    state_write_int(out, (int64_t)self->erased_in_commit);

    state_write_int(out, self->last_broken_epoch);
    state_write_int(out, (int64_t)self->epoch_ends.count);
    VECTOR_EACH (end, self->epoch_ends)
        state_write_int(out, (int64_t)*end);

    state_write_int(out, (int64_t)self->dependants.count);
    VECTOR_EACH (reader, self->dependants) {
        state_write_int(out, (int64_t)reader->view_id);
        state_write_int(out, (int64_t)reader->start_seq);
        state_write_int(out, (int64_t)reader->needed_seq);
    }
    save_named(self->producers, save_producer, out);
    save_named(self->bookmarks, save_bookmark, out);
    if (self->definition->source_id) {
        save_standing(self->standing, out);
        state_write_int(out, self->reached_us);
    }
    if (self->events)
        event_index_save(self->events, out);
    if (self->expiry)
        state_write_int(out, self->expiry->next_step);
    if (self->history)
        state_write_int(out, self->current_us);
}

void topic_load(topic *self, state_reader *in)
{
    self->head = load_position(in);
    self->is_catching_up = state_read_int(in);
    self->first_seq = (uint64_t)state_read_int(in);
    self->watermark_us = state_read_int(in);
    self->newest_event_us = state_read_int(in);
    self->bytes = (uint64_t)state_read_int(in);
    self->rejected_events = (uint64_t)state_read_int(in);
    self->erased_in_commit = (uint64_t)state_read_int(in);

    self->last_broken_epoch = (uint32_t)state_read_int(in);
    for (int64_t left = state_read_int(in); left > 0; left--)
        VECTOR_PUSH(self->epoch_ends, (uint64_t)state_read_int(in));

    self->dependants.count = 0;
    for (int64_t left = state_read_int(in); left > 0; left--) {
        dependant reader;
        reader.view_id = (uint64_t)state_read_int(in);
        reader.start_seq = (uint64_t)state_read_int(in);
        reader.needed_seq = (uint64_t)state_read_int(in);
        VECTOR_PUSH(self->dependants, reader);
    }
    load_named(self, load_producer, in);
    load_named(self, load_bookmark, in);
    if (self->definition->source_id) {
        load_standing(self, in);
        self->reached_us = state_read_int(in);
    }
    if (self->events)
        event_index_load(self->events, in);
    if (self->expiry)
        self->expiry->next_step = state_read_int(in);
    if (self->history)
        self->current_us = state_read_int(in);
}
