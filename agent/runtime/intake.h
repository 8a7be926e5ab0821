/* Brings a partition's views whatever does not reach them by itself: cached copies of other agents'
 * tables, other agents' streams, and the past of its own streams.
 *
 * There is one feed for each position at which some views stand in a stream. When views that were
 * behind arrive where others are, one of the two feeds finds nobody waiting, and is closed. */
#pragma once

#include "agent/runtime/peers.h"

typedef struct intake intake;

intake *intake_new(partition *home, peers *cluster);
void intake_destroy(intake **self);

/* Makes commits, a bounded number, and returns a deadline. */
int64_t intake_step(intake *self);
/* After a flush: tells the owners of streams how far retention may go. */
void intake_send_holds(intake *self);

/* How many events the view has yet to take, as far as is known. */
uint64_t intake_lag(const intake *self, const view *reader);
/* This stream input has taken all that arrived before the time returned, at most `now_us`. */
int64_t intake_complete_until(const intake *self, const view_input *input, int64_t now_us);
