/* The driver that gives each partition a thread. */
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "agent/house/driver.h"
#include "base/actor.h"

typedef enum { GO_ON, STOP_AT_ONCE, STOP_CLEANLY } order;

typedef struct {
    driver face;
    const platform *host;
} thread_driver;

struct driven {
    zactor_t *thread; /* whose pipe has input once it has ended; NULL if it could not start */
    /* Unlike the pipe, these can be looked at in each step without a system call. */
    _Atomic order told;
    int bell;

    /* The thread's own until it has ended. */
    platform host;
    const agent_options *options;
    const berth *place;
    bool is_well;
    error failure;
};

static void run(zsock_t *pipe, void *context)
{
    driven *self = context;
    zsock_signal(pipe, 0);
    self->host.net = net_zmq_new();
    net_zmq_watch_descriptor(self->host.net, self->bell);
    agent *running = agent_new(&self->host, self->options, self->place, &self->failure);
    while (running && self->told == GO_ON)
        agent_wait(running, agent_step(running));
    self->is_well = running && (self->told == STOP_AT_ONCE || agent_stop(running, &self->failure));
    if (running)
        agent_leave(running);
    agent_destroy(&running);
    self->host.net->destroy(self->host.net);
}

static driven *start(driver *face, const agent_options *options, const berth *place)
{
    const platform *host = ((thread_driver *)face)->host;
    driven *self = NEW(driven);
    *self = (driven){.bell = -1, .host = *host, .options = options, .place = place};
    if (net_zmq_check_descriptors(&self->failure)) {
        self->bell = eventfd(0, EFD_CLOEXEC);
        self->thread = actor_start(run, self);
        net_zmq_watch(host->net, self->thread);
    }
    return self;
}

static void stop(driver *face, driven *running, bool is_clean)
{
    (void)face;
    running->told = is_clean ? STOP_CLEANLY : STOP_AT_ONCE;
    eventfd_write(running->bell, 1);
}

static bool has_ended(const driven *self, bool waits)
{
    zmq_pollitem_t pipe = {.socket = zsock_resolve(self->thread), .events = ZMQ_POLLIN};
    while (zmq_poll(&pipe, 1, waits ? -1 : 0) < 0 && errno == EINTR)
        continue;
    return pipe.revents;
}

static bool reap(driver *face, driven **running, bool waits, error *err)
{
    driven *self = *running;
    if (self->thread) {
        if (!has_ended(self, waits))
            return true;
        net_zmq_unwatch(((thread_driver *)face)->host->net, self->thread);
        actor_end(&self->thread);
        close(self->bell);
    }
    const bool is_well = self->is_well;
    if (!is_well)
        *err = self->failure;
    free(self);
    *running = NULL;
    return is_well;
}

static void destroy(driver *face)
{
    free(face);
}

driver *thread_driver_new(const platform *host)
{
    thread_driver *self = NEW(thread_driver);
    *self = (thread_driver){{start, stop, reap, destroy}, host};
    return &self->face;
}
