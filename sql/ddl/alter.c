/* ALTER. Stored rows and running views know columns by id, so nothing here rewrites either. */
#include "sql/ddl/change.h"
#include "sql/plan/planner.h"

static bool check_not_view(change *self, const relation *owner, identifier name)
{
    if (owner->query)
        return change_fail(self, name, SQLSTATE_WRONG_KIND,
                           "\"%s\" is a view, whose query gives its columns; drop it and create it "
                           "again",
                           owner->name);
    return true;
}

static bool add_column(change *self, relation *owner, const ast_alter *action)
{
    identifier name = action->column.name;
    schema *columns = &owner->schema;
    if (!check_not_view(self, owner, name))
        return false;
    if (action->conditional && schema_find(columns, name.name) >= 0)
        return change_note(self, "column \"%s\" already exists, skipping", name.name);
    field *wider = ARENA_ARRAY(owner->memory, field, columns->count + 1);
    columns->fields = memcpy(wider, columns->fields, columns->count * sizeof *wider);
    if (!columns_add(self, owner, &action->column))
        return false;
    const field *added = &columns->fields[columns->count - 1];
    if (added->default_now)
        return change_fail(self, name, SQLSTATE_UNSUPPORTED,
                           "an added column cannot have DEFAULT now(), because rows that exist "
                           "take the default too; use a constant");
    if (added->not_null && !added->default_text)
        return change_fail(self, name, SQLSTATE_NOT_NULL,
                           "an added column that is NOT NULL needs a DEFAULT for rows that exist");
    self->changed = true;
    return true;
}

typedef struct {
    const plan *operators;
    uint64_t relation_id;
    uint32_t column_id;
} column_use;

static bool is_owner(const relation *input, const column_use *use)
{
    return input->id == use->relation_id || input->timeline_of == use->relation_id;
}

static bool probes_column(const plan_node *node, const column_use *use)
{
    if (!node)
        return false;
    if (node->kind == PLAN_LOOKUP &&
        is_owner(use->operators->inputs.items[node->lookup.input].relation, use) &&
        columns_include(node->lookup.index, use->column_id))
        return true;
    return probes_column(node->input, use) || (node->right && probes_column(node->right, use));
}

static bool is_used(const column_use *use)
{
    VECTOR_EACH (input, use->operators->inputs)
        if (is_owner(input->relation, use) && schema_find_id(&input->schema, use->column_id) >= 0)
            return true;
    return probes_column(use->operators->root, use);
}

static bool check_unused(change *self, const relation *owner, identifier name, uint32_t id)
{
    VECTOR_EACH (sink, self->next->relations)
        if ((*sink)->kind == RELATION_SINK && relation_reads(*sink, owner->id) &&
            schema_find_id(&(*sink)->inputs.items[0]->schema, id) >= 0)
            return change_fail(self, name, SQLSTATE_DEPENDENTS,
                               "cannot drop column \"%s\" because sink \"%s\" writes it; drop the "
                               "sink first",
                               name.name, (*sink)->name);
    VECTOR_EACH (view, self->next->relations) {
        if (!(*view)->query || !relation_reads(*view, owner->id))
            continue;
        const bool is_plain = (*view)->kind == RELATION_PLAIN_VIEW;
        column_use use = {is_plain ? NULL : plan_view(*view, self->scratch, self->err), owner->id,
                          id};
        if (!is_plain && !use.operators)
            return error_context(self->err, "view \"%s\"", (*view)->name);
        if (is_plain ? plan_plain_view_reads(*view, self->next, owner->id, id) : is_used(&use))
            return change_fail(self, name, SQLSTATE_DEPENDENTS,
                               "cannot drop column \"%s\" because view \"%s\" reads it; drop the "
                               "view first",
                               name.name, (*view)->name);
    }
    return true;
}

bool alter_release_column(change *self, relation *owner, identifier name, uint32_t id)
{
    if (!check_unused(self, owner, name, id))
        return false;
    for (size_t i = owner->indexes.count; i-- > 0;) {
        if (!columns_include(owner->indexes.items[i].columns, id))
            continue;
        change_note(self, "drop cascades to index \"%s\"", owner->indexes.items[i].name);
        VECTOR_REMOVE(owner->indexes, i);
    }
    return true;
}

