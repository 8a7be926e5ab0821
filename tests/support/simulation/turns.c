#include "tests/support/simulation/turns.h"

struct driven {
    agent *running; /* NULL once it has ended */
    bool is_first, has_failed;
    error failure;
};

typedef struct {
    driver face;
    const platform *host;
    VECTOR(driven *) all;
} turns;

static driven *start(driver *face, const agent_options *options, const berth *place)
{
    turns *self = (turns *)face;
    driven *added = NEW(driven);
    added->running = agent_new(self->host, options, place, &added->failure);
    added->has_failed = !added->running;
    added->is_first = place->is_first;
    VECTOR_PUSH(self->all, added);
    return added;
}

static void stop(driver *face, driven *subject, bool is_clean)
{
    (void)face;
    if (subject->running && is_clean)
        subject->has_failed = !agent_stop(subject->running, &subject->failure);
    agent_destroy(&subject->running);
}

static bool reap(driver *face, driven **subject, bool waits, error *err)
{
    (void)waits;
    turns *self = (turns *)face;
    driven *it = *subject;
    if (it->running)
        return true;
    for (size_t at = self->all.count; at-- > 0;)
        if (self->all.items[at] == it)
            VECTOR_REMOVE(self->all, at);
    const bool has_failed = it->has_failed;
    if (has_failed)
        *err = it->failure;
    free(it);
    *subject = NULL;
    return !has_failed;
}

static void destroy(driver *face)
{
    VECTOR_FREE(((turns *)face)->all);
    free(face);
}

driver *turns_new(const platform *host)
{
    turns *self = NEW(turns);
    *self = (turns){.face = {start, stop, reap, destroy}, .host = host};
    return &self->face;
}

int64_t turns_step(driver *face)
{
    int64_t deadline_us = DEADLINE_NEVER;
    VECTOR_EACH (each, ((turns *)face)->all) {
        const int64_t next_us = (*each)->running ? agent_step((*each)->running) : DEADLINE_NOW;
        deadline_us = MIN(deadline_us, next_us);
    }
    return deadline_us;
}

agent *turns_first(const driver *face)
{
    VECTOR_EACH (each, ((const turns *)face)->all)
        if ((*each)->is_first)
            return (*each)->running;
    return NULL;
}
