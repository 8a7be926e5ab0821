/* The server's side of a SCRAM-SHA-256 login, with or without channel binding. It does no I/O. */
#pragma once

#include "base/scram.h"

#define SCRAM_MECHANISM "SCRAM-SHA-256"
#define SCRAM_MECHANISM_BOUND "SCRAM-SHA-256-PLUS"
#define SCRAM_NONCE_BYTES 18

/* The caller fills the first three, and the rest starts as zeros. */
typedef struct {
    scram_verifier verifier;
    slice binding; /* tls-server-end-point; empty if the connection has none to offer */
    uint8_t nonce[SCRAM_NONCE_BYTES];

    buffer expected;   /* how the client's last message must start */
    buffer transcript; /* what both sides sign */
} scram_exchange;

void scram_exchange_free(scram_exchange *self);

/* Each takes a message of the client's, and appends the answer. */
bool scram_exchange_start(scram_exchange *self, slice mechanism, slice message, buffer *out,
                          error *err);
/* Fails with SQLSTATE_BAD_PASSWORD if the proof is wrong. */
bool scram_exchange_finish(scram_exchange *self, slice message, buffer *out, error *err);
