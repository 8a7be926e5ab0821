#include "agent/gateway/http/routes.h"

#include "base/json.h"

/* The door answers in place of any route while the agent is not serving. */
static void *tell_health(http_exchange *asked)
{
    buffer_append_string(&asked->out, "{\"status\":\"ok\",\"agent\":");
    json_quote(slice_of(asked->door->home->agent), &asked->out);
    buffer_append_string(&asked->out, "}\n");
    asked->is_complete = true;
    return NULL;
}

static const http_route health_route = {"GET", "/healthz", .start = tell_health,
                                        .is_for_probes = true};

static const http_route *const routes[] = {&sql_route, &topics_route, &health_route};

const http_route *http_route_find(http_exchange *asked, const char *path)
{
    for (size_t at = 0; at < COUNT_OF(routes); at++) {
        const size_t size = strlen(routes[at]->path);
        if (strncmp(path, routes[at]->path, size) == 0 &&
            routes[at]->has_subject == (path[size] != '\0')) {
            asked->subject = arena_strdup(asked->memory, path + size);
            return routes[at];
        }
    }
    return NULL;
}
