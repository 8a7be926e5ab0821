/* Finding and adding a relation's columns. */
#include "base/suggest.h"
#include "base/value_text.h"
#include "sql/ddl/change.h"
#include "sql/plan/planner.h"

int columns_require(change *self, const relation *owner, identifier name)
{
    int at = schema_find(&owner->schema, name.name);
    if (at >= 0)
        return at;
    suggestion near = {.typed = name.name};
    for (uint32_t i = 0; i < owner->schema.count; i++)
        suggestion_offer(&near, owner->schema.fields[i].name);
    error_fill(self->err, SQLSTATE_NO_COLUMN, "column \"%s\" of \"%s\" does not exist%s", name.name,
               owner->name,
               near.best ? arena_printf(self->scratch, "; did you mean \"%s\"?", near.best) : "");
    self->err->position = name.position;
    return -1;
}

bool columns_check_new_name(change *self, const relation *owner, identifier name)
{
    const char *const reserved[] = {field_producer.name, field_arrived.name, "_op"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcmp(name.name, reserved[i]) == 0)
            return change_fail(self, name, SQLSTATE_DUPLICATE_COLUMN,
                               "the column name \"%s\" is reserved for the one that Weir adds; "
                               "choose another",
                               name.name);
    if (owner && schema_find(&owner->schema, name.name) >= 0)
        return change_fail(self, name, SQLSTATE_DUPLICATE_COLUMN,
                           "\"%s\" already has a column \"%s\"", owner->name, name.name);
    return true;
}

bool columns_check_type(change *self, identifier name, sql_type type)
{
    if (type_is_storable(type.id))
        return true;
    return change_fail(self, name, SQLSTATE_UNSUPPORTED,
                       "column \"%s\" cannot be stored, since the type %s is only for expressions "
                       "and results; use %s",
                       name.name, type_table[type.id].name,
                       type_is_array(type.id)  ? "jsonb, which to_jsonb() makes of an array"
                       : type_is_text(type.id) ? "text or varchar"
                                               : "bigint");
}

static bool is_now(const ast_expr *node)
{
    return (node->kind == AST_CALL || node->kind == AST_OPERATOR) && !node->args.count &&
           (strcmp(node->text, "now") == 0 || strcmp(node->text, "localtimestamp") == 0);
}

static bool set_default(change *self, relation *owner, field *target, const ast_expr *written)
{
    if (is_now(written)) {
        target->default_now = true;
        if (target->type.id == TYPE_TIMESTAMP || target->type.id == TYPE_TIMESTAMPTZ)
            return true;
        return change_fail(
            self, *written, SQLSTATE_TYPE_MISMATCH,
            "DEFAULT now() needs a timestamp or timestamptz column, and \"%s\" is %s", target->name,
            type_format(target->type, self->scratch));
    }
    value constant;
    if (!plan_constant(written, target->type, self->scratch, &constant, self->err)) {
        error_prepend(self->err, "the DEFAULT of \"%s\"", target->name);
        return change_locate(self, written->position);
    }
    if (!constant.is_null) {
        buffer text = {0};
        value_format(target->type.id, &constant, &text);
        target->default_text = arena_strdup(owner->memory, buffer_string(&text));
        buffer_free(&text);
    }
    return true;
}

bool columns_add(change *self, relation *owner, const ast_column *added)
{
    schema *columns = &owner->schema;
    if (columns->count == MAX_COLUMNS)
        return change_fail(self, added->name, SQLSTATE_LIMIT,
                           "a relation can have at most %d columns", MAX_COLUMNS);
    if (!columns_check_new_name(self, owner, added->name) ||
        !columns_check_type(self, added->name, added->type))
        return false;
    field *target = &columns->fields[columns->count++];
    *target = (field){.id = owner->next_column_id++,
                      .name = arena_strdup(owner->memory, added->name.name),
                      .type = added->type,
                      .not_null = added->not_null};
    return !added->default_value || set_default(self, owner, target, added->default_value);
}

bool columns_include(column_list list, uint32_t id)
{
    return column_list_find(list, id) >= 0;
}

bool columns_resolve(change *self, relation *owner, identifier_list names, column_list *out)
{
    *out = (column_list){.ids = ARENA_ARRAY(owner->memory, uint32_t, names.count)};
    VECTOR_EACH (name, names) {
        int at = columns_require(self, owner, *name);
        if (at < 0)
            return false;
        uint32_t id = owner->schema.fields[at].id;
        if (columns_include(*out, id))
            return change_fail(self, *name, SQLSTATE_DUPLICATE_COLUMN,
                               "column \"%s\" is listed twice", name->name);
        out->ids[out->count++] = id;
    }
    return true;
}
