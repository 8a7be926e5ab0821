/* A net whose clients and subscribers share one socket of another net for each endpoint. So a
 * partition that follows a thousand topics has two connections to each of their owners, and a query
 * finds them open.
 *
 * It has no sockets that bind. Its owner waits on the other net. */
#pragma once

#include "base/net.h"

net *net_sharing_new(net *inner, clock_source *clock);

/* Before the readers' turns. The other net is asked once after each call, so they see nothing that
 * comes later until the next. Closes what nobody has used for a while, and returns a deadline. */
int64_t net_sharing_step(net *self);
/* Whether a message has come for a socket since that last found none. The other net does not know
 * of such a message, so there must be no wait before the sockets' readers have had another turn. */
bool net_sharing_take_news(net *self);
