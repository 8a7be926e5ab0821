/* Requests from inside the agent. They are those of docs/protocol.md, and take the same path, to
 * another agent if need be. */
#pragma once

#include "agent/gateway/request.h"

/* `peer` names the connection, for its cursors and its transaction; see local_peer(). `on_reply` is
 * called once, perhaps before this returns. What it hears may not be durable yet, and must not
 * leave the process before the partition's next flush. */
void local_request(gateway *door, slice peer, uint64_t user_id, slice body, reply_handler *on_reply,
                   void *context);
/* Drops the requests with that context that are still waiting. Their handlers are not called. */
void local_requests_cancel(gateway *door, const void *context);
/* request_withdraw() for each of them. Their handlers are still called, in a later step. */
void local_requests_withdraw(gateway *door, const void *context);
/* Closes a cursor, here or elsewhere, unless it is gone already. */
void local_cursor_close(gateway *door, slice peer, uint64_t cursor_id);

/* A name that no other connection has or had. */
slice local_peer(gateway *door, arena *memory);
/* Drops the connection's requests, closes its cursors, and rolls its transaction back. */
void local_peer_forget(gateway *door, slice peer);
