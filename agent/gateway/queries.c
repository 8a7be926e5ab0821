/* Statements that give rows: SELECT, SHOW and EXPLAIN. */
#include <inttypes.h>

#include "agent/gateway/access.h"
#include "agent/gateway/cursor.h"
#include "agent/gateway/handlers.h"
#include "agent/gateway/placement.h"
#include "agent/gateway/scatter.h"
#include "agent/gateway/session/facts.h"
#include "agent/gateway/transactions/requests.h"
#include "agent/procedures/dataflows.h"
#include "sql/ddl.h"
#include "sql/parse/ast_session.h"
#include "sql/plan/shards/pins.h"
#include "sql/plan/shards/stages.h"
#include "sql/procedure/explain.h"

#define BATCHES_PER_STEP 8

/* A cursor that a request is working on. Nobody else knows its id yet. */
typedef struct {
    cursor *source; /* NULL once it is handed to the client */
    const plan *plan;
    bool wants_cursor;
    bool is_write;      /* the rows are those of RETURNING */
    int64_t first_rows; /* to be sent with the reply; 0 for none */
    bool as_frames;
    uint64_t rows;
} opening;

static void release_opening(void *state)
{
    opening *self = state;
    if (self->source)
        cursor_close(self->source);
}

static opening *begin_opening(request *asked, const invocation *call)
{
    const int64_t first_rows = map_int_or(&asked->fields, "rows", 0);
    const bool as_frames = map_flag(&asked->fields, "frames");
    if (first_rows < 0)
        error_fill(&asked->err, SQLSTATE_BAD_PARAMETER, "\"rows\" must be 0 or more");
    if (first_rows < 0 || asked->fields.failed) {
        arena_destroy(&(arena *){call->memory});
        return NULL;
    }
    cursor *source = cursor_open(asked, call->memory);
    if (!source)
        return NULL;
    source->is_fetching = true;
    opening *self = ARENA_NEW(asked->memory, opening);
    *self = (opening){.source = source,
                      .wants_cursor = call->wants_cursor,
                      .first_rows = first_rows,
                      .as_frames = as_frames};
    return self;
}

static bool answer_cursor(request *asked, opening *self)
{
    cursor *source = self->source;
    map_writer answer = request_reply(asked);
    pack_array(map_key(&answer, "columns"), source->fields->count);
    for (uint32_t at = 0; at < source->fields->count; at++) {
        const field *each = &source->fields->fields[at];
        map_writer described = map_begin(answer.out);
        pack_string(map_key(&described, "name"), each->name);
        pack_string(map_key(&described, "type"), type_format(each->type, asked->memory));
    }
    pack_bool(map_key(&answer, "endless"), source->is_endless);
    if (self->is_write)
        pack_uint(map_key(&answer, "count"), self->rows);
    if (self->first_rows > 0 && !source->is_endless &&
        fetch_first_rows(source, self->first_rows, self->as_frames, &answer))
        return true;
    pack_uint(map_key(&answer, "cursor"), source->id);
    source->is_fetching = false;
    source->used_at_us = clock_steady_us(asked->door->host->clock);
    self->source = NULL;
    return true;
}

static bool step_open(request *asked, void *state)
{
    opening *self = state;
    query *running = self->source->query;
    const query_status status = running ? query_settle(running, &asked->err) : QUERY_READY;
    if (status == QUERY_READY)
        return answer_cursor(asked, self);
    asked->deadline_us = query_deadline(running);
    return status != QUERY_FAILED;
}

/* Takes a slice of the query's rows, and only counts them. */
static query_status count_rows(request *asked, opening *self)
{
    query *running = self->source->query;
    query_status status = QUERY_READY;
    for (int taken = 0; taken < BATCHES_PER_STEP && status == QUERY_READY; taken++) {
        const batch *rows;
        status = query_next(running, &rows, &asked->err);
        if (status == QUERY_READY)
            self->rows += rows->rows;
    }
    asked->deadline_us = status == QUERY_WAITING ? query_deadline(running) : DEADLINE_NOW;
    return status;
}

static bool step_count(request *asked, void *state)
{
    opening *self = state;
    const query_status status = self->source->query ? count_rows(asked, self) : QUERY_DONE;
    if (status == QUERY_DONE)
        answer_count(asked, self->rows);
    return status != QUERY_FAILED;
}

static bool give_answer(request *asked, opening *self, const batch *answer)
{
    query_destroy(&self->source->query);
    self->source->answer = answer;
    self->source->fields = answer->schema;
    self->rows = answer->rows;
    return request_defer(asked, self->wants_cursor ? step_open : step_count, release_opening, self);
}

