#include "tests/support/agent/query_rig.h"

#include "sql/ddl.h"
#include "sql/plan/planner.h"
#include "tests/support/base/virtual_disk.h"

static bool take_rows(void *context, const batch *rows, error *err)
{
    query_rig *self = context;
    assert_true(rows->rows > 0);
    for (uint32_t row = 0; row < rows->rows; row++)
        assert_int_equal(batch_sign(rows, row) == SIGN_UPDATE_OLD,
                         row + 1 < rows->rows && batch_sign(rows, row + 1) == SIGN_UPDATE_NEW);
    assert_int_not_equal(batch_sign(rows, 0), SIGN_UPDATE_NEW);
    ARENA_PUSH(self->memory, self->given, batch_copy(rows, self->memory));
    return true;
}

static void take_rejected(void *context, const batch *rows, uint32_t row, const char *reason)
{
    query_rig *self = context;
    batch_format_json(rows, row, &self->rejected);
    buffer_printf(&self->rejected, ": %s\n", reason);
}

static pipeline *new_pipeline(query_rig *self)
{
    pipeline_host host = {self, take_rows, self->plan->continuous ? take_rejected : NULL};
    return pipeline_new(self->plan, self->bindings, host);
}

static pipeline_call call_of(query_rig *self)
{
    arena_reset(self->scratch);
    return (pipeline_call){.memory = self->scratch, .err = &self->err};
}

static void run_statement(query_rig *self, slice text)
{
    error *err = &self->err;
    statement *parsed = sql_parse(text, 200, self->memory, err);
    assert_ok(parsed, err);
    if (parsed->kind != STATEMENT_DDL) {
        self->plan = plan_query(parsed, self->relations, (parameters){0}, self->memory, err);
        assert_ok(self->plan, err);
        return;
    }
    buffer notice = {0};
    catalog *next = ddl_apply(parsed, self->relations, &notice, err);
    assert_ok(next, err);
    buffer_free(&notice);
    catalog_destroy(&self->relations);
    self->relations = next;
}

query_rig *rig_new(const char *script)
{
    query_rig *self = NEW(query_rig);
    self->memory = arena_new();
    self->scratch = arena_new();
    self->relations = catalog_new();
    catalog_put_member(self->relations, &(member){.name = "a1"});
    for (slice rest = slice_of(script); !sql_is_blank(rest);) {
        size_t size = sql_statement_size(rest);
        size = size > 0 ? size : rest.size;
        run_statement(self, (slice){rest.data, size});
        rest = (slice){rest.data + size, rest.size - size};
    }
    if (!self->plan)
        self->plan = plan_view(catalog_find(self->relations, "v"), self->memory, &self->err);
    assert_ok(self->plan, self->err);

    self->bindings = arena_zeroed(self->memory, self->plan->inputs.count * sizeof(input_binding));
    for (size_t i = 0; i < self->plan->inputs.count; i++)
        if (self->plan->inputs.items[i].mode == INPUT_LOOKUP)
            self->bindings[i].table = ctable_new(self->plan->inputs.items[i].relation);
    self->running = new_pipeline(self);
    if (self->plan->continuous)
        assert_ok(pipeline_start(self->running, call_of(self)), self->err);
    return self;
}

void rig_destroy(query_rig **self)
{
    query_rig *rig = *self;
    pipeline_destroy(&rig->running);
    for (size_t i = 0; i < rig->plan->inputs.count; i++)
        if (rig->bindings[i].table)
            ctable_destroy(&rig->bindings[i].table);
    catalog_destroy(&rig->relations);
    buffer_free(&rig->rejected);
    arena_destroy(&rig->scratch);
    arena_destroy(&rig->memory);
    free(rig);
    *self = NULL;
}

batch *rig_rows(query_rig *self, const char *name, const char *rows)
{
    return batch_from_text(&catalog_find(self->relations, name)->schema, rows, self->memory);
}

static bool drain(query_rig *self, bool ok)
{
    while (ok && pipeline_is_pending(self->running)) {
        assert_false(self->plan->continuous);
        ok = pipeline_resume(self->running, call_of(self));
    }
    return ok;
}

static bool feed(query_rig *self, uint32_t input, const batch *rows)
{
    static uint64_t commit;
    ctable *table = self->bindings[input].table;
    if (table) {
        commit++;
        ctable_begin(table, commit, commit);
        ctable_apply(table, rows);
        ctable_commit(table);
        return true;
    }
    /* The copy goes with the call's arena, so that a pipeline that keeps a pointer is caught. */
    pipeline_call call = call_of(self);
    const batch *conformed =
        batch_conform(rows, &self->plan->inputs.items[input].schema, call.memory);
    return drain(self,
                 pipeline_push(self->running, input, batch_copy(conformed, call.memory), call));
}

bool rig_push_batch(query_rig *self, const char *name, const batch *rows)
{
    for (uint32_t i = 0; i < self->plan->inputs.count; i++)
        if (strcmp(self->plan->inputs.items[i].relation->name, name) == 0 && !feed(self, i, rows))
            return false;
    return true;
}

void rig_push_at(query_rig *self, const char *name, const char *rows, int64_t watermark_us)
{
    batch *parsed = rig_rows(self, name, rows);
    parsed->header.watermark_us = watermark_us;
    assert_ok(rig_push_batch(self, name, parsed), self->err);
}

void rig_push(query_rig *self, const char *name, const char *rows)
{
    rig_push_at(self, name, rows, WATERMARK_NONE);
}

static bool feed_whole(query_rig *self, uint32_t input, const rig_table *tables)
{
    for (const rig_table *table = tables; table->name; table++)
        if (strcmp(self->plan->inputs.items[input].relation->name, table->name) == 0 &&
            !feed(self, input, rig_rows(self, table->name, table->rows)))
            return false;
    return true;
}

bool rig_run(query_rig *self, const rig_table *tables)
{
    for (uint32_t i = 0; i < self->plan->inputs.count; i++)
        if (self->bindings[i].table)
            feed_whole(self, i, tables);
    bool ok = drain(self, pipeline_start(self->running, call_of(self)));
    for (uint32_t i = 0; ok && i < self->plan->inputs.count; i++)
        if (!self->bindings[i].table)
            ok = feed_whole(self, i, tables) &&
                 drain(self, pipeline_end_input(self->running, i, call_of(self)));
    assert_int_equal(pipeline_is_done(self->running), ok);
    return ok;
}

const char *rig_output(query_rig *self)
{
    buffer text = {0};
    VECTOR_EACH (rows, self->given)
        buffer_printf(&text, "%s%s", text.size > 0 ? "; " : "", batch_to_text(*rows, self->memory));
    self->given.count = 0;
    const char *result = arena_strdup(self->memory, buffer_string(&text));
    buffer_free(&text);
    return result;
}

void rig_restart(query_rig *self)
{
    error *err = &self->err;
    disk *storage = virtual_disk_new(1);
    state_writer *out = state_writer_new(storage, "/state", "test", 1, err);
    assert_ok(out, err);
    pipeline_save(self->running, out);
    assert_ok(state_writer_commit(out, err), err);
    state_writer_destroy(&out);
    pipeline_destroy(&self->running);

    self->running = new_pipeline(self);
    state_reader *in = state_reader_new(storage, "/state", "test", 1, err);
    assert_ok(in, err);
    pipeline_load(self->running, in);
    assert_ok(state_reader_check(in, err), err);
    state_reader_destroy(&in);
    virtual_disk_destroy(&storage);
}
