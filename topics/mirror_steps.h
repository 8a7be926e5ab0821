/* What a source and the agent of its mirrors both know: the steps of a transaction, and a mirror's
 * standing. See docs/protocol.md. */
#pragma once

#include "base/relation.h"
#include "topics/frame.h"
#include "topics/message.h"

#define MIRROR_MAX_ROW_BYTES (64 << 20)
/* The largest row, with room for the key that it had before. */
#define MIRROR_MAX_STEP_BYTES (MIRROR_MAX_ROW_BYTES + (4 << 20))
#define MIRROR_MAX_POSITION_BYTES 4096

/* These numbers are stored. Only a live mirror is read: queries and joins wait for one that is
 * loading, as a new one is; and queries on one that is stopped fail with the reason. */
typedef enum { MIRROR_LOADING = 0, MIRROR_LIVE = 1, MIRROR_STOPPED = 2 } mirror_state;

typedef struct {
    mirror_state state;
    const char *reason; /* why it is stopped */
    const char *memo;
} mirror_standing;

const char *mirror_state_name(mirror_state state);
void pack_standing(map_writer *out, mirror_standing standing);
/* A text that is missing reads as empty. */
mirror_standing unpack_standing(map_reader *fields);

typedef enum { STEP_ROWS, STEP_REPLACE, STEP_STANDING } mirror_step_kind;

typedef struct {
    mirror_step_kind kind;
    uint64_t topic_id;
    frame rows;
    column_list unchanged;
    const int64_t *times_us; /* for each row; or NULL, as in a copy */
    size_t times_bytes;      /* not yet checked against the rows */
    int64_t time_us;         /* of a replace; TIME_MAX if the source gave none */
    bool is_copy;            /* the same */
    mirror_standing standing;
} mirror_step;

/* Each appends one record (base/spool.h). See replication/mirror_writer.h. */
void pack_rows_step(buffer *out, const relation *mirror, const batch *rows, const bool *unchanged,
                    const int64_t *times_us);
void pack_replace_step(buffer *out, const relation *mirror, int64_t time_us, bool is_copy);
void pack_standing_step(buffer *out, const relation *mirror, mirror_standing standing);

/* The frame points into `record`. */
bool unpack_mirror_step(slice record, mirror_step *out, arena *memory, error *err);
