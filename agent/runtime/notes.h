/* Notes: the log records for all that enters a partition other than the batches of its own topics.
 *
 * Each function writes one note in the open commit and then applies it by reading it back. Recovery
 * applies notes with the same code, so the two cannot drift apart. */
#pragma once

#include "agent/runtime/commit.h"

/* The partition has started. After an unclean end, topics that are not durable get a new epoch. */
void note_open(partition *self, uint64_t disk_id, bool was_unclean);
/* The files are a restored backup. Every topic gets a new epoch, since the original went on with
 * the same numbers. */
void note_restored(partition *self);
void note_catalog(partition *self, const msgpack_object *changes);

void note_start(partition *self, const view *starting);
void note_pause(partition *self, const view *subject, bool is_paused);
/* See view_tick(), view_close_windows() and view_skip_idle(). */
void note_tick(partition *self, const view *subject, int64_t now_us);
void note_close_windows(partition *self, const view *subject);
void note_idle(partition *self, const view_input *input, int64_t watermark_us);
/* Moves the inputs that stand at `from` in a stream; only one view's, unless `view_id` is 0. */
void note_seek(partition *self, const topic *source, uint64_t view_id, topic_position from,
               topic_position to, uint64_t missed_events);
/* A frame of a stream, from another agent or from this one's past, for the views that stand there.
 */
void note_input(partition *self, const topic *source, uint32_t epoch, slice frame_bytes);

/* A frame of changes to a cached copy. */
void note_copy_rows(partition *self, const topic *copy, slice frame_bytes);
/* The same for changes that are already in the copy's table. */
void note_copy_changes(partition *self, topic *copy, const batch *changes);
void note_copy_state(partition *self, const topic *copy, topic_position head, bool is_catching_up);

/* `producer` may be NULL, and so may `digest`. */
void note_published(partition *self, const topic *target, const char *producer, uint64_t next_seq,
                    const uint64_t *digest, uint64_t rejected_events);
void note_bookmark(partition *self, const topic *target, const char *name, topic_position place);
/* The topic no longer retains the events before `seq`. */
void note_release(partition *self, const topic *target, uint64_t seq);

void note_source_position(partition *self, uint64_t source_id, slice position, int64_t reached_us);
void note_standing(partition *self, const topic *mirror, mirror_standing standing);

/* The commit's writes to histories have this system time. Before any of them. */
void note_system_time(partition *self, int64_t time_us);
/* The commit brings the timeline's table up to its time. */
void note_current(partition *self, const topic *timeline);
/* A step of a RHYTHM view (rhythm/stored.c). Frees the note. */
void note_rhythm(partition *self, buffer *note);

/* After commit_finish_writes(): the history forgets the keys of these rows of its table. */
void note_erased_keys(partition *self, const topic *table, const batch *rows);
/* Files may hold what has been erased from the table; or they no longer do. */
void note_erasing(partition *self, const topic *table, bool is_erasing);

bool note_apply(partition *self, record_kind kind, slice payload, error *err);
