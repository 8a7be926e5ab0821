/* A publish request that is encoded, but has no numbers yet. Any thread may make one. */
#pragma once

#include "topics/events.h"

typedef struct {
    /* Events that could not be read, or NULL. By rising index, which counts them with the rows. */
    const rejection_list *rejected;
    bool has_digest;
    uint64_t digest;
    bool more;      /* one transaction with the batches up to the first without `more` */
    bool is_atomic; /* a transaction, even if no batch before it had `more` */
    const int64_t *system_time_us; /* or NULL */
} parcel_options;

typedef struct {
    buffer request;
    uint32_t pairs;            /* in the request's map so far */
    uint32_t events, rejected; /* `events` includes those */
    /* How many numbers it uses up. A shard's parcel has only some of those events, and then a bit
     * in `own` for each number. */
    uint32_t span;
    buffer own;
    bool more;
} parcel;

/* `options` may be NULL. */
parcel parcel_pack(const batch *rows, const parcel_options *options, bool compress);
void parcel_free(parcel *self);

/* Spreads its events over so many numbers: those whose bits are set, lowest bit first. */
void parcel_spread(parcel *self, uint32_t span, slice own);
/* Where in its span its event of that index is. */
uint64_t parcel_place(const parcel *self, uint64_t index);
/* Names the topic, and returns the request's map for further keys. Once only. */
map_writer parcel_address(parcel *self, uint64_t topic_id);

/* How many of the first `bits` of such a map are set. */
uint32_t own_count(const uint8_t *own, uint32_t bits);

/* What one batch, or a few, become on their way to a topic's shards. */
typedef struct {
    /* One for each shard. One with no request is not sent, and only passes over its span. */
    parcel *parts;
    uint32_t count;
    bool waits; /* it may leave only when all shards have answered all before it */
} shipment;

typedef VECTOR(shipment) shipment_list;

shipment shipment_make(uint32_t shards);
void shipment_free(shipment *self);
void shipment_list_free(shipment_list *self);
