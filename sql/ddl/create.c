/* CREATE STREAM and CREATE CTABLE, from columns or from a query, CREATE VIEW and CREATE WINDOW. */
#include "base/quantity.h"
#include "sql/ddl/change.h"
#include "sql/plan/planner.h"

static bool is_column(const ast_expr *node, const char *name)
{
    return node->kind == AST_COLUMN && !node->qualifier && strcmp(node->text, name) == 0;
}

static bool define_delay(change *self, relation *stream, const char *name)
{
    const ast_expr *written = self->ddl->watermark;
    if (is_column(written, name))
        return true;
    if (written->kind != AST_OPERATOR || strcmp(written->text, "-") != 0 ||
        written->args.count != 2 || !is_column(written->args.items[0], name))
        return change_fail(self, *written, SQLSTATE_BAD_DEFINITION,
                           "a watermark is its column less a constant delay, as in WATERMARK FOR "
                           "%s AS %s - INTERVAL '5 seconds'",
                           name, name);
    const ast_expr *delay = written->args.items[1];
    value length;
    if (!plan_constant(delay, TYPE(TYPE_INTERVAL), self->scratch, &length, self->err)) {
        error_prepend(self->err, "the delay of the watermark");
        return change_locate(self, delay->position);
    }
    if (length.is_null || length.as_interval.months ||
        !duration_from_interval(length.as_interval, &stream->watermark_delay_us))
        return change_fail(
            self, *delay, SQLSTATE_BAD_DEFINITION,
            "the delay of a watermark must be zero or more, in days or smaller units");
    return true;
}

static bool define_watermark(change *self, relation *stream)
{
    identifier name = self->ddl->watermark_column;
    if (stream->kind != RELATION_STREAM)
        return change_fail(self, name, SQLSTATE_BAD_DEFINITION,
                           "only a stream has a WATERMARK; use CREATE STREAM");
    int at = columns_require(self, stream, name);
    if (at < 0)
        return false;
    field *event_time = &stream->schema.fields[at];
    if (event_time->type.id != TYPE_TIMESTAMP && event_time->type.id != TYPE_TIMESTAMPTZ)
        return change_fail(self, name, SQLSTATE_TYPE_MISMATCH,
                           "a WATERMARK needs a timestamp or timestamptz column, and \"%s\" is %s",
                           name.name, type_format(event_time->type, self->scratch));
    event_time->is_event_time = true;
    stream->watermark_column = event_time->id;
    return define_delay(self, stream, name.name);
}

static bool define_key(change *self, relation *table)
{
    if (!self->ddl->key.count)
        return change_fail(self, self->ddl->name, SQLSTATE_BAD_DEFINITION,
                           "CTable \"%s\" needs a primary key: add PRIMARY KEY (column), or use "
                           "CREATE STREAM for rows that are only appended",
                           table->name);
    if (!columns_resolve(self, table, self->ddl->key, &table->key))
        return false;
    for (uint32_t i = 0; i < table->schema.count; i++)
        table->schema.fields[i].not_null |= columns_include(table->key, table->schema.fields[i].id);
    return true;
}

static bool define_columns(change *self, relation *made)
{
    made->next_column_id = 1;
    made->schema.fields = ARENA_ARRAY(made->memory, field, self->ddl->columns.count);
    VECTOR_EACH (written, self->ddl->columns)
        if (!columns_add(self, made, written))
            return false;
    if (self->ddl->watermark && !define_watermark(self, made))
        return false;
    return made->kind == RELATION_STREAM || define_key(self, made);
}

static int position_in_statement(const ast_ddl *ddl, int query_position)
{
    ast_piece within = {1, ddl->query.position};
    VECTOR_EACH (piece, ddl->pieces)
        if (piece->query_position <= query_position)
            within = *piece;
    return within.position + query_position - within.query_position;
}

static bool define_query(change *self, relation *view)
{
    const ast_ddl *ddl = self->ddl;
    if (!plan_define_view(view, self->next, ddl->column_names, ddl->key, self->err)) {
        if (self->err->position)
            self->err->position = position_in_statement(ddl, self->err->position);
        return change_locate(self, ddl->name.position);
    }
    for (uint32_t i = 0; i < view->schema.count; i++) {
        const field *output = &view->schema.fields[i];
        identifier name = {output->name, ddl->query.position};
        if (!columns_check_new_name(self, NULL, name) ||
            (view->kind != RELATION_PLAIN_VIEW && !columns_check_type(self, name, output->type)))
            return false;
        view->next_column_id = MAX(view->next_column_id, output->id + 1);
    }
    return true;
}

