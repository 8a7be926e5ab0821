/* An agent's work for one partition: the requests that reach it, and its links to the broker and to
 * other partitions. It is a step function, driven by one thread or by a simulation. The agent as a
 * whole, which runs any number of these, is agent/house/house.h. */
#pragma once

#include "base/catalog.h"
#include "base/certificates.h"
#include "base/limits.h"
#include "base/platform.h"

typedef struct agent agent;

/* An agent on port P also uses these. */
enum {
    PORT_POSTGRES = 1,
    PORT_HTTP = 2,
    PORT_PLAIN = 3,
    PORT_LIVE = 4,
    PORT_GUESTS = 5,
    PORT_GUESTS_LIVE = 6,
    PORT_COPIES = 7,
};

typedef struct {
    const char *name;
    const char *directory;
    const char *broker_url;
    const char *listen;    /* the address to bind */
    const char *advertise; /* the address at which others reach it */
    int port;
    bool use_ipc; /* also serve sockets in the directory, and prefer those of local agents */
    bool has_front_doors; /* serve the PostgreSQL protocol and HTTP, which a simulation cannot */
    bool has_switchboard; /* without one, as in a simulation, each guest binds its own endpoints */
    const credentials *tls;                /* for the front doors, if the cluster has keys */
    const char *http_hosts, *http_origins; /* see http_door.h */
    const char *default_isolation;         /* see gateway.h */
    int64_t spin_us; /* how long to look for the next look-up before sleeping */
    const char *host_name;
    int64_t pid;
    limits limits;
    net_group multicast; /* its address is 0 for none */
    uint64_t segment_bytes;
    uint64_t checkpoint_bytes; /* the least growth of the log between checkpoints */
    uint64_t recent_bytes;     /* of each history, the versions that wait in memory for a segment */
} agent_options;

#define AGENT_CHECKPOINT_BYTES (64 << 20)
#define AGENT_RECENT_BYTES (8 << 20)
#define AGENT_SPIN_US 100

/* Where in an agent a partition runs. Endpoints that it does not need are empty. */
typedef struct {
    char *name, *directory;
    bool is_first;      /* it has port P and the front doors */
    bool prefers_ipc;   /* to reach other agents */
    endpoints doors[3]; /* to bind */
    endpoint_text plain, house;
    uint64_t token;   /* by which its house knows it */
    catalog *catalog; /* the house's, when it was started; its own may be older */
} berth;

/* Recovers from the berth's directory, and binds. Does not need the broker. Both arguments must
 * outlast it. */
agent *agent_new(const platform *host, const agent_options *options, const berth *place,
                 error *err);
/* Without agent_stop() this is as good as a crash. */
void agent_destroy(agent **self);

/* Does a bounded amount of work, without waiting, and returns its next deadline. */
int64_t agent_step(agent *self);
/* Until the deadline, or until there is work for a step. It answers look-ups by key meanwhile. */
void agent_wait(agent *self, int64_t deadline_us);
/* For a door that the caller drives itself, where there are no sockets. */
struct gateway *agent_gateway(const agent *self);

/* Ends cleanly: syncs, and writes a checkpoint so that the next start replays nothing. */
bool agent_stop(agent *self, error *err);
/* Last, on a thread of its own, however it ends: blocks for a moment to tell its replicas. */
void agent_leave(agent *self);
