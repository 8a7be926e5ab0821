/* Follows one shard of a topic: every batch once and in order, or word of what was lost.
 *
 * Batches come live over PUB/SUB. When sequence numbers or heartbeats show that some were missed,
 * the subscriber leaves the live feed, reads from the owner's log one bounded request at a time,
 * and joins again. It does all its work inside subscriber_next(), so one that is not asked costs
 * the owner nothing. It outlasts the owner's restarts. See docs/protocol.md. */
#pragma once

#include "base/catalog.h"
#include "base/platform.h"
#include "topics/frame.h"
#include "topics/multicast/terms.h"

typedef struct subscriber subscriber;

/* The next event that is wanted. */
typedef struct {
    uint32_t epoch;
    uint64_t seq;
} topic_position;

typedef enum {
    FROM_START,    /* the oldest retained event */
    FROM_NOW,      /* the next one */
    FROM_POSITION, /* `position` */
    FROM_TIME,     /* the first that arrived at or after `time_us` */
    FROM_VIEW,     /* where the stream stood when its owner learnt of the view `view_id` */
    FROM_SNAPSHOT, /* a CTable's rows, then its changes */
} start_kind;

/* Tables of one owner whose snapshots are to show the same commit, and which of them is meant. */
typedef struct {
    uint64_t id;               /* random; 0 for a table on its own */
    const uint64_t *topic_ids; /* borrowed */
    uint32_t count, place;
} snapshot_set;

typedef struct {
    start_kind kind;
    topic_position position;
    int64_t time_us;
    uint64_t view_id;
    snapshot_set set;
    slice versions;  /* for a timeline's snapshot: a packed map, borrowed; or empty */
    int64_t past_us; /* the snapshot waits until this time is past; 0 for no such time */
} topic_start;

typedef struct {
    uint64_t topic_id;
    const char *owner_name, *topic_name, *own_name; /* for messages; any may be NULL */
    endpoints owner;
    topic_start start;
    bool finite;    /* ends with the snapshot, or at the head that the first read finds */
    bool is_agents; /* its snapshot does not count against the max_cursors of its connection */
    bool is_table;  /* a gap is mended by a new snapshot */
} subscriber_options;

typedef enum {
    DELIVERY_NONE, /* nothing for now: wait until subscriber_deadline() */
    /* Events; or none, when only the watermark has moved or the start has just been settled. */
    DELIVERY_BATCH,
    /* All rows of a table follow, and replace whatever came before. A snapshot that is cut short
     * begins again. Its end has an empty frame, whose `seq` is that of the first change after it.
     */
    DELIVERY_SNAPSHOT_BEGIN,
    DELIVERY_SNAPSHOT_ROWS,
    DELIVERY_SNAPSHOT_END,
    DELIVERY_GAP,    /* events are lost, as the error says; what follows them comes next */
    DELIVERY_END,    /* of a finite subscription */
    DELIVERY_FAILED, /* for good, as the error says: the topic is dropped, or its log damaged */
} delivery_kind;

/* Valid until the next call. */
typedef struct {
    delivery_kind kind;
    frame frame;
    slice bytes;     /* the frame as it came */
    uint32_t skip;   /* how many of its first events lie before the position */
    uint64_t missed; /* in a gap, how many events; 0 if that is unknown */
} delivery;

subscriber *subscriber_new(const platform *host, const subscriber_options *options, error *err);
void subscriber_destroy(subscriber **self);

delivery subscriber_next(subscriber *self, error *err);
/* Call this instead, before each wait, while no delivery is wanted: what has come is then put
 * aside, and does not keep ending the wait. The last delivery is no longer valid. */
void subscriber_pause(subscriber *self);
/* After DELIVERY_NONE: when to ask again, unless the net wakes first. */
int64_t subscriber_deadline(const subscriber *self);

/* After all that was delivered. `seq` is 0 until the start is settled, and during a snapshot. */
topic_position subscriber_position(const subscriber *self);
/* The number of the owner's next event, as last heard; 0 before that. */
uint64_t subscriber_head(const subscriber *self);
/* All that the owner committed before this time has been delivered; 0 until the live feed says. */
int64_t subscriber_complete_until(const subscriber *self);
/* For how long the owner has not been heard while it was being asked or listened to. */
int64_t subscriber_silence_us(const subscriber *self);
/* How it stands with the topic's multicast; NULL if it knows of none. */
const listener_report *subscriber_multicast(const subscriber *self);
/* Has a table's subscriber leave its place and take a new snapshot, unless it is about to. */
void subscriber_take_snapshot(subscriber *self);
/* The owner has moved. */
bool subscriber_redirect(subscriber *self, const endpoints *owner, error *err);
