/* CREATE STREAMS FROM: a stream view for each output, which takes the events whose first true
 * condition is its own. */
#include "sql/ddl/change.h"

/* Each view's query repeats the conditions before its own. */
#define MAX_ROUTES 128
#define MAX_ROUTER_BYTES (256 << 10)

static void append_piece(change *self, ast_ddl *view, identifier piece, buffer *query)
{
    ARENA_PUSH(self->scratch, view->pieces, (ast_piece){(int)query->size + 1, piece.position});
    buffer_append_string(query, piece.name);
}

/* CASE tries its conditions in order, so one cannot fail for an event that is already taken. */
static void write_query(change *self, const ast_ddl *router, size_t at, ast_ddl *view,
                        buffer *query)
{
    buffer_append_string(query, "SELECT * FROM ");
    append_piece(self, view, router->query, query);
    buffer_append_string(query, at > 0 ? " WHERE CASE" : " WHERE ");
    for (size_t i = 0; i <= at; i++) {
        const identifier condition = router->routes.items[i].condition;
        if (!condition.name) {
            buffer_append_string(query, " ELSE true");
            break;
        }
        buffer_append_string(query, at > 0 ? " WHEN " : "");
        append_piece(self, view, condition, query);
        buffer_append_string(query, at == 0 ? "" : i < at ? " THEN false" : " THEN true");
    }
    buffer_append_string(query, at > 0 ? " END" : "");
    buffer_append_string(query, router->since_now ? " SINCE NOW" : "");
}

static bool check_size(change *self)
{
    const ast_ddl *router = self->ddl;
    size_t bytes = strlen(router->query.name);
    VECTOR_EACH (route, router->routes) {
        bytes += route->condition.name ? strlen(route->condition.name) : 0;
        if (route - router->routes.items == MAX_ROUTES || bytes > MAX_ROUTER_BYTES)
            return change_fail(self, route->output, SQLSTATE_LIMIT,
                               "a router can have at most %d outputs and %d KiB of conditions; "
                               "route its last output with another",
                               MAX_ROUTES, MAX_ROUTER_BYTES >> 10);
    }
    return true;
}

bool create_router(change *self)
{
    const ast_ddl *router = self->ddl;
    buffer query = {0};
    bool ok = check_size(self);
    for (size_t at = 0; ok && at < router->routes.count; at++) {
        ast_ddl view = {.kind = DDL_CREATE_VIEW,
                        .object = OBJECT_STREAM,
                        .name = router->routes.items[at].output,
                        .options = router->options};
        query.size = 0;
        write_query(self, router, at, &view, &query);
        view.query = (identifier){buffer_string(&query), router->query.position};
        self->ddl = &view;
        ok = create_relation(self);
        self->ddl = router;
    }
    buffer_free(&query);
    return ok;
}
