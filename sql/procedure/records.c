/* There is no record type, so what is said of a whole record is written out for its fields. */
#include "sql/procedure/compiler.h"

static ast_expr *node(compiler *self, ast_expr_kind kind, int position, const char *text)
{
    ast_expr *made = ARENA_NEW(self->memory, ast_expr);
    *made = (ast_expr){.kind = kind, .position = position, .text = text};
    return made;
}

static ast_expr *operation(compiler *self, const char *name, ast_expr *first, ast_expr *second)
{
    ast_expr *made = node(self, AST_OPERATOR, first->position, name);
    ARENA_PUSH(self->memory, made->args, first);
    if (second)
        ARENA_PUSH(self->memory, made->args, second);
    return made;
}

ast_expr_list record_fields(compiler *self, const ast_expr *item)
{
    const char *name = item->kind == AST_STAR                         ? item->qualifier
                       : item->kind == AST_COLUMN && !item->qualifier ? item->text
                                                                      : NULL;
    const record *whole = name ? names_find_record(self, name) : NULL;
    ast_expr_list fields = {0};
    for (size_t at = 0; whole && at < whole->fields.count; at++) {
        const char *own = whole->fields.items[at].name;
        if (strcmp(own, field_producer.name) == 0 || strcmp(own, field_arrived.name) == 0)
            continue;
        ast_expr *each = node(self, AST_COLUMN, item->position, own);
        each->qualifier = name;
        ARENA_PUSH(self->memory, fields, each);
    }
    return fields;
}

/* Applies the operator to each field, and to the one of `others` in its place, if there are any. */
static ast_expr *test_each(compiler *self, ast_expr_kind junction, const char *name,
                           ast_expr_list fields, ast_expr_list others)
{
    ast_expr *all = node(self, junction, fields.items[0]->position, NULL);
    for (size_t at = 0; at < fields.count; at++)
        ARENA_PUSH(self->memory, all->args,
                   operation(self, name, fields.items[at], others.count ? others.items[at] : NULL));
    return fields.count == 1 ? all->args.items[0] : all;
}

/* Such as OLD in an insert. */
static ast_expr *unless_absent(compiler *self, ast_expr_list fields, ast_expr *whole)
{
    ast_expr *choice = node(self, AST_CASE, whole->position, NULL);
    ARENA_PUSH(self->memory, choice->args,
               test_each(self, AST_AND, "is null", fields, (ast_expr_list){0}));
    ARENA_PUSH(self->memory, choice->args, node(self, AST_NULL, whole->position, NULL));
    ARENA_PUSH(self->memory, choice->args, whole);
    return choice;
}

ast_expr *record_as_text(compiler *self, ast_expr *item)
{
    const ast_expr_list fields = record_fields(self, item);
    if (fields.count == 0)
        return item;
    ast_expr *text = node(self, AST_OPERATOR, item->position, "record text");
    text->args = fields;
    return unless_absent(self, fields, text);
}

static ast_expr *as_object(compiler *self, ast_expr_list fields, int position)
{
    ast_expr *object = node(self, AST_CALL, position, "jsonb_build_object");
    VECTOR_EACH (each, fields) {
        ARENA_PUSH(self->memory, object->args, node(self, AST_STRING, position, (*each)->text));
        ARENA_PUSH(self->memory, object->args, *each);
    }
    return unless_absent(self, fields, object);
}

static bool is_named(const ast_expr *item, ast_expr_kind kind, const char *name)
{
    return item->kind == kind && strcmp(item->text, name) == 0;
}

/* NULL unless it is one of the things that can be said of a record. */
static ast_expr *write_out_use(compiler *self, const ast_expr *item)
{
    const ast_expr_list fields = record_fields(self, item->args.items[0]);
    if (fields.count == 0)
        return NULL;
    if (is_named(item, AST_OPERATOR, "is null") || is_named(item, AST_OPERATOR, "is not null"))
        return test_each(self, AST_AND, item->text, fields, (ast_expr_list){0});
    if (is_named(item, AST_OPERATOR, "is distinct from")) {
        const ast_expr_list others = record_fields(self, item->args.items[1]);
        return others.count == fields.count ? test_each(self, AST_OR, item->text, fields, others)
                                            : NULL;
    }
    if (is_named(item, AST_CALL, "to_jsonb") && item->args.count == 1)
        return as_object(self, fields, item->position);
    return item->kind == AST_CAST && item->type.id == TYPE_TEXT
               ? record_as_text(self, item->args.items[0])
               : NULL;
}

/* Nodes are shared, so those above a change are copied. */
static ast_expr *write_out(compiler *self, ast_expr *item)
{
    ast_expr *made = item->args.count ? write_out_use(self, item) : NULL;
    if (made)
        return made;
    for (size_t at = 0; at < item->args.count; at++) {
        ast_expr *argument = write_out(self, item->args.items[at]);
        if (argument == item->args.items[at])
            continue;
        if (!made) {
            made = arena_copy(self->memory, item, sizeof *item);
            made->args.items =
                arena_copy(self->memory, item->args.items, item->args.count * sizeof argument);
        }
        made->args.items[at] = argument;
    }
    return made ? made : item;
}

/* Beside a FROM, a record's name may be that of a column too. */
static ast_expr_list expand_item(compiler *self, const ast_select *query, ast_expr *item)
{
    ast_expr_list items = item->kind == AST_STAR ? record_fields(self, item) : (ast_expr_list){0};
    if (items.count == 0)
        ARENA_PUSH(self->memory, items, query->from ? item : write_out(self, item));
    return items;
}

static ast_select *expand_query(compiler *self, const ast_select *query)
{
    ast_select *expanded = arena_copy(self->memory, query, sizeof *query);
    memset(&expanded->targets, 0, sizeof expanded->targets);
    memset(&expanded->values, 0, sizeof expanded->values);
    VECTOR_EACH (target, query->targets) {
        const ast_expr_list items = expand_item(self, query, target->value);
        VECTOR_EACH (each, items)
            ARENA_PUSH(self->memory, expanded->targets, (ast_target){*each, target->alias});
    }
    VECTOR_EACH (row, query->values) {
        ast_expr_list cells = {0};
        VECTOR_EACH (cell, *row) {
            const ast_expr_list items = expand_item(self, query, *cell);
            VECTOR_EACH (each, items)
                ARENA_PUSH(self->memory, cells, *each);
        }
        ARENA_PUSH(self->memory, expanded->values, cells);
    }
    return expanded;
}

const statement *records_expand(compiler *self, const statement *tree)
{
    statement *copy = arena_copy(self->memory, tree, sizeof *tree);
    if (tree->kind == STATEMENT_SELECT) {
        copy->select = expand_query(self, tree->select);
    } else if (tree->write->rows) {
        copy->write = arena_copy(self->memory, tree->write, sizeof *tree->write);
        copy->write->rows = expand_query(self, tree->write->rows);
    }
    return copy;
}