static bool drop_column(change *self, relation *owner, const ast_alter *action)
{
    identifier name = action->column.name;
    schema *columns = &owner->schema;
    if (!check_not_view(self, owner, name))
        return false;
    if (action->conditional && schema_find(columns, name.name) < 0)
        return change_note(self, "column \"%s\" does not exist, skipping", name.name);
    int at = columns_require(self, owner, name);
    if (at < 0)
        return false;
    const uint32_t id = columns->fields[at].id;
    const char *need = columns_include(owner->key, id)            ? "primary key"
                       : columns_include(owner->sharding.key, id) ? "option shard_by"
                       : owner->watermark_column == id            ? "watermark"
                       : owner->options.batch_column == id        ? "option batch_column"
                       : owner->options.valid_from_column == id   ? "option valid_from"
                       : owner->options.valid_to_column == id     ? "option valid_to"
                                                                  : NULL;
    if (need)
        return change_fail(self, name, SQLSTATE_DEPENDENTS,
                           "cannot drop column \"%s\" because the %s of \"%s\" needs it", name.name,
                           need, owner->name);
    if (!alter_release_column(self, owner, name, id))
        return false;
    if (columns->count == 1)
        return change_fail(self, name, SQLSTATE_BAD_DEFINITION,
                           "cannot drop the only column of \"%s\"", owner->name);
    columns->count--;
    memmove(&columns->fields[at], &columns->fields[at + 1], (columns->count - at) * sizeof(field));
    self->changed = true;
    return true;
}

static bool rename_column(change *self, relation *owner, const ast_alter *action)
{
    int at = columns_require(self, owner, action->column.name);
    if (at < 0 || !columns_check_new_name(self, owner, action->new_name))
        return false;
    owner->schema.fields[at].name = arena_strdup(owner->memory, action->new_name.name);
    self->changed = true;
    return true;
}

static bool rename_relation(change *self, relation *owner, const ast_alter *action)
{
    if (!change_check_new_name(self, action->new_name))
        return false;
    owner->name = arena_strdup(owner->memory, action->new_name.name);
    self->changed = true;
    return true;
}

static bool set_options(change *self, relation *owner, const ast_alter *action)
{
    self->changed = true;
    return options_apply(self, owner, action->options);
}

static bool set_connection(change *self, relation *owner, const ast_alter *action)
{
    self->changed = true;
    return connectors_set_address(self, owner, action->address);
}

static bool resync(change *self, relation *owner, const ast_alter *action)
{
    (void)action;
    if (!owner->source_id)
        return change_fail(self, self->ddl->name, SQLSTATE_WRONG_KIND,
                           "\"%s\" is not a mirror, so there is nothing to copy again",
                           owner->name);
    self->changed = true;
    VECTOR_EACH (option, owner->outside.options) {
        if (strcmp(option->name, OPTION_RESYNC) == 0) {
            option->text =
                arena_printf(owner->memory, "%llu", strtoull(option->text, NULL, 10) + 1);
            return true;
        }
    }
    ARENA_PUSH(owner->memory, owner->outside.options, (outside_option){OPTION_RESYNC, "1"});
    return true;
}

/* Each sets `changed` unless IF [NOT] EXISTS leaves it nothing to do. */
static const struct {
    bool (*apply)(change *self, relation *owner, const ast_alter *action);
    bool affects_columns;
} alterations[] = {
    [ALTER_ADD_COLUMN] = {add_column, true},
    [ALTER_DROP_COLUMN] = {drop_column, true},
    [ALTER_RENAME_COLUMN] = {rename_column, true},
    [ALTER_RENAME] = {rename_relation, false},
    [ALTER_OPTIONS] = {set_options, false},
    [ALTER_CONNECTION] = {set_connection, false},
    [ALTER_RESYNC] = {resync, false},
};

static bool check_own_columns(change *self, const relation *owner, const ast_alter *action)
{
    if (owner->source_id && alterations[action->kind].affects_columns)
        return change_fail(self, action->column.name, SQLSTATE_READ_ONLY,
                           "\"%s\" is a mirror, whose columns follow its table; alter that table",
                           owner->name);
    return true;
}

bool alter_relation(change *self)
{
    const ast_ddl *ddl = self->ddl;
    if (ddl->conditional && !catalog_find(self->next, ddl->name.name))
        return change_note(self, "relation \"%s\" does not exist, skipping", ddl->name.name);
    const relation *found = change_find(self, ddl->name, ddl->object);
    if (!found)
        return false;
    relation *altered = relation_copy(found);
    bool ok = true, any_changed = false;
    for (size_t i = 0; ok && i < ddl->actions.count; i++) {
        const ast_alter *action = &ddl->actions.items[i];
        self->changed = false;
        ok = check_own_columns(self, altered, action) &&
             alterations[action->kind].apply(self, altered, action);
        any_changed |= self->changed;
        if (self->changed && alterations[action->kind].affects_columns)
            altered->schema_version = found->schema_version + 1;
    }
    ok = ok && history_check(self, altered);
    if (ok && any_changed)
        change_put(self, altered);
    else
        relation_release(&altered);
    return ok;
}
