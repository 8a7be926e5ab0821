/* ALTER STREAM ... ADVANCE WATERMARK and CLOSE WINDOWS.
 *
 * Windows close at the least watermark of a stream's shards, so all get the same one. For CLOSE
 * WINDOWS that follows from the newest event of any, which a first round asks for. */
#include <inttypes.h>

#include "agent/gateway/access.h"
#include "agent/gateway/errand.h"
#include "agent/gateway/statements.h"
#include "agent/runtime/query.h"
#include "agent/runtime/writes.h"
#include "base/sharding.h"

/* As `SELECT expression::timestamptz`, so that it may use parameters and now(). */
static bool evaluate_time(request *asked, const invocation *call, int64_t *time_us)
{
    ast_expr *expression = call->tree->advance.to;
    ast_expr cast = {.kind = AST_CAST,
                     .position = expression->position,
                     .type = TYPE(TYPE_TIMESTAMPTZ),
                     .args = {&expression, 1, 1}};
    ast_select select = {.targets = {&(ast_target){.value = &cast}, 1, 1}};
    partition *home = asked->door->home;
    const plan *source = plan_query(&(statement){.kind = STATEMENT_SELECT, .select = &select},
                                    home->catalog, call->given, call->memory, &asked->err);
    if (source && source->inputs.count > 0)
        return error_set(&asked->err, SQLSTATE_UNSUPPORTED, "this time cannot read a relation");
    query *running = source ? query_new(home, asked->door->cluster, source, &asked->err) : NULL;
    const batch *rows;
    const bool ok = running && query_next(running, &rows, &asked->err) == QUERY_READY;
    const value time = ok ? column_get(&rows->columns[0], 0) : VALUE_NULL;
    query_destroy(&running);
    *time_us = time.as_int;
    return ok && (!time.is_null ||
                  error_set(&asked->err, SQLSTATE_BAD_PARAMETER, "a watermark cannot be NULL"));
}

/* The time is the new watermark, or for CLOSE WINDOWS that of the newest event. */
static bool advance(request *asked, const invocation *call, topic *target, int64_t time_us)
{
    partition *home = asked->door->home;
    if (call->tree->advance.to)
        write_watermark(home, target, time_us);
    else if (!write_close_windows(home, target, time_us, call->memory, &asked->err))
        return false;
    answer_count(asked, 0);
    return true;
}

static bool run_share(request *asked, const invocation *call, const relation *whole)
{
    map_reader fields = map_read(map_find(asked->fields.map, "share"), asked->memory, &asked->err);
    topic *target = partition_topic(asked->door->home, map_uint(&fields, "topic_id"));
    const int64_t time_us = map_int_or(&fields, "time", TIME_MIN);
    if (fields.failed)
        return false;
    if (!target || !target->owned || target->definition->sharding.whole_id != whole->id)
        return error_set(&asked->err, SQLSTATE_UNAVAILABLE, "%s has no such shard of %s",
                         asked->door->home->name, whole->name);
    if (map_has(&fields, "time"))
        return advance(asked, call, target, time_us);
    map_writer answer = request_reply(asked);
    pack_int(map_key(&answer, "newest"), target->newest_event_us);
    return true;
}

typedef struct {
    uint64_t topic_id;
    const char *partition;
    const errand *sent;
} shard_errand;

typedef struct {
    VECTOR(shard_errand) shards;
    bool has_time;
    int64_t time_us;
} advancing;

static void send_round(request *asked, advancing *self)
{
    VECTOR_EACH (each, self->shards) {
        buffer body = {0};
        map_writer fields = errand_begin(&body);
        map_writer share = map_begin(map_key(&fields, "share"));
        pack_uint(map_key(&share, "topic_id"), each->topic_id);
        if (self->has_time)
            pack_int(map_key(&share, "time"), self->time_us);
        each->sent = errand_pass_on(asked, each->partition, &fields);
    }
    asked->has_taken_effect = self->has_time;
}

static bool step_advancing(request *asked, void *state)
{
    advancing *self = state;
    VECTOR_EACH (each, self->shards)
        if (each->sent->is_waiting)
            return true;
    VECTOR_EACH (each, self->shards) {
        if (each->sent->failure) {
            asked->err = *each->sent->failure;
            return error_context(&asked->err, "shard %td may not have its watermark%s",
                                 each - self->shards.items,
                                 self->has_time ? ", though others do" : "");
        }
        map_reader fields = map_read(each->sent->reply, asked->memory, &asked->err);
        const int64_t newest_us = map_int_or(&fields, "newest", TIME_MIN);
        self->time_us = MAX(self->time_us, newest_us);
    }
    if (self->has_time) {
        answer_count(asked, 0);
        return true;
    }
    self->has_time = true;
    send_round(asked, self);
    return true;
}

static bool spread(request *asked, const invocation *call, const relation *whole)
{
    advancing *self = ARENA_NEW(asked->memory, advancing);
    *self = (advancing){.has_time = call->tree->advance.to != NULL, .time_us = TIME_MIN};
    if ((self->has_time && !evaluate_time(asked, call, &self->time_us)) ||
        !request_defer(asked, step_advancing, NULL, self))
        return false;
    request_keep(asked);
    for (uint32_t at = 0; at < whole->sharding.count; at++) {
        const relation *shard = catalog_shard(asked->door->home->catalog, whole, at);
        ARENA_PUSH(asked->memory, self->shards,
                   (shard_errand){shard->id, arena_strdup(asked->memory, shard->partition), NULL});
    }
    send_round(asked, self);
    return true;
}

static const relation *find_stream(request *asked, const invocation *call)
{
    error *err = &asked->err;
    const identifier name = call->tree->advance.stream;
    const relation *stream = catalog_require(asked->door->home->catalog, name.name, err);
    if (stream && !access_check(asked, stream, RIGHT_WRITE))
        return NULL;
    if (stream && (stream->watermark_column ||
                   (!call->tree->advance.to && stream->kind == RELATION_STREAM && !stream->query)))
        return stream;
    if (stream)
        error_fill(err, SQLSTATE_WRONG_KIND, "%s has no WATERMARK clause%s", stream->name,
                   stream->query ? ": a view follows the watermark of its input" : "");
    err->position = name.position;
    return NULL;
}

bool run_advance(request *asked, const invocation *call)
{
    const relation *stream = find_stream(asked, call);
    if (!stream)
        return false;
    if (relation_is_sharded(stream))
        return (map_has(&asked->fields, "share") ? run_share : spread)(asked, call, stream);
    if (!partition_owns(asked->door->home, stream))
        return request_forward(asked, stream->partition, NULL);
    topic *target = partition_topic(asked->door->home, stream->id);
    int64_t time_us = target->newest_event_us;
    return (!call->tree->advance.to || evaluate_time(asked, call, &time_us)) &&
           advance(asked, call, target, time_us);
}
