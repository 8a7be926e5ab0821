/* A partition as its house sees it: started through the driver, heard from by `follow`, and
 * stopped. One that cannot be opened stays as a wreck, which gives the cause to every request. */
#pragma once

#include "agent/follower.h"
#include "agent/house/driver.h"
#include "agent/house/holdings.h"

/* The fields are for the house to read. */
typedef struct {
    const platform *host;
    driver *runner;
    berth place;
    uint64_t epoch, rejected_id; /* of its entry; 0 if it was started without one */
    driven *running;             /* NULL once it has ended */
    bool is_leaving;             /* it was told to stop */
    net_socket *wreck;

    bool has_reported;
    standing heard; /* what it said last */
    buffer label;   /* of its `follow`, while that is unanswered */
    bool has_failed;
    error failure;
} tenant;

/* `token` must differ from that of every earlier one. With an `obstacle` it is a wreck from the
 * start. */
tenant *tenant_start(const holdings *store, driver *runner, const agent_options *options,
                     const char *name, uint64_t token, const error *obstacle);
/* Stops it if it runs, and waits for that. */
void tenant_destroy(tenant **self);

void tenant_stop(tenant *self, bool is_clean);
/* Notes its end, which `waits` waits for. False, once, if that was a failure. */
bool tenant_reap(tenant *self, bool waits);

/* Binds its request endpoints, after a failure to open it. */
void tenant_wreck(tenant *self, const agent_options *options);
void tenant_serve_wreck(tenant *self);

void tenant_hear(tenant *self, const standing *said, slice label);
/* Answers its `follow`, if any of this is news to it. */
void tenant_tell(tenant *self, net_socket *socket, const catalog *latest, const tidings *news,
                 const limits *bounds);
