#include "agent/runtime/history_copy.h"

/* Its one commit comes after any real time, so that each version keeps its own _system_from. */
#define COPY_TIME_US (TIME_MAX / 2)

struct history_copy {
    relation *timeline;
    history_options options;
    history *versions;
    bool is_writing;
};

history_copy *history_copy_new(const partition *home, const relation *timeline)
{
    history_copy *self = NEW(history_copy);
    self->timeline = relation_retain(timeline);
    self->options =
        (history_options){.storage = home->host->disk, .directory = "", .recent_bytes = SIZE_MAX};
    return self;
}

static void end_writing(history_copy *self)
{
    if (self->is_writing)
        history_commit(self->versions);
    self->is_writing = false;
}

static void drop_versions(history_copy *self)
{
    end_writing(self);
    if (self->versions)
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

bool history_copy_take(history_copy *self, feed *source, const delivery *next, arena *memory,
                       error *err)
{
    if (next->kind == DELIVERY_SNAPSHOT_ROWS) {
        const batch *rows = feed_rows(source, next, &self->timeline->schema, memory, err);
        return rows && history_apply(self->versions, rows, err);
    }
    if (next->kind == DELIVERY_SNAPSHOT_BEGIN) {
        drop_versions(self);
        self->versions = history_new(self->timeline, &self->options);
        history_begin(self->versions, COPY_TIME_US);
        self->is_writing = true;
    } else {
        end_writing(self);
    }
    return true;
}

history *history_copy_versions(const history_copy *self)
{
    return self->versions;
}
