/* The handler of each request, by the file that has it. */
#pragma once

#include "agent/gateway/request.h"

/* request.c */
request_handler handle_withdraw;

/* statements.c */
request_handler handle_open, handle_exec;

/* cursor_requests.c */
request_handler handle_fetch, handle_keep, handle_close;

/* snapshots.c */
request_handler handle_snapshot;

/* Adds what a fetch would give, as far as that is at hand, to the reply of `open`. True if the
 * cursor has no more. */
bool fetch_first_rows(cursor *source, int64_t rows, bool as_frames, map_writer *answer);

/* publish.c */
request_handler handle_publish, handle_producer;

/* mirror_requests.c */
request_handler handle_mirror_open, handle_mirror;

/* topic_requests.c */
request_handler handle_describe, handle_read, handle_bookmark, handle_hold;

/* flush.c. The first is the FLUSH statement. */
request_handler handle_flush, handle_await;

/* multicast.c */
request_handler handle_listen;

/* purge.c */
request_handler handle_purge;

/* connectors.c */
request_handler handle_attend, handle_catch_up;

/* stage_counts.c */
request_handler handle_count_rows;

/* census.c */
request_handler handle_report;
