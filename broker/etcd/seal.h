/* Encrypts the catalog's pieces, so that etcd, its snapshots and its other users learn nothing. */
#pragma once

#include "base/buffer.h"

/* All zeros leaves pieces as they are. */
typedef struct {
    uint64_t fingerprint; /* tells keys apart */
    unsigned char key[32];
} seal;

/* From the text of a file, without the white space at its end. */
bool seal_read(const char *path, seal *out, error *err);

/* Both append. A piece opens only under the number that it was closed with. */
void seal_close(const seal *self, uint64_t number, slice plain, buffer *out);
bool seal_open(const seal *self, uint64_t number, slice closed, buffer *out);
