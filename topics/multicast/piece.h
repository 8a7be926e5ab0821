/* A piece is one message to a group: a few small frames, or a part of a large one. It is encrypted
 * with a key that the topic's readers share, and signed with one that only the sender has, so that
 * a reader cannot write. See docs/formats.md. Nothing here does I/O. */
#pragma once

#include "base/buffer.h"

#define PIECE_VERSION 1
#define PIECE_MAX_BYTES (16 << 10)
/* The header, the cipher's tag and the signature. */
#define PIECE_OVERHEAD_BYTES (25 + 16 + 64)
#define PIECE_MAX_CONTENT_BYTES (PIECE_MAX_BYTES - PIECE_OVERHEAD_BYTES)
/* A larger frame is left to be read from the log. */
#define PIECE_MAX_FRAME_BYTES (64 << 20)

/* What a reader is given. */
typedef struct {
    uint8_t cipher[32];
    uint8_t signer[32]; /* public */
} piece_key;

/* Its keys are random, and never leave memory but as a piece_key. A piece's number is its nonce,
 * so no restart, failover or restored disk can use one twice. */
typedef struct {
    uint64_t topic_id;
    uint64_t next; /* the number of the next piece */
    piece_key key;
    uint8_t secret[64];
} piece_sealer;

/* Draws new keys. */
void piece_sealer_start(piece_sealer *self, uint64_t topic_id);
/* Replaces the contents of `out`. */
void piece_seal(piece_sealer *self, slice content, buffer *out);

typedef struct {
    uint64_t topic_id;
    uint64_t next; /* a piece with a lower number is refused */
    piece_key key;
} piece_opener;

typedef enum {
    PIECE_OPENED,
    PIECE_OTHER_KEY, /* it claims to be of this topic, under a key that may be newer */
    PIECE_REFUSED,   /* another topic's, repeated, damaged or forged */
} piece_verdict;

/* Replaces the contents of `content`. */
piece_verdict piece_open(piece_opener *self, slice piece, buffer *content);

/* Adds to a piece's content what fits of the frame, from `offset` on, and returns how much. */
size_t piece_add_part(buffer *content, slice frame, size_t offset);

/* Puts frames together again. All zeros is empty. */
typedef struct {
    buffer frame;
    size_t frame_bytes;
} frame_assembler;

/* Takes parts from the front of `content` until a frame is whole, which is then in `self->frame`.
 * Call frame_assembler_forget() when a piece has been missed. */
bool frame_assembler_take(frame_assembler *self, slice *content);
void frame_assembler_forget(frame_assembler *self);
