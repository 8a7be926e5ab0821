#include "agent/express.h"

#include <sched.h>

#include "base/patient_disk.h"

/* For so long after a look-up, more are expected. */
#define ATTENTION_US MINUTE_US
/* The partition's pauses cost a system call each, so those that come sooner are passed over. */
#define PAUSE_EVERY_US 10
/* After each spin in a row that finds nothing, twice as many answers go without one. */
#define MAX_SPINS_SKIPPED 256

struct express {
    platform host;
    partition *home;
    front_door *door; /* NULL unless it is open */
    bool needs_step;
    int64_t attentive_until_us;
    int64_t next_pause_us;

    int64_t spin_us;
    int64_t spin_until_us; /* 0 when it is not spinning */
    uint32_t spins_to_skip, last_skipped;
};

static int64_t now_of(const express *self)
{
    return clock_steady_us(self->host.clock);
}

static void start_spin(express *self, int64_t now_us)
{
    if (self->spin_until_us >= now_us)
        self->last_skipped = 0;
    self->spin_until_us = self->spins_to_skip > 0 || !self->spin_us ? 0 : now_us + self->spin_us;
    self->spins_to_skip -= self->spins_to_skip > 0;
}

/* Waking from sleep takes longer than a look-up, and a client that waits for each answer asks again
 * within microseconds. */
static bool is_spinning(express *self, int64_t now_us)
{
    if (self->spin_until_us && now_us > self->spin_until_us) {
        self->spin_until_us = 0;
        self->spins_to_skip = self->last_skipped;
        self->last_skipped = MIN(2 * self->last_skipped + 1, MAX_SPINS_SKIPPED);
    }
    return self->spin_until_us != 0;
}

static void serve(express *self)
{
    const express_outcome outcome = self->door->express(self->door);
    self->needs_step |= outcome.needs_step;
    if (outcome.has_answered) {
        const int64_t now_us = now_of(self);
        self->attentive_until_us = now_us + ATTENTION_US;
        start_spin(self, now_us);
    }
}

static bool is_attentive(void *context)
{
    const express *self = context;
    return self->door && self->attentive_until_us && now_of(self) < self->attentive_until_us;
}

static void serve_until_done(void *context, int done)
{
    express *self = context;
    struct pollfd awaited[] = {{done, POLLIN, 0}, {self->door->descriptor, POLLIN, 0}};
    self->home->is_interrupted = true;
    while (!awaited[0].revents) {
        const int ready =
            poll(awaited, COUNT_OF(awaited), is_spinning(self, now_of(self)) ? 0 : -1);
        if (ready == 0)
            sched_yield();
        else if (ready > 0 && awaited[1].revents)
            serve(self);
    }
    self->home->is_interrupted = false;
}

static void serve_in_pause(void *context)
{
    express *self = context;
    if (!is_attentive(self) || now_of(self) < self->next_pause_us)
        return;
    const int64_t start_us = now_of(self);
    self->home->is_interrupted = true;
    serve(self);
    self->home->is_interrupted = false;
    /* However many clients there are, the work keeps a third of the time. */
    const int64_t end_us = now_of(self);
    self->next_pause_us = end_us + MAX(PAUSE_EVERY_US, (end_us - start_us) / 2);
}

/* With one processor, the client could not run meanwhile. */
static bool has_several_processors(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) > 1;
}

express *express_new(const platform *host, int64_t spin_us, error *err)
{
    express *self = NEW(express);
    self->host = *host;
    self->spin_us = has_several_processors() ? spin_us : 0;
    self->host.disk =
        patient_disk_new(host->disk, (pastime){self, is_attentive, serve_until_done}, err);
    if (!self->host.disk)
        express_destroy(&self);
    return self;
}

void express_destroy(express **self)
{
    if (*self)
        patient_disk_destroy(&(*self)->host.disk);
    free(*self);
    *self = NULL;
}

const platform *express_host(const express *self)
{
    return &self->host;
}

void express_open(express *self, partition *home, front_door *door)
{
    self->home = home;
    self->door = door;
    home->on_pause = (interlude){serve_in_pause, self};
}

void express_close(express *self)
{
    self->door = NULL;
}

void express_wait(express *self, const struct pollfd *descriptors, size_t count,
                  int64_t deadline_us)
{
    net *network = self->host.net;
    uint32_t door_bit = 0;
    for (size_t at = 0; at < count; at++)
        door_bit |= (uint32_t)(descriptors[at].fd == self->door->descriptor) << at;
    for (bool is_first = true; !self->needs_step; is_first = false) {
        const int64_t now_us = now_of(self);
        if (!is_first && now_us >= deadline_us)
            break;
        const int64_t until_us = is_spinning(self, now_us) ? DEADLINE_NOW : deadline_us;
        const net_wakeup cause =
            (is_first ? net_zmq_wait : net_zmq_wait_again)(network, descriptors, count, until_us);
        self->needs_step = cause.has_news || (cause.ready & ~door_bit);
        if (cause.ready & door_bit)
            serve(self);
        else if (!self->needs_step && until_us < deadline_us)
            sched_yield();
    }
    self->needs_step = false;
}

void express_wait_for_net(express *self, int64_t deadline_us)
{
    const struct pollfd door = {self->door->descriptor, POLLIN, 0};
    self->home->is_interrupted = true;
    for (net_wakeup cause = {.ready = 1}; cause.ready && !cause.has_news;) {
        cause = net_zmq_wait(self->host.net, &door, is_attentive(self), deadline_us);
        if (cause.ready)
            serve(self);
        cause.has_news |= now_of(self) >= deadline_us;
    }
    self->home->is_interrupted = false;
}