static const plan *plan_select(request *asked, const invocation *call, const statement *tree,
                               const supposed_plan **supposed)
{
    const catalog *relations = asked->door->home->catalog;
    *supposed = NULL;
    const plan *source =
        call->cached_query ? plan_narrow(call->cached_query, relations, call->memory) : NULL;
    if (source && !scatter_applies(source))
        return source;
    if (tree->supposed.count == 0) {
        source = plan_query(tree, relations, call->given, call->memory, &asked->err);
        return source ? plan_narrow(source, relations, call->memory) : NULL;
    }
    *supposed = plan_supposition(tree, relations, call->given, call->memory, &asked->err);
    return *supposed ? (*supposed)->query : NULL;
}

/* `*source` becomes the plan that runs here. */
static query *new_query(request *asked, const invocation *call, const statement *tree,
                        const plan **source, const supposed_plan *supposed,
                        const query_company *company)
{
    const gateway *door = asked->door;
    transaction *within = transaction_of(asked);
    if (supposed)
        return supposed_query_new(door->home, door->cluster, supposed, &asked->err);
    if (within && !transaction_scatters(asked, *source))
        return transaction_query(within, *source, tree->is_for_update, &asked->err);
    if (scatter_applies(*source)) {
        *source = plan_scatter(*source, call->memory).last;
        query *gathering = scatter_query_new(asked, *source, call->given.now_us);
        if (gathering && within)
            query_set_time(gathering, transaction_now(within));
        return gathering;
    }
    query *running =
        query_new_among(door->home, door->cluster, *source, NULL, company, &asked->err);
    if (running && scatter_is_stage(asked))
        query_set_time(running, call->given.now_us);
    return running;
}

/* Plans the query, and runs it with `step`, here or wherever it belongs. */
static bool start_query(request *asked, invocation call, const statement *tree,
                        request_stepper *step)
{
    const supposed_plan *supposed;
    const relation *shard = NULL;
    const query_company *company = NULL;
    if (scatter_is_stage(asked))
        call.given.now_us = scatter_stage_time(asked);
    const plan *source = plan_select(asked, &call, tree, &supposed);
    const plan *whole = supposed ? &supposed->reads : source;
    if (source && !supposed && scatter_is_stage(asked)) {
        source = scatter_stage_of(asked, source, call.memory, &shard, &company);
        step = call.wants_cursor ? step_open : step_count;
    }
    placement where = PLACED_FAILED;
    if (source && source->continuous && call.tree->kind == STATEMENT_EXPLAIN)
        error_fill(&asked->err, SQLSTATE_WRONG_KIND,
                   "EXPLAIN ANALYZE needs a query that ends; use EXPLAIN, or retained(stream)");
    else if (source && source->continuous && step != step_open)
        error_fill(
            &asked->err, SQLSTATE_WRONG_KIND,
            "a push query does not end by itself, so it needs a cursor: \"open\" it as it is");
    else if (source)
        where = place_plan(asked, &call, supposed ? &supposed->reads : source, shard);
    if (where != PLACED_HERE) {
        arena_destroy(&call.memory);
        return where == PLACED_ELSEWHERE;
    }
    opening *self = begin_opening(asked, &call);
    if (!self)
        return false;
    self->source->follows_census = source->continuous && plan_reads_census(source);
    if (!request_defer(asked, step, release_opening, self))
        return false;
    query *running = new_query(asked, &call, tree, &source, supposed, company);
    self->plan = source;
    VECTOR_EACH (id, whole->named_ids)
        cursor_note_read(self->source, *id);
    return cursor_run(self->source, source, running);
}

bool run_select(request *asked, invocation call)
{
    return start_query(asked, call, call.tree, call.wants_cursor ? step_open : step_count);
}

bool open_returned(request *asked, invocation call, const batch *rows)
{
    opening *self = begin_opening(asked, &call);
    if (self)
        self->is_write = true;
    return self && give_answer(asked, self, rows);
}

static bool open_answer(request *asked, invocation call, const batch *answer)
{
    if (!answer) {
        arena_destroy(&call.memory);
        return false;
    }
    /* The answer may borrow names from a catalog that changes before it is fetched. */
    batch *kept = batch_copy(answer, call.memory);
    opening *self = begin_opening(asked, &call);
    return self && give_answer(asked, self, kept);
}

bool run_show(request *asked, invocation call)
{
    return open_answer(
        asked, call,
        ddl_show(call.tree, asked->door->home->catalog, asked->user_id, call.memory, &asked->err));
}

bool run_session_statement(request *asked, invocation call)
{
    const ast_session *command = call.tree->session;
    if (command->command == COMMAND_SHOW)
        return open_answer(asked, call,
                           facts_show(call.given.session, command->name, call.memory, &asked->err));
    error_fill(&asked->err, SQLSTATE_UNSUPPORTED,
               "%s needs a session, which only a PostgreSQL client such as psql has", command->tag);
    arena_destroy(&call.memory);
    return false;
}

