/* Keeps a cached copy of another agent's CTable. It applies whole commits, in order (promise 6),
 * and a snapshot as one commit that changes only what differs. */
#pragma once

#include "agent/runtime/feed.h"

typedef struct copier copier;

copier *copier_new(partition *home, const peers *cluster, uint64_t topic_id);
void copier_destroy(copier **self);

uint64_t copier_topic_id(const copier *self);
/* The partition must still have the copy. Returns a deadline. */
int64_t copier_step(copier *self);
