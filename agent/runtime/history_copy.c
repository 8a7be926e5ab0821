#include "agent/runtime/history_copy.h"

struct history_copy {
    relation *timeline;
    history_options options;
    history *versions;
    int64_t system_time_us; /* of its last commit */
    bool is_loaded, is_writing;
};

/* Its commits come after any real time, so that each version keeps its own _system_from. */
#define SNAPSHOT_TIME_US (TIME_MAX / 2)

history_copy *history_copy_new(const partition *home, const relation *timeline)
{
    history_copy *self = NEW(history_copy);
    self->timeline = relation_retain(timeline);
    self->options = (history_options){home->host->disk, "", SIZE_MAX};
    self->versions = history_new(timeline, &self->options);
    self->system_time_us = SNAPSHOT_TIME_US;
    return self;
}

static void drop_versions(history_copy *self)
{
    if (self->is_writing)
        history_commit(self->versions);
    self->is_writing = false;
    history_destroy(&self->versions);
}

void history_copy_destroy(history_copy **self)
{
    if (!*self)
        return;
    drop_versions(*self);
    relation_release(&(*self)->timeline);
    free(*self);
    *self = NULL;
}

static bool begin_snapshot(history_copy *self, error *err)
{
    if (self->is_loaded)
        return error_set(err, SQLSTATE_GAP, "the query lost its place in a history; run it again");
    drop_versions(self);
    self->versions = history_new(self->timeline, &self->options);
    return true;
}

bool history_copy_take(history_copy *self, feed *source, const delivery *next, arena *memory,
                       error *err)
{
    const batch_header *header = &next->frame.header;
    const bool is_change = next->kind == DELIVERY_BATCH;
    if (next->kind == DELIVERY_SNAPSHOT_BEGIN)
        return begin_snapshot(self, err);
    if (is_change && header->events == 0)
        return true;
    if (!self->is_writing)
        history_begin(self->versions, ++self->system_time_us);
    self->is_writing = true;
    if (next->kind != DELIVERY_SNAPSHOT_END) {
        const batch *rows = feed_rows(source, next, &self->timeline->schema, memory, err);
        if (!rows || !history_apply(self->versions, rows, err))
            return false;
    }
    if (next->kind == DELIVERY_SNAPSHOT_END || (is_change && header->end_of_commit)) {
        history_commit(self->versions);
        self->is_writing = false;
        self->is_loaded = true;
    }
    return true;
}

bool history_copy_is_whole(const history_copy *self)
{
    return self->is_loaded && !self->is_writing;
}

history *history_copy_versions(const history_copy *self)
{
    return self->versions;
}
