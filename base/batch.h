/* A batch: some rows of a topic or a query, as columns, each row with a sign.
 *
 * A batch owns nothing. It lives in an arena, and whoever wants it for longer copies it. */
#pragma once

#include "base/column.h"
#include "base/schema.h"

/* How many rows producers of batches aim for: enough to hide the cost per batch, few enough to
 * stay in the cache. Consumers take any number. */
#define BATCH_ROWS 4096
/* A batch is also ended once its strings pass this size. */
#define BATCH_BYTES (1 << 20)

/* These numbers are stored and sent. An update is its old row followed at once by its new row,
 * and counts as one event. Code that does not care for updates looks only at SIGN_DELETE's bit. */
typedef enum { SIGN_INSERT = 0, SIGN_DELETE = 1, SIGN_UPDATE_NEW = 2, SIGN_UPDATE_OLD = 3 } sign;

#define WATERMARK_NONE TIME_MIN

/* How a stream's events fall into atomic batches, which are their writer's units whatever batches
 * carry them. These numbers are stored and sent. */
typedef enum {
    ATOMIC_NONE = 0,      /* each event stands alone */
    ATOMIC_STARTS = 1,    /* they belong together, up to the next start or the commit's end */
    ATOMIC_CONTINUES = 2, /* they belong with those before */
} atomic_mark;

typedef struct {
    uint64_t topic_id; /* never reused */
    uint32_t shard;
    uint32_t schema_version;
    uint32_t epoch;  /* raised by a restart that could reuse sequence numbers */
    uint64_t seq;    /* of the first event, from 1; in an empty batch, of the next to come */
    uint32_t events; /* the rows, less the old halves of updates */
    uint64_t commit;
    int64_t commit_time_us;
    int64_t watermark_us; /* after these rows */
    bool end_of_commit;   /* the topic has no further events in this commit */
    uint8_t atomic;       /* an atomic_mark */
    slice producer;
} batch_header;

typedef struct {
    batch_header header;
    const schema *schema;
    uint32_t rows;
    column *columns; /* one for each field */
    uint8_t *signs;  /* NULL when every row is an insert */
    /* For a row that was behind its source's watermark, that watermark; for the others,
     * WATERMARK_NONE. NULL when no row was behind. This alone decides lateness for a window. */
    int64_t *behind;
} batch;

/* One row with no columns, for expressions that read none. */
extern const batch batch_of_nothing;

static inline sign batch_sign(const batch *self, uint32_t row)
{
    return self->signs ? (sign)self->signs[row] : SIGN_INSERT;
}

static inline bool batch_deletes(const batch *self, uint32_t row)
{
    return self->signs && self->signs[row] & SIGN_DELETE;
}

/* Room for `rows` rows, as column_new() gives it, with no watermark. `rows` may be lowered later.
 * Every function below keeps the header, without correcting its `seq` or `events` unless it says
 * so. */
batch *batch_new(const schema *fields, uint32_t rows, arena *memory);

/* The same with no values, for the caller to give it its columns. */
batch *batch_new_unfilled(const schema *fields, uint32_t rows, arena *memory);

uint32_t batch_count_events(const batch *self);

/* The listed rows. Half of an update whose other half does not stay beside it becomes a plain
 * insert or delete. */
batch *batch_take(const batch *self, const uint32_t *rows, uint32_t count, arena *memory);
/* The rows that delete, or else the others. */
batch *batch_take_by_sign(const batch *self, bool deletes, arena *memory);
/* The same rule for signs alone. NULL if the batch has none. */
uint8_t *batch_take_signs(const batch *self, const uint32_t *rows, uint32_t count, arena *memory);
batch *batch_slice(const batch *self, uint32_t first, uint32_t count, arena *memory);
/* Without its first events, with `seq` and `events` to match. */
batch *batch_skip_events(const batch *self, uint32_t events, arena *memory);
/* The rows of several batches, whose columns are those of `fields`, without their signs. Long
 * strings stay where they are. */
batch *batch_concatenate(const schema *fields, batch *const *parts, size_t count, arena *memory);
/* A copy that borrows nothing but the schema. */
batch *batch_copy(const batch *self, arena *memory);

/* The same rows under another schema of the same relation, matched by column id and sharing the
 * columns. One that the batch lacks is filled with its constant default or NULL, and `_producer`
 * and `_arrived` from the header. */
batch *batch_conform(const batch *self, const schema *fields, arena *memory);

/* Appends a row as a JSON object. */
void batch_format_json(const batch *self, uint32_t row, buffer *out);
