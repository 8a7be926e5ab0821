#include "sql/plan/terms.h"

void terms_split(planner *self, const expr *condition, expr_list *terms)
{
    if (!condition)
        return;
    if (condition->kind == EXPR_AND) {
        for (uint32_t i = 0; i < condition->arg_count; i++)
            terms_split(self, condition->args[i], terms);
        return;
    }
    bool is_true = condition->kind == EXPR_CONSTANT && !condition->constant.is_null &&
                   condition->constant.as_bool;
    if (!is_true)
        ARENA_PUSH(self->memory, *terms, condition);
}

expr_list terms_of(planner *self, const expr *condition)
{
    expr_list terms = {0};
    terms_split(self, condition, &terms);
    return terms;
}

const expr *terms_join(planner *self, expr_list terms)
{
    if (terms.count <= 1)
        return terms.count ? terms.items[0] : NULL;
    const expr *all = expr_special(EXPR_AND, terms.items, terms.count, self->memory, self->err);
    ASSERT(all);
    return all;
}

expr_list terms_columns(planner *self, const schema *fields, uint32_t first)
{
    expr_list columns = {0};
    for (uint32_t i = 0; i < fields->count; i++)
        ARENA_PUSH(self->memory, columns,
                   expr_column(first + i, fields->fields[i].type, self->memory));
    return columns;
}

void terms_append(planner *self, expr_list *list, expr_list more)
{
    VECTOR_EACH (item, more)
        ARENA_PUSH(self->memory, *list, *item);
}

expr_list terms_substitute(planner *self, expr_list terms, const expr *const *columns)
{
    expr_list result = {0};
    VECTOR_EACH (term, terms)
        ARENA_PUSH(self->memory, result, expr_substitute(*term, columns, self->memory));
    return result;
}

expr *term_copy(planner *self, const expr *term)
{
    expr *copy = arena_copy(self->memory, term, sizeof *term);
    if (term->arg_count)
        copy->args = arena_copy(self->memory, term->args, term->arg_count * sizeof *term->args);
    return copy;
}

const expr *term_replace(planner *self, const expr *term, const expr *const *columns)
{
    if (term->kind == EXPR_COLUMN && columns[term->index])
        return columns[term->index];
    if (term->arg_count == 0)
        return term;
    expr *copy = term_copy(self, term);
    for (uint32_t i = 0; i < term->arg_count; i++)
        copy->args[i] = term_replace(self, term->args[i], columns);
    return copy;
}

const expr *term_shift(planner *self, const expr *term, int64_t by)
{
    if (!term || by == 0 || term->kind == EXPR_CONSTANT)
        return term;
    if (term->kind == EXPR_COLUMN)
        return expr_column(term->index + by, term->type, self->memory);
    expr *copy = term_copy(self, term);
    for (uint32_t i = 0; i < term->arg_count; i++)
        copy->args[i] = term_shift(self, term->args[i], by);
    return copy;
}

bool term_reads(const expr *term, uint32_t first, uint32_t end)
{
    if (term->kind == EXPR_COLUMN)
        return term->index >= first && term->index < end;
    for (uint32_t i = 0; i < term->arg_count; i++)
        if (term_reads(term->args[i], first, end))
            return true;
    return false;
}

const expr *term_find_column(const expr *term, uint32_t index)
{
    const expr *found = term->kind == EXPR_COLUMN && term->index == index ? term : NULL;
    for (uint32_t i = 0; !found && i < term->arg_count; i++)
        found = term_find_column(term->args[i], index);
    return found;
}

/* The widest type whose values lie in memory just as this one's do. */
static type_id widest_alike(type_id id)
{
    switch (id) {
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
        return TYPE_BIGINT;
    case TYPE_REAL:
        return TYPE_DOUBLE;
    case TYPE_VARCHAR:
    case TYPE_NAME:
    case TYPE_CHAR:
        return TYPE_TEXT;
    default:
        return id;
    }
}

static bool is_call(const expr *term, const char *name)
{
    return term->kind == EXPR_CALL && strcmp(expr_call_name(term), name) == 0;
}

static bool keeps_values(type_id from, sql_type to)
{
    return to.precision == 0 && (to.id == from || to.id == widest_alike(from) ||
                                 (from == TYPE_SMALLINT && to.id == TYPE_INTEGER) ||
                                 (from == TYPE_TEXT && to.id == TYPE_VARCHAR));
}

int term_column(const expr *term)
{
    while (is_call(term, "cast") && keeps_values(term->args[0]->type.id, term->type))
        term = term->args[0];
    return term->kind == EXPR_COLUMN ? (int)term->index : -1;
}

bool term_is_key_equality(const expr *term)
{
    return is_call(term, "=") && term->arg_count == 2 && !expr_is_volatile(term) &&
           widest_alike(term->args[0]->type.id) == widest_alike(term->args[1]->type.id);
}

const expr *term_equated(const expr *condition, int column_at, uint32_t end)
{
    const expr *found = NULL;
    if (!condition)
        return NULL;
    for (uint32_t at = 0; condition->kind == EXPR_AND && !found && at < condition->arg_count; at++)
        found = term_equated(condition->args[at], column_at, end);
    for (int side = 0; term_is_key_equality(condition) && !found && side < 2; side++)
        if (term_column(condition->args[side]) == column_at &&
            !term_reads(condition->args[!side], end, UINT32_MAX))
            found = condition->args[!side];
    return found;
}

bool term_is_in_constants(const expr *term)
{
    if (!is_call(term, "in"))
        return false;
    for (uint32_t i = 1; i < term->arg_count; i++)
        if (term->args[i]->kind != EXPR_CONSTANT)
            return false;
    return true;
}
