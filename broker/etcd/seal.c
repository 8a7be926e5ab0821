#include "broker/etcd/seal.h"

#include <ctype.h>
#include <errno.h>
#include <sodium.h>
#include <stdio.h>

#define MIN_SECRET_BYTES 32
#define MAX_SECRET_BYTES 4096
#define NONCE_BYTES crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
#define TAG_BYTES crypto_aead_xchacha20poly1305_ietf_ABYTES

bool seal_read(const char *path, seal *out, error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_set(err, SQLSTATE_BAD_PARAMETER, "--etcd-secret: cannot read %s: %s", path,
                         strerror(errno));
    unsigned char secret[MAX_SECRET_BYTES + 1];
    size_t size = fread(secret, 1, sizeof secret, file);
    (void)fclose(file);
    while (size > 0 && size <= MAX_SECRET_BYTES && isspace(secret[size - 1]))
        size--;
    if (size < MIN_SECRET_BYTES || size > MAX_SECRET_BYTES)
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "--etcd-secret: %s must have %d to %d bytes; make it with "
                         "'openssl rand -base64 32'",
                         path, MIN_SECRET_BYTES, MAX_SECRET_BYTES);
    ASSERT(sodium_init() >= 0);
    unsigned char digest[sizeof out->key + sizeof out->fingerprint];
    crypto_generichash(digest, sizeof digest, secret, size, NULL, 0);
    memcpy(out->key, digest, sizeof out->key);
    memcpy(&out->fingerprint, digest + sizeof out->key, sizeof out->fingerprint);
    out->fingerprint |= 1;
    sodium_memzero(secret, sizeof secret);
    return true;
}

void seal_close(const seal *self, uint64_t number, slice plain, buffer *out)
{
    if (!self->fingerprint) {
        buffer_append(out, plain.data, plain.size);
        return;
    }
    const size_t size = NONCE_BYTES + plain.size + TAG_BYTES;
    unsigned char *nonce = (unsigned char *)buffer_reserve(out, size);
    randombytes_buf(nonce, NONCE_BYTES);
    crypto_aead_xchacha20poly1305_ietf_encrypt(
        nonce + NONCE_BYTES, NULL, (const unsigned char *)plain.data, plain.size,
        (const unsigned char *)&number, sizeof number, NULL, nonce, self->key);
    out->size += size;
}

bool seal_open(const seal *self, uint64_t number, slice closed, buffer *out)
{
    if (!self->fingerprint) {
        buffer_append(out, closed.data, closed.size);
        return true;
    }
    const unsigned char *nonce = (const unsigned char *)closed.data;
    unsigned long long size;
    if (closed.size < NONCE_BYTES + TAG_BYTES ||
        crypto_aead_xchacha20poly1305_ietf_decrypt(
            (unsigned char *)buffer_reserve(out, closed.size), &size, NULL, nonce + NONCE_BYTES,
            closed.size - NONCE_BYTES, (const unsigned char *)&number, sizeof number, nonce,
            self->key) != 0)
        return false;
    out->size += size;
    return true;
}
