/* An agent: one partition, the requests that reach it, and its links to the broker and to other
 * agents. It is a step function, driven by one thread or by a simulation. */
#pragma once

#include "base/limits.h"
#include "base/platform.h"

typedef struct agent agent;

/* An agent on port P also uses these. */
enum { PORT_POSTGRES = 1, PORT_HTTP = 2, PORT_PLAIN = 3, PORT_LIVE = 4 };

typedef struct {
    const char *name;
    const char *directory;
    const char *broker_url;
    const char *listen;    /* the address to bind */
    const char *advertise; /* the address at which others reach it */
    int port;
    bool use_ipc; /* also serve sockets in the directory, and prefer those of local agents */
    bool has_front_doors; /* serve the PostgreSQL protocol and HTTP, which a simulation cannot */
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

/* Recovers from the directory, and binds. Does not need the broker. */
agent *agent_new(const platform *host, const agent_options *options, error *err);
/* Without agent_stop() this is as good as a crash. */
void agent_destroy(agent **self);

/* Does a bounded amount of work, without waiting, and returns its next deadline. */
int64_t agent_step(agent *self);
/* Until the deadline, or until there is work for a step. It answers look-ups by key meanwhile. */
void agent_wait(agent *self, int64_t deadline_us);
/* For a door that the caller drives itself, where there are no sockets. */
struct gateway *agent_gateway(const agent *self);

typedef enum {
    AGENT_JOINING, /* has not heard from the broker since it started; serves what it has */
    AGENT_READY,
    AGENT_STOPPED, /* by damage or a failed write; answers every request with the cause */
    AGENT_REFUSED, /* by the broker: its name or directory belongs elsewhere */
} agent_state;

/* For the last two, `*cause` says why. */
agent_state agent_status(const agent *self, const error **cause);
/* Whether it has a catalog, from the broker or from its own disk. */
bool agent_has_catalog(const agent *self);

/* Ends cleanly: syncs, and writes a checkpoint so that the next start replays nothing. */
bool agent_stop(agent *self, error *err);
