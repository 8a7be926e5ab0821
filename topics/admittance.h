/* Opens sockets to a catalog's users. All of this does nothing in a net without keys. */
#pragma once

#include "base/catalog.h"
#include "base/net.h"

/* Each is called before the socket is attached. A server must then look at each request's key. */
void admit_to_server(net *network, net_socket *server);
/* A publisher's subscribers hear the topics that they may read. `*known` is always the catalog. */
void admit_to_live(net *network, net_socket *publisher, catalog *const *known);
void admit_to_plain(net *network, net_socket *publisher, catalog *const *known);

/* After each change of the catalog, and before anything more is published. */
void admittance_follow(net *network, const catalog *known);
