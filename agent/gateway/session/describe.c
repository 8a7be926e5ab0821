/* Finds what a statement takes and gives, by planning it with stand-ins for its parameters. */
#include <inttypes.h>

#include "agent/gateway/cursor.h"
#include "agent/gateway/session/facts.h"
#include "agent/gateway/session/state.h"
#include "agent/procedures/dataflows.h"
#include "sql/ddl.h"
#include "sql/plan/history/suppose.h"

#define SQLSTATE_INDETERMINATE_TYPE "42P18"

static bool describe_query(const catalog *relations, const statement *tree, parameters given,
                           arena *memory, description *out, error *err)
{
    const plan *source;
    if (tree->supposed.count > 0) {
        const supposed_plan *supposed = plan_supposition(tree, relations, given, memory, err);
        source = supposed ? supposed->query : NULL;
    } else {
        source = plan_query(tree, relations, given, memory, err);
    }
    out->fields = source ? cursor_fields_of(source, memory) : NULL;
    return source != NULL;
}

static bool describe_write(const catalog *relations, const statement *tree, parameters given,
                           arena *memory, description *out, error *err)
{
    const write_plan *how = plan_write(tree, relations, given, memory, err);
    out->fields = how ? how->returning : NULL;
    return how != NULL;
}

static bool describe_call(const partition *home, const statement *tree, parameters given,
                          arena *memory, description *out, error *err)
{
    const routine *call =
        library_plan_call(dataflows_library(home->flows), tree, given, memory, err);
    out->fields = call ? call->result : NULL;
    out->calls_writer = call && routine_writes(call);
    return call != NULL;
}

static bool describe_answer(const batch *answer, description *out)
{
    out->fields = answer ? answer->schema : NULL;
    return answer != NULL;
}

bool describe_statement(const session *self, const statement *tree, parameters given, arena *memory,
                        description *out, error *err)
{
    static field line_field = {.id = 1, .name = "QUERY PLAN", .type = {.id = TYPE_TEXT}};
    static const schema line_schema = {&line_field, 1};
    const partition *home = self->door->home;
    bool ok = true;
    value unused;
    if (tree->kind == STATEMENT_SELECT) {
        ok = describe_query(home->catalog, tree, given, memory, out, err);
    } else if (statement_is_write(tree)) {
        ok = describe_write(home->catalog, tree, given, memory, out, err);
    } else if (tree->kind == STATEMENT_CALL) {
        ok = describe_call(home, tree, given, memory, out, err);
    } else if (tree->kind == STATEMENT_SHOW) {
        ok = describe_answer(ddl_show(tree, home->catalog, self->user_id, memory, err), out);
    } else if (statement_command(tree, COMMAND_SHOW)) {
        ok = describe_answer(facts_show(given.session, tree->session->name, memory, err), out);
    } else if (tree->kind == STATEMENT_EXPLAIN) {
        ok = !tree->explain.subject ||
             describe_statement(self, tree->explain.subject, given, memory, out, err);
        *out = (description){.fields = &line_schema};
    } else if (tree->kind == STATEMENT_ADVANCE_WATERMARK && tree->advance.to) {
        ok = plan_value(tree->advance.to, TYPE(TYPE_TIMESTAMPTZ), "a watermark", home->catalog,
                        given, memory, &unused, err);
    }
    out->reads_session = given.session->were_consulted;
    out->changes_settings = given.session->changes.count > 0;
    return ok;
}

static bool is_whole_target(const prepared *source, const ast_expr *call)
{
    if (source->shape.tree->kind == STATEMENT_SELECT)
        VECTOR_EACH (target, source->shape.tree->select->targets)
            if (target->value == call)
                return true;
    return false;
}

/* The session makes the change when the first row comes, which is right only for such a call. */
static bool check_changes(const prepared *source, const session_facts *facts, error *err)
{
    VECTOR_EACH (change, facts->changes) {
        if (is_whole_target(source, change->call))
            continue;
        error_fill(err, SQLSTATE_UNSUPPORTED,
                   "set_config() can only stand by itself in the select list of a plain query");
        err->position = change->call->position;
        return false;
    }
    return true;
}

/* `inferred` gets a type for each parameter whose own is unknown, as far as its uses tell. */
static bool try_plan(const session *self, const prepared *source, type_id *inferred, arena *memory,
                     description *out, error *err)
{
    parameters given = session_parameters(self, &source->shape, NULL, memory);
    given.inferred = inferred;
    *out = (description){0};
    return describe_statement(self, source->subject, given, memory, out, err) &&
           check_changes(source, given.session, err);
}

static bool infer_types(const session *self, const prepared *source, sql_type *types,
                        type_id *inferred, arena *memory, error *err)
{
    const uint32_t count = source->shape.parameter_count;
    uint32_t at = 0;
    while (at < count && types[at].id != TYPE_UNKNOWN)
        at++;
    if (at < count && !try_plan(self, source, inferred, memory, &(description){0}, err))
        return false;
    for (; at < count; at++) {
        if (types[at].id == TYPE_UNKNOWN)
            types[at] = TYPE(inferred[at]);
        if (types[at].id == TYPE_UNKNOWN)
            return error_set(err, SQLSTATE_INDETERMINATE_TYPE,
                             "could not determine data type of parameter $%" PRIu32, at + 1);
    }
    return true;
}

static type_id *new_inferred(const prepared *source, arena *memory)
{
    return arena_zeroed(memory, (source->shape.parameter_count + 1) * sizeof(type_id));
}

/* Frames know columns by these numbers. */
static const schema *numbered_copy(const schema *fields, arena *memory)
{
    schema *copy = schema_copy(fields, memory);
    for (uint32_t at = 0; at < copy->count; at++)
        copy->fields[at].id = at + 1;
    return copy;
}

bool describe_prepared(const session *self, prepared *source, sql_type *types, error *err)
{
    arena *memory = arena_new();
    type_id *inferred = new_inferred(source, memory);
    const bool ok = infer_types(self, source, types, inferred, memory, err) &&
                    try_plan(self, source, inferred, memory, &source->found, err);
    if (ok && source->found.fields)
        source->found.fields = numbered_copy(source->found.fields, source->memory);
    source->catalog_version = self->door->home->catalog->version;
    arena_destroy(&memory);
    return ok;
}

bool fields_are_alike(const schema *a, const schema *b)
{
    if (!a || !b || a->count != b->count)
        return a == b;
    for (uint32_t at = 0; at < a->count; at++)
        if (!type_equal(a->fields[at].type, b->fields[at].type) ||
            strcmp(a->fields[at].name, b->fields[at].name) != 0)
            return false;
    return true;
}

bool describe_again(const session *self, prepared *source, error *err)
{
    const uint64_t version = self->door->home->catalog->version;
    if (!source->subject || source->catalog_version == version)
        return true;
    arena *memory = arena_new();
    description now;
    const bool ok = try_plan(self, source, new_inferred(source, memory), memory, &now, err) &&
                    (fields_are_alike(now.fields, source->found.fields) ||
                     error_set(err, SQLSTATE_UNSUPPORTED, STALE_STATEMENT));
    if (ok) {
        now.fields = source->found.fields;
        source->found = now;
        source->catalog_version = version;
    }
    arena_destroy(&memory);
    return ok;
}
