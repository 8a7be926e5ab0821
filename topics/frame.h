/* A batch as bytes, the same on the wire and in the log: msgpack with one `bin` a column. See
 * docs/formats.md.
 *
 * The header and the body are encoded apart, so that an owner can give a published body its own
 * header without encoding the rows again. */
#pragma once

#include "base/batch.h"

#define FRAME_VERSION 1

typedef struct {
    batch_header header;
    slice body; /* empty if there are no rows */
    bool compressed;
    size_t plain_bytes; /* of the body once it is expanded */
} frame;

/* Appends the rows, with their signs and `behind`. */
void frame_encode_body(const batch *rows, buffer *out);
/* Appends a frame, checksum included. With `compress`, a plain body goes through lz4 if that makes
 * it usefully smaller. */
void frame_write(const frame *self, bool compress, buffer *out);
/* Both at once, under the batch's header with its `events` counted. */
void frame_encode(const batch *rows, bool compress, buffer *out);

/* Checks the version and the checksum. The result points into `bytes`. */
bool frame_open(slice bytes, frame *out, error *err);

typedef enum {
    FRAME_TRUSTED, /* an agent wrote it: only its structure is checked */
    FRAME_FOREIGN, /* also every value: its range, encoding, length, scale and canonical form */
} frame_origin;

/* Decodes the columns that `fields` names, as batch_conform() would give them, and skips the rest.
 * No input can make it read out of bounds, or reserve much more than `max_bytes`. Long strings may
 * point into the frame's bytes. */
batch *frame_decode(const frame *self, const schema *fields, frame_origin origin, size_t max_bytes,
                    arena *memory, error *err);

/* The ids and types of the columns in the body, without names. */
schema *frame_schema(const frame *self, size_t max_bytes, arena *memory, error *err);

#define FRAME_NO_LIMIT ((size_t)1 << 40)
