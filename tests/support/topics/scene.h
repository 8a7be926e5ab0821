/* A scripted owner and one client's platform, on a virtual network. */
#pragma once

#include "base/catalog.h"
#include "tests/support/base/virtual_net.h"
#include "tests/support/topics/scripted_owner.h"

typedef struct {
    virtual_clock clock;
    virtual_network *network;
    platform host;
    scripted_owner *owner;
    endpoints address;
    int64_t next_heartbeat_us;
} scene;

scene *scene_new(uint64_t seed);
void scene_destroy(scene **self);
void scene_restart_owner(scene *self);
/* Lets the owner answer, and moves time on as the client's wait() would. */
void scene_wait(scene *self, int64_t deadline_us);
