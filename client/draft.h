/* The event that an application is setting up. */
#pragma once

#include "base/schema.h"
#include "topics/message.h"

typedef struct {
    const schema *fields;
    const value **values; /* for each column, into `given` or `defaults` */
    value *given, *defaults;
    bool *is_bad; /* such a column's value is the text of what was given */
    bool has_default_now;
    bool has_fault;
    error fault;     /* the first */
    arena *memory;   /* of the event at hand */
    bool has_memory; /* whether that needs a reset */
} draft;

/* `lasting` outlives the draft. */
void draft_init(draft *self, const schema *fields, arena *lasting);
void draft_free(draft *self);
void draft_clear(draft *self);
/* Makes `values` ready to be read. */
void draft_finish(draft *self);
/* What was set, as JSON. */
const char *draft_to_raw(draft *self);

/* Takes what the same object would give in a publish request. Its bytes are copied. */
void draft_set_object(draft *self, size_t column, msgpack_object object);
void draft_set_int(draft *self, size_t column, int64_t number);
void draft_set_double(draft *self, size_t column, double number);
void draft_set_time(draft *self, size_t column, int64_t time_us);
void draft_set_text(draft *self, size_t column, slice text);
void draft_set_bytes(draft *self, size_t column, slice bytes);
