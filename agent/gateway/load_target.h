/* The stream or CTable that a door is loading rows into, a batch at a time. */
#pragma once

#include "base/batch.h"
#include "base/catalog.h"
#include "topics/message.h"

typedef struct {
    relation *definition;
    relation *timeline; /* NULL unless it has history */
    schema fields;      /* of the rows: its own, and with history _valid_from and _valid_to */
} load_target;

/* Whether clients may publish to the relation, which has a topic. */
bool load_target_check_writable(const relation *target, error *err);

bool load_target_open(load_target *self, const catalog *known, uint64_t user_id, const char *name,
                      error *err);
/* Takes one that is all zeros too. */
void load_target_close(load_target *self);

/* Fails once its name stands for another relation, or for other columns. */
bool load_target_check_unchanged(const load_target *self, const catalog *known, error *err);
/* Starts the request that publishes the rows. */
map_writer load_target_request(const load_target *self, const batch *rows, buffer *out);