/* No agent keeps a copy of another's history. */
static bool check_near_histories(change *self, const relation *view)
{
    VECTOR_EACH (input, view->inputs) {
        if (!(*input)->timeline_of || strcmp((*input)->partition, view->partition) == 0)
            continue;
        return change_fail(self, self->ddl->name, SQLSTATE_BAD_DEFINITION,
                           "a view runs where the histories that it reads are, and that of \"%s\" "
                           "is on agent %s, not %s; give the view and those tables one agent",
                           catalog_find_id(self->next, (*input)->timeline_of)->name,
                           (*input)->partition, view->partition);
    }
    return true;
}

bool create_place(change *self, relation *made)
{
    if (made->kind == RELATION_PLAIN_VIEW || made->sharding.count || made->source_ids.count)
        return true;
    const char *owner = made->partition;
    VECTOR_EACH (input, made->inputs)
        if (!owner && (*input)->timeline_of)
            owner = (*input)->partition;
    if (!owner && made->inputs.count) {
        const relation *first = catalog_find_id(self->next, made->inputs.items[0]->id);
        owner = first ? first->partition : NULL;
    }
    if (!owner && !self->next->partitions.count)
        return error_set(self->err, SQLSTATE_UNAVAILABLE,
                         "no agent has joined the cluster yet, so \"%s\" has nowhere to go",
                         made->name);
    made->partition =
        arena_strdup(made->memory, owner ? owner : self->next->partitions.items[0].name);
    return check_near_histories(self, made);
}

static bool check_clauses(change *self)
{
    const ast_ddl *ddl = self->ddl;
    if (ddl->object == OBJECT_VIEW && ddl->key.count)
        return change_fail(self, ddl->key.items[0], SQLSTATE_BAD_DEFINITION,
                           "a plain view has no primary key; use CREATE CTABLE for a row per key");
    if (ddl->object == OBJECT_STREAM && ddl->key.count)
        return change_fail(self, ddl->key.items[0], SQLSTATE_BAD_DEFINITION,
                           "a stream has no primary key; use CREATE CTABLE for a row per key");
    return true;
}

/* Plain views that read the old one go on to read the new, and know its columns by position. */
static bool check_replacement(change *self, const relation *old, const relation *made)
{
    const identifier name = self->ddl->name;
    if (old->kind != RELATION_PLAIN_VIEW)
        return change_fail(self, name, SQLSTATE_WRONG_KIND,
                           "\"%s\" is a %s, and only a plain view can be replaced", name.name,
                           relation_kind_name(old->kind));
    VECTOR_EACH (reader, self->next->relations)
        if ((*reader)->kind != RELATION_PLAIN_VIEW && relation_reads(*reader, old->id))
            return change_fail(self, name, SQLSTATE_DEPENDENTS,
                               "cannot replace \"%s\" because the rows of \"%s\" were made with "
                               "it; drop that view first",
                               name.name, (*reader)->name);
    for (uint32_t i = 0; i < old->schema.count; i++) {
        const field *was = &old->schema.fields[i];
        if (i == made->schema.count || strcmp(was->name, made->schema.fields[i].name) != 0 ||
            !type_equal(was->type, made->schema.fields[i].type))
            return change_fail(
                self, name, SQLSTATE_BAD_DEFINITION,
                "column %u of \"%s\" must stay \"%s\" of type %s; OR REPLACE can only "
                "add columns at the end",
                i + 1, name.name, was->name, type_format(was->type, self->scratch));
    }
    return true;
}

bool create_relation(change *self)
{
    const ast_ddl *ddl = self->ddl;
    if (ddl->conditional && change_name_is_taken(self, ddl->name.name))
        return change_note(self, "relation \"%s\" already exists, skipping", ddl->name.name);
    const relation *old = ddl->or_replace ? catalog_find(self->next, ddl->name.name) : NULL;
    if ((!old && !change_check_new_name(self, ddl->name)) || !check_clauses(self))
        return false;
    relation *made = relation_new();
    made->id = old ? old->id : self->next->next_id++;
    made->name = arena_strdup(made->memory, ddl->name.name);
    made->kind = ddl->object == OBJECT_STREAM ? RELATION_STREAM
                 : ddl->object == OBJECT_VIEW ? RELATION_PLAIN_VIEW
                                              : RELATION_CTABLE;
    made->schema_version = 1;
    if (ddl->kind == DDL_CREATE_VIEW)
        made->query = arena_strdup(made->memory, ddl->query.name);
    bool ok = rhythm_define(self, made) && options_apply(self, made, ddl->options) &&
              (made->query                      ? define_query(self, made)
               : ddl->kind == DDL_CREATE_WINDOW ? window_define(self, made)
                                                : define_columns(self, made)) &&
              (!made->is_bag || !made->options.ttl_us || options_refuse_ttl(self, ddl->name)) &&
              options_find_columns(self, made, ddl->options) && history_check(self, made) &&
              (!old || check_replacement(self, old, made)) && shards_define(self, made) &&
              create_place(self, made);
    if (ok && old)
        made->schema_version = old->schema_version + (made->schema.count > old->schema.count);
    if (ok)
        change_put(self, made);
    else
        relation_release(&made);
    return ok;
}
