#include "tests/support/topics/scene.h"

scene *scene_new(uint64_t seed)
{
    scene *self = NEW(scene);
    self->clock = virtual_clock_make(seed);
    self->network = virtual_network_new(&self->clock, seed);
    self->host = (platform){.clock = &self->clock.source, .net = virtual_net_new(self->network)};
    self->owner = scripted_owner_new(seed);
    self->address = (endpoints){"tcp://127.0.0.1:7400", "tcp://127.0.0.1:7404"};
    scene_restart_owner(self);
    return self;
}

void scene_destroy(scene **self)
{
    scripted_owner_destroy(&(*self)->owner);
    (*self)->host.net->destroy((*self)->host.net);
    virtual_network_destroy(&(*self)->network);
    free(*self);
    *self = NULL;
}

void scene_restart_owner(scene *self)
{
    scripted_owner_stop(self->owner);
    scripted_owner_start(self->owner, virtual_net_new(self->network), self->address.requests,
                         self->address.live);
}

void scene_wait(scene *self, int64_t deadline_us)
{
    for (;;) {
        scripted_owner_step(self->owner);
        if (self->clock.steady_us >= self->next_heartbeat_us) {
            scripted_owner_heartbeat(self->owner);
            self->next_heartbeat_us = self->clock.steady_us + HEARTBEAT_US;
        }
        if (virtual_net_poll(self->host.net) || self->clock.steady_us >= deadline_us)
            return;
        if (self->clock.steady_us > DAY_US * 10)
            fail_test("the client waits for something that does not come");
        int64_t next_us = virtual_network_next_us(self->network);
        virtual_clock_advance_to(&self->clock,
                                 MIN(MIN(next_us, deadline_us), self->next_heartbeat_us));
    }
}