/* Frees the text. */
static batch *lines_of(buffer *text, arena *memory)
{
    static field line_field = {.id = 1, .name = "QUERY PLAN", .type = {.id = TYPE_TEXT}};
    static const schema line_schema = {&line_field, 1};
    VECTOR(string) lines = {0};
    for (const char *line = buffer_string(text); *line;) {
        const size_t size = strcspn(line, "\n");
        ARENA_PUSH(memory, lines, string_copy(line, size, memory));
        line += size + (line[size] == '\n');
    }
    buffer_free(text);
    batch *result = batch_new(&line_schema, (uint32_t)lines.count, memory);
    result->columns[0].strings = lines.items;
    return result;
}

static batch *explain(const plan *source, plan_annotator *describe, void *context, arena *memory)
{
    buffer text = {0};
    plan_explain(source, describe, context, &text);
    return lines_of(&text, memory);
}

bool open_explanation(request *asked, invocation call, const plan *source, plan_annotator *describe,
                      void *context)
{
    return open_answer(asked, call, explain(source, describe, context, call.memory));
}

static void describe_query_node(void *context, const plan_node *node, buffer *line)
{
    query_describe_node(context, node, line);
}

static void describe_view_node(void *context, const plan_node *node, buffer *line)
{
    pipeline_describe_node(context, node, line);
}

static bool step_analyze(request *asked, void *state)
{
    opening *self = state;
    const query_status status = count_rows(asked, self);
    if (status != QUERY_DONE)
        return status != QUERY_FAILED;
    return give_answer(
        asked, self,
        explain(self->plan, describe_query_node, self->source->query, self->source->memory));
}

static bool explain_view(request *asked, invocation call)
{
    const partition *home = asked->door->home;
    error *err = &asked->err;
    const relation *named = catalog_require(home->catalog, call.tree->explain.view.name, err);
    if (named && !access_check(asked, named, RIGHT_READ))
        named = NULL;
    if (named && !named->query)
        error_fill(err, SQLSTATE_WRONG_KIND, "%s is no view, so it has no plan", named->name);
    else if (named && relation_has_topic(named) && view_needs_stages(named))
        return run_explain_stages(asked, call, named);
    const plan *source = named && named->query ? plan_view(named, call.memory, err) : NULL;
    if (!source || !call.tree->explain.analyze || relation_has_rhythm(named))
        return open_answer(asked, call, source ? explain(source, NULL, NULL, call.memory) : NULL);

    const placement where = place_plan(asked, &call, source, named);
    if (where != PLACED_HERE) {
        arena_destroy(&call.memory);
        return where == PLACED_ELSEWHERE;
    }
    const view *running = partition_view(home, named->id);
    return open_answer(asked, call,
                       running->pipeline ? explain(running->plan, describe_view_node,
                                                   running->pipeline, call.memory)
                                         : explain(source, NULL, NULL, call.memory));
}

static bool explain_call(request *asked, invocation call)
{
    arena *memory = arena_new();
    const routine *planned =
        library_plan_call(dataflows_library(asked->door->home->flows), call.tree->explain.subject,
                          call.given, memory, &asked->err);
    buffer text = {0};
    if (planned)
        routine_explain(planned, &text);
    const batch *lines = planned ? lines_of(&text, call.memory) : NULL;
    arena_destroy(&memory);
    return open_answer(asked, call, lines);
}

bool run_explain(request *asked, invocation call)
{
    const catalog *relations = asked->door->home->catalog;
    const statement *subject = call.tree->explain.subject;
    const plan *source = NULL;
    if (!subject)
        return explain_view(asked, call);
    if (subject->kind == STATEMENT_CALL && !call.tree->explain.analyze)
        return explain_call(asked, call);
    if (subject->kind == STATEMENT_SELECT && call.tree->explain.analyze)
        return start_query(asked, call, subject, step_analyze);

    if (subject->kind == STATEMENT_SELECT) {
        const supposed_plan *supposed;
        source = plan_select(asked, &call, subject, &supposed);
        if (source && !supposed && scatter_applies(source))
            source = plan_scatter(source, call.memory).last;
    } else if (call.tree->explain.analyze) {
        error_fill(&asked->err, SQLSTATE_UNSUPPORTED,
                   "EXPLAIN ANALYZE does not run writes or procedures");
    } else {
        const write_plan *write =
            plan_write(subject, relations, call.given, call.memory, &asked->err);
        source = write ? write->rows : NULL;
    }
    return open_answer(asked, call, source ? explain(source, NULL, NULL, call.memory) : NULL);
}
