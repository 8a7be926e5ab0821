/* A broker, two agents and a client's machine, running their real code on a virtual clock, disks
 * and network. All that happens follows from the seed. */
#pragma once

#include "agent/house/house.h"
#include "base/catalog.h"
#include "broker/broker.h"
#include "tests/support/base/virtual_disk.h"
#include "tests/support/base/virtual_net.h"
#include "tests/support/simulation/turns.h"
#include "topics/channel.h"

enum { MACHINE_BROKER, MACHINE_A1, MACHINE_A2, MACHINE_COUNT };

typedef struct {
    platform host; /* with no net while it is down */
    broker *broker;
    house *house;
    driver *turns; /* of its partitions */
    int64_t deadline_us, restart_at_us;
} machine;

typedef struct {
    virtual_clock clock;
    rng chance;
    virtual_network *network;
    machine machines[MACHINE_COUNT];
    platform client;
    channel *door; /* the client's, to a1 */

    /* Runs the test's own clients, and returns their deadline. */
    int64_t (*step_clients)(void *context);
    void *context;

    uint64_t crashes;
    bool has_failed; /* a role could not start, or stopped with a sound disk */
    error failure;
} world;

/* Returns once both agents have joined. One world at a time. */
world *world_new(uint64_t seed);
void world_destroy(world **self);

/* Keeps the first cause. */
void world_fail(world *self, const error *cause);

/* Lets everything that has work do some, in a random order, and then moves the clock on. */
void world_step(world *self);

/* Kills a random machine's process or cuts its power, now or in the middle of some later disk
 * operation; or breaks all connections. Machines come back by themselves. */
void world_disturb(world *self);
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

/* A number from the environment. */
uint64_t world_setting(const char *name, uint64_t otherwise);
endpoints world_endpoints(const char *agent_name);
