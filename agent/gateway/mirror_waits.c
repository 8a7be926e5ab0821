#include "agent/gateway/mirror_waits.h"

#include "agent/runtime/mirrors.h"

bool mirror_check_readable(request *asked, const topic *table, bool is_query, const topic **awaited)
{
    const partition *home = asked->door->home;
    const topic *mirror = mirror_in_the_way(home, table);
    /* Nothing here could tell a query that another agent's mirror will never come. */
    if (!mirror || (is_query && !mirror->owned))
        return true;
    *awaited = mirror;
    if (!mirror_check_not_stopped(mirror, &asked->err))
        return false;
    const relation *source = catalog_find_id(home->catalog, mirror->definition->source_id);
    return !is_query || roster_check_up(&home->roster, source, &asked->err) ||
           error_context(&asked->err, "mirror %s is not loaded yet", mirror->definition->name);
}

typedef struct {
    uint64_t topic_id;
    request_handler *proceed;
} mirror_wait;

static bool await_mirror(request *asked, void *state)
{
    const mirror_wait *self = state;
    const topic *table = partition_topic(asked->door->home, self->topic_id), *awaited = NULL;
    if (table && !mirror_check_readable(asked, table, true, &awaited))
        return false;
    return awaited || self->proceed(asked);
}

bool mirror_then(request *asked, const topic *table, request_handler *proceed)
{
    mirror_wait *self = ARENA_NEW(asked->memory, mirror_wait);
    *self = (mirror_wait){table->definition->id, proceed};
    request_keep(asked);
    return request_defer(asked, await_mirror, NULL, self);
}
