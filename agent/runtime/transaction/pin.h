/* An owned topic as it was at one moment, shared by a transaction and its queries. */
#pragma once

#include "agent/runtime/topic.h"

typedef struct {
    uint32_t references;
    relation *definition;
    uint64_t seq; /* of the first event that it does not show */

    /* A CTable has the first two, a timeline the next two, and a stream neither. */
    ctable *table;
    ctable_snapshot *rows;
    history *history;
    history_snapshot *versions;
    uint64_t logged_bytes; /* by the topic, until then */
} pin;

pin *pin_new(const topic *source);
pin *pin_retain(pin *self);
/* Takes NULL too. */
void pin_release(pin **self);

/* Takes on the topic's present columns. False if the topic has another store by now. */
bool pin_follow(pin *self, const topic *source);
/* About how much it keeps alive that the topic has let go. `source` is NULL if that was dropped. */
size_t pin_bytes(const pin *self, const topic *source);
