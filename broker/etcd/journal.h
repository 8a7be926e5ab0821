/* The catalog in etcd: one whole catalog and the changes since, cut into pieces that etcd's limits
 * allow, and a head that names them. A write takes effect when the head does. Every write depends
 * on the lease that leads and on the head before it, so one that is repeated or late changes
 * nothing. See docs/formats.md. */
#pragma once

#include "base/catalog.h"
#include "broker/etcd/keys.h"
#include "broker/etcd/link.h"
#include "broker/etcd/seal.h"

typedef struct {
    uint64_t cluster_id, version; /* 0 if there is no catalog */
    uint64_t first, end;          /* of the pieces' numbers */
    uint64_t checksum;
} journal_head;

/* Fails for a head that this broker could not go on from. Empty text is no catalog. */
bool journal_head_read(slice text, const seal *key, journal_head *out, error *err);

/* For one lease. */
typedef struct journal journal;

typedef enum {
    JOURNAL_BUSY,    /* reading or writing, which it tries until it is done */
    JOURNAL_IDLE,    /* journal_stored() is what etcd has */
    JOURNAL_FENCED,  /* the lease no longer leads, or another has changed the head */
    JOURNAL_DAMAGED, /* journal_trouble() says how */
} journal_state;

/* Starts to read the catalog with this head. Borrows the link, the keys and the seal. */
journal *journal_new(etcd_link *link, const etcd_keys *keys, const seal *key, uint64_t lease,
                     slice head, clock_source *clock);
void journal_destroy(journal **self);

/* Returns its next deadline. */
int64_t journal_step(journal *self);
journal_state journal_status(const journal *self);
/* Why the last call failed, or NULL. */
const error *journal_trouble(const journal *self);

/* NULL until it has been read, and if etcd has none. */
const catalog *journal_stored(const journal *self);
/* While it is idle, with a later version. */
void journal_write(journal *self, const catalog *next);
