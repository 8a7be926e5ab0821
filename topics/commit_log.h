/* A partition's log: checksummed records in segment files, in one order, grouped into commits.
 * See docs/formats.md.
 *
 * Records serve two readers. Recovery replays all of them since the last checkpoint. Subscribers
 * read the batches of one topic by sequence number, for as long as that topic retains them. A
 * record that neither can want is dead, and commit_log_collect() gives its space back.
 *
 * After a failed write or sync the log refuses all further ones: what reached the disk is unknown
 * until it is opened again. */
#pragma once

#include "base/disk.h"

typedef struct commit_log commit_log;

typedef struct {
    uint8_t kind; /* the partition's to choose */
    /* Records with events are indexed, and kept until their topic lets go of them. For one topic
     * both `seq` and `time_us` rise. Where `events` is 0, the log gives these no meaning. */
    uint64_t topic_id;
    uint64_t seq;
    uint32_t events;
    int64_t time_us;
    slice payload;
} log_record;

/* Counts records from the log's beginning; collection does not change it. */
typedef uint64_t log_position;

#define LOG_SEGMENT_BYTES (32 << 20)

/* Opens or makes the log. Cuts off a torn tail, and with it any commit that did not end, and syncs
 * what remains. Damage to anything that had been synced is an error that names the file and the
 * offset, and changes nothing. Reads only the last segment in full. */
commit_log *commit_log_open(disk *storage, const char *directory, uint64_t segment_bytes,
                            error *err);
/* Does not sync. */
void commit_log_destroy(commit_log **self);
/* How many bytes commit_log_open() cut off. */
uint64_t commit_log_torn_bytes(const commit_log *self);

/* Both only buffer, or write early when the buffer is large; a failure shows at the next flush. */
void commit_log_append(commit_log *self, const log_record *record);
void commit_log_end_commit(commit_log *self);
/* Gives up the open commit, which opening the log will cut off, as after a failed write. */
void commit_log_fail(commit_log *self, const error *cause);
/* Between commits: writes all that is buffered, with one fdatasync if `sync` and anything is
 * unsynced. Reads see what has been flushed. */
bool commit_log_flush(commit_log *self, bool sync, error *err);

/* The position of the next record. */
log_position commit_log_end(const commit_log *self);

/* Visits every record from `from`, where a commit starts. It is an error if any is missing. The
 * payload is valid during the call. */
typedef bool log_visitor(void *context, const log_record *record, error *err);
bool commit_log_replay(commit_log *self, log_position from, log_visitor *visit, void *context,
                       error *err);

/* Finds the topic's first retained record that has an event at or after `seq`. If there is none,
 * `out->events` is 0. The payload is valid until the next read. Reading a topic in order costs the
 * same for each record, however long the log. */
bool commit_log_read(commit_log *self, uint64_t topic_id, uint64_t seq, log_record *out,
                     error *err);

typedef struct {
    uint64_t first_seq; /* 0 if nothing is retained */
    uint64_t bytes;     /* on disk, record headers included */
} log_extent;

log_extent commit_log_extent(const commit_log *self, uint64_t topic_id);

/* Both give the `seq` of a retained record, or UINT64_MAX if none is such: the first whose time is
 * at or after `time_us`, and the first from which the topic takes at most `bytes`. */
bool commit_log_seek_time(commit_log *self, uint64_t topic_id, int64_t time_us, uint64_t *seq,
                          error *err);
bool commit_log_seek_size(commit_log *self, uint64_t topic_id, uint64_t bytes, uint64_t *seq,
                          error *err);

/* Lets go of the topic's records whose events all come before `seq`; UINT64_MAX forgets the topic.
 * This is not stored: after opening, the owner says it again. */
bool commit_log_release(commit_log *self, uint64_t topic_id, uint64_t seq, error *err);
/* Forgets every topic for which `is_known` says no. */
void commit_log_release_unknown(commit_log *self,
                                bool (*is_known)(void *context, uint64_t topic_id), void *context);

/* Between commits: starts a new segment, unless the present one is empty. */
bool commit_log_roll(commit_log *self, error *err);
/* How many bytes of released records lie in segments that collection cannot touch until there is a
 * checkpoint later than `checkpoint`, and a roll. */
uint64_t commit_log_pinned_bytes(const commit_log *self, log_position checkpoint);

/* Among the segments that lie wholly before `checkpoint`, removes those that are all dead, and
 * rewrites one that is mostly dead, so that a long retention of one topic does not keep the others'
 * bytes. Sets `*more` if another call would do more. Safe against a crash at any point. */
bool commit_log_collect(commit_log *self, log_position checkpoint, bool *more, error *err);
/* Leaves nothing dead in the first segment between `*position` and `checkpoint`, and moves the
 * position to that segment's end; or to the checkpoint, if there is none. */
bool commit_log_scrub(commit_log *self, log_position *position, log_position checkpoint,
                      error *err);
