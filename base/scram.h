/* What is kept of a password: a SCRAM-SHA-256 verifier (RFC 5802 and 7677), from which it cannot be
 * had back. */
#pragma once

#include "base/buffer.h"

#define SCRAM_KEY_BYTES 32
#define SCRAM_SALT_BYTES 16
#define SCRAM_MAX_SALT_BYTES 64
#define SCRAM_ITERATIONS 4096
#define MAX_PASSWORD_BYTES 1024

typedef struct {
    uint8_t bytes[SCRAM_KEY_BYTES];
} scram_key;

/* All zeros is no password. */
typedef struct {
    uint32_t iterations, salt_bytes;
    uint8_t salt[SCRAM_MAX_SALT_BYTES];
    scram_key stored_key, server_key;
} scram_verifier;

/* Fails for one that is empty, too long, or that clients would not all send alike. */
bool password_check(const char *password, error *err);
scram_verifier scram_verifier_new(slice password);
/* One that no password fits, and that is the same for the same name and secret. So a login cannot
 * tell whether its user exists. */
scram_verifier scram_verifier_decoy(const char *name, uint64_t secret);
bool scram_verifier_accepts(const scram_verifier *self, slice password);

/* PostgreSQL's text form, which starts with this. */
#define SCRAM_TEXT_PREFIX "SCRAM-SHA-256$"
void scram_verifier_format(const scram_verifier *self, buffer *out);
bool scram_verifier_parse(slice text, scram_verifier *out);

scram_key scram_hash(slice data);
scram_key scram_sign(const scram_key *key, slice data);
/* In a time that does not depend on where they differ. */
bool scram_keys_equal(const scram_key *a, const scram_key *b);

void base64_append(buffer *out, const void *data, size_t size);
/* Appends the bytes. False if the text is not base 64, with its padding and nothing else. */
bool base64_decode(slice text, buffer *out);
