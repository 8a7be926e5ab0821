/* The JSON of etcd's gateway. Keys and values are base64, 64-bit numbers are strings, and a field
 * that is zero, false or empty is left out. */
#pragma once

#include "base/json.h"

/* A transaction: if all its conditions hold, the first list of operations is done, and else the
 * second. All zeros is empty. */
typedef struct {
    buffer conditions, then, otherwise;
} etcd_txn;

void etcd_if_absent(etcd_txn *self, const char *key);
void etcd_if_value(etcd_txn *self, const char *key, slice value);
void etcd_if_lease(etcd_txn *self, const char *key, uint64_t lease);
void etcd_if_revision(etcd_txn *self, const char *key, uint64_t modified);

/* Each adds to `then` or `otherwise`. A range is one key, or all from it to before `end`. A `lease`
 * of 0 is none. */
void etcd_put(buffer *operations, const char *key, slice value, uint64_t lease);
void etcd_get(buffer *operations, const char *key, const char *end);
void etcd_delete(buffer *operations, const char *key, const char *end);

/* Appends the request, and leaves the transaction empty. */
void etcd_txn_finish(etcd_txn *self, buffer *out);

bool etcd_succeeded(const json_node *answer);
/* The first pair that the operation at this place got, or NULL. The others follow by `next`. */
const json_node *etcd_pairs(const json_node *answer, size_t place);

/* `object` may be NULL. What is missing, or of another kind, is NULL, 0 or empty. */
const json_node *etcd_field(const json_node *object, const char *name);
uint64_t etcd_number(const json_node *object, const char *name);
slice etcd_text(const json_node *object, const char *name);
slice etcd_bytes(const json_node *object, const char *name, arena *memory);
