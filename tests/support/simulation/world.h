/* A broker, two or more agents and a client's machine, running their real code on a virtual clock,
 * disks and network. All that happens follows from the seed. */
#pragma once

#include "agent/house/house.h"
#include "base/catalog.h"
#include "broker/broker.h"
#include "tests/support/base/virtual_disk.h"
#include "tests/support/base/virtual_net.h"
#include "tests/support/simulation/turns.h"
#include "topics/channel.h"

enum { MACHINE_BROKER, MACHINE_A1, MACHINE_A2, MACHINE_A3, MACHINE_A4, MAX_MACHINES };

typedef struct {
    platform host; /* with no net while it is down */
    broker *broker;
    house *house;
    driver *turns; /* of its partitions */
    int64_t deadline_us, restart_at_us;
    int64_t paused_until_us;
} machine;

typedef struct {
    virtual_clock clock;
    rng chance;
    virtual_network *network;
    machine machines[MAX_MACHINES];
    int machine_count;
    platform client;
    channel *door; /* the client's, to a1 */

    /* Runs the test's own clients, and returns their deadline. */
    int64_t (*step_clients)(void *context);
    void *context;

    int64_t max_downtime_us; /* after a crash */
    uint64_t crashes;
    bool has_failed; /* a role could not start, or stopped with a sound disk */
    error failure;
} world;

/* Return once the agents have joined; the first has two. One world at a time. */
world *world_new(uint64_t seed);
world *world_of(uint64_t seed, int agents);
void world_destroy(world **self);

/* Keeps the first cause. */
void world_fail(world *self, const error *cause);

/* Lets everything that has work do some, in a random order, and then moves the clock on. */
void world_step(world *self);

/* Kills a random machine's process or cuts its power, now or in the middle of some later disk
 * operation; or breaks all connections. Machines come back by themselves. */
void world_disturb(world *self);
/* Kills it or cuts its power. With `wipes` it comes back with an empty disk. */
void world_crash(world *self, int victim, int64_t downtime_us, bool wipes);
/* Cuts or mends the network between two machines. The client's is never cut off. */
void world_cut(world *self, int one, int other, bool is_cut);
void world_run_for(world *self, int64_t span_us);
/* From now on, syncs of files on the agents' disks do nothing. */
void world_skip_syncs(world *self);
/* Ends all faults that are pending. */
void world_calm(world *self);

/* Sends a request until it succeeds, and returns the reply; or NULL, with the world failed. */
const msgpack_object *world_ask(world *self, slice request, arena *memory);
bool world_exec(world *self, const char *sql);
/* Writes a relation into the broker's catalog behind its back, for what DDL cannot make here. Gives
 * it an id if it has none, and returns once both agents have it. */
void world_define(world *self, relation *definition);

/* The latest that a running agent has, or NULL. Valid until the next step. */
const catalog *world_catalog(const world *self);
/* Where that says a partition is. */
bool world_locate(const world *self, const char *partition, endpoints *out);

/* A number from the environment. */
uint64_t world_setting(const char *name, uint64_t otherwise);
endpoints world_endpoints(const char *agent_name);
