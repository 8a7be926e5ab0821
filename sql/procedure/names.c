/* A routine's variables, and the names that are in scope. */
#include "base/suggest.h"
#include "sql/procedure/compiler.h"

uint32_t variable_add(compiler *self, const char *name, sql_type type)
{
    routine *made = self->made;
    ARENA_PUSH(self->memory, made->variables, (variable){.name = name});
    ARENA_PUSH(self->memory, made->types, type);
    /* For whatever reads it while a statement is first planned. */
    ARENA_PUSH(self->memory, made->values, expr_sample_value(type.id));
    made->late.values = made->values.items;
    return (uint32_t)made->values.count - 1;
}

declared *declare(compiler *self, const char *label, const char *name)
{
    declared *added = ARENA_NEW(self->memory, declared);
    *added = (declared){.outer = self->names, .label = label, .name = name};
    self->names = added;
    return added;
}

uint32_t declare_variable(compiler *self, const char *label, const char *name, sql_type type)
{
    return declare(self, label, name)->variable = variable_add(self, name, type);
}

static bool is_taken(record_field_list fields, uint32_t variable)
{
    VECTOR_EACH (each, fields)
        if (each->variable == variable)
            return true;
    return false;
}

static record_field field_for(compiler *self, record *subject, const field *wanted)
{
    VECTOR_EACH (known, subject->all)
        if (strcmp(known->name, wanted->name) == 0 &&
            type_equal(self->made->types.items[known->variable], wanted->type) &&
            !is_taken(subject->fields, known->variable))
            return *known;
    const record_field added = {wanted->name, variable_add(self, wanted->name, wanted->type)};
    ARENA_PUSH(self->memory, subject->all, added);
    return added;
}

static void reshape(compiler *self, record *subject, const schema *fields)
{
    subject->fields = (record_field_list){0};
    subject->filled_at_depth = self->depth;
    subject->is_in_doubt = false;
    for (uint32_t at = 0; at < fields->count; at++) {
        const record_field next = field_for(self, subject, &fields->fields[at]);
        ARENA_PUSH(self->memory, subject->fields, next);
    }
}

void names_leave_steps(compiler *self)
{
    for (const declared *each = self->names; each; each = each->outer)
        if (each->fields && each->fields->filled_at_depth == self->depth)
            each->fields->is_in_doubt = true;
    self->depth--;
}

record *declare_record(compiler *self, const char *label, const char *name, const schema *fields)
{
    record *made = declare(self, label, name)->fields = ARENA_NEW(self->memory, record);
    made->is_fixed = fields != NULL;
    if (fields)
        reshape(self, made, fields);
    return made;
}

static const record_field *find_field(const record *subject, const char *name)
{
    VECTOR_EACH (each, subject->fields)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

static bool has_had_other_type(const compiler *self, const record *subject, const record_field *own)
{
    const sql_type *types = self->made->types.items;
    VECTOR_EACH (other, subject->all)
        if (strcmp(other->name, own->name) == 0 &&
            !type_equal(types[other->variable], types[own->variable]))
            return true;
    return false;
}

static int field_of(const compiler *self, const declared *owner, const char *name, error *err)
{
    const record_field *found = find_field(owner->fields, name);
    if (found && owner->fields->is_in_doubt && !owner->fields->is_fixed &&
        has_had_other_type(self, owner->fields, found)) {
        error_fill(err, SQLSTATE_TYPE_MISMATCH,
                   "the type of %s.%s depends on the way taken here; cast it to one type in each "
                   "query, or use a record for each",
                   owner->name, name);
        return VARIABLE_MISUSED;
    }
    if (found)
        return (int)found->variable;
    suggestion near = {.typed = name};
    VECTOR_EACH (each, owner->fields->fields)
        suggestion_offer(&near, each->name);
    if (owner->fields->fields.count == 0)
        error_fill(err, SQLSTATE_WRONG_STATE, "record \"%s\" is not assigned yet", owner->name);
    else
        error_fill(err, SQLSTATE_NO_COLUMN, "record \"%s\" has no field \"%s\"%s%s%s", owner->name,
                   name, near.best ? "; did you mean \"" : "", near.best ? near.best : "",
                   near.best ? "\"?" : "");
    return VARIABLE_MISUSED;
}

static bool is_hidden(const declared *candidate)
{
    return candidate->label && strcmp(candidate->label, HIDDEN_LABEL) == 0;
}

static bool answers_to(const declared *candidate, const char *qualifier, const char *name)
{
    if (!qualifier)
        return !is_hidden(candidate) && (strcmp(candidate->name, name) == 0 ||
                                         (candidate->fields && candidate->fields->is_open &&
                                          find_field(candidate->fields, name)));
    return (candidate->fields && strcmp(candidate->name, qualifier) == 0) ||
           (candidate->label && strcmp(candidate->label, qualifier) == 0 &&
            strcmp(candidate->name, name) == 0);
}

static const declared *find(const compiler *self, const char *qualifier, const char *name)
{
    const declared *found = self->names;
    while (found && !answers_to(found, qualifier, name))
        found = found->outer;
    return found;
}

static bool borrow_fields(compiler *self, const ast_declaration *written, schema *fields)
{
    const relation *model =
        catalog_require(self->made->relations, written->relation.name, self->err);
    if (!model)
        return compiler_failed_at(self, written->relation.position);
    *fields = model->schema;
    fields->count = relation_shown_columns(model);
    if (written->kind == DECLARED_ROW_TYPE)
        return true;
    const int at = schema_find(fields, written->column.name);
    if (at < 0)
        return compiler_fail(self, written->column.position, SQLSTATE_NO_COLUMN,
                             "column \"%s\" of relation \"%s\" does not exist",
                             written->column.name, model->name);
    *fields = (schema){&fields->fields[at], 1};
    return true;
}

static bool find_type_of(compiler *self, identifier name, sql_type *type)
{
    const declared *model = find(self, NULL, name.name);
    if (!model || model->fields)
        return compiler_fail(self, name.position, SQLSTATE_SYNTAX,
                             "%%TYPE follows relation.column, or a variable that is no record");
    *type = self->made->types.items[model->variable];
    return true;
}

const declared *declare_written(compiler *self, const char *label, const ast_declaration *written,
                                const declared *block)
{
    const char *name = written->name.name ? written->name.name : "";
    for (const declared *other = self->names; other != block && name[0]; other = other->outer)
        if (strcmp(other->name, name) == 0)
            return compiler_fail(self, written->name.position, SQLSTATE_SYNTAX,
                                 "\"%s\" is declared twice", name);
    schema borrowed = {0};
    if (written->relation.name && !borrow_fields(self, written, &borrowed))
        return NULL;
    if (written->kind == DECLARED_RECORD || written->kind == DECLARED_ROW_TYPE) {
        if (written->passing || written->initial || written->is_constant)
            return compiler_fail(self, written->name.position, SQLSTATE_UNSUPPORTED,
                                 "a record can only be a plain variable, which INTO or FOR fills");
        declare_record(self, label, name, written->relation.name ? &borrowed : NULL);
        return self->names;
    }
    sql_type type = borrowed.count ? borrowed.fields[0].type : written->type;
    if (written->kind == DECLARED_LIKE && !find_type_of(self, written->column, &type))
        return NULL;
    declared *added = declare(self, label, name);
    added->variable = variable_add(self, name, type);
    added->is_constant = written->is_constant;
    self->made->variables.items[added->variable].not_null = written->not_null;
    return added;
}

static int variable_of(const compiler *self, const declared *found, const char *qualifier,
                       const char *name, error *err)
{
    if (!found->fields)
        return (int)found->variable;
    if (qualifier ? strcmp(found->name, qualifier) == 0 : found->fields->is_open)
        return field_of(self, found, name, err);
    error_fill(err, SQLSTATE_UNSUPPORTED,
               "record \"%s\" is no single value; name one of its fields", name);
    return VARIABLE_MISUSED;
}

int names_find(compiler *self, const ast_expr *name, error *err)
{
    if (name->kind == AST_PARAMETER)
        return name->number <= self->made->parameter_count ? (int)name->number - 1 : VARIABLE_NONE;
    const declared *found = find(self, name->qualifier, name->text);
    return found ? variable_of(self, found, name->qualifier, name->text, err) : VARIABLE_NONE;
}

record *names_find_record(const compiler *self, const char *name)
{
    const declared *found = find(self, NULL, name);
    return found && strcmp(found->name, name) == 0 ? found->fields : NULL;
}

static bool add_target(compiler *self, const ast_variable *written, variable_list *targets)
{
    const identifier name = written->name;
    if (written->parameter > 0 && written->parameter <= self->made->parameter_count) {
        ARENA_PUSH(self->memory, *targets, written->parameter - 1);
        return true;
    }
    const declared *found = find(self, written->qualifier, name.name);
    if (!found)
        return compiler_fail(
            self, name.position, SQLSTATE_SYNTAX, "\"%s%s%s\" is not a known variable; DECLARE it",
            written->qualifier ? written->qualifier : "", written->qualifier ? "." : "", name.name);
    if (found->is_constant)
        return compiler_fail(self, name.position, SQLSTATE_ASSIGNMENT,
                             "variable \"%s\" is declared CONSTANT", name.name);
    const int number = variable_of(self, found, written->qualifier, name.name, self->err);
    if (number < 0)
        return compiler_failed_at(self, name.position);
    ARENA_PUSH(self->memory, *targets, (uint32_t)number);
    return true;
}

bool names_find_targets(compiler *self, const ast_into *into, const schema *gives,
                        variable_list *targets)
{
    const ast_variable *first = into->variables.items;
    record *whole = gives && into->variables.count == 1 && !first->qualifier
                        ? names_find_record(self, first->name.name)
                        : NULL;
    if (!whole) {
        VECTOR_EACH (each, into->variables)
            if (!add_target(self, each, targets))
                return false;
        return true;
    }
    if (!whole->is_fixed)
        reshape(self, whole, gives);
    VECTOR_EACH (each, whole->fields)
        ARENA_PUSH(self->memory, *targets, each->variable);
    return true;
}

schema names_types_of(const compiler *self, variable_list variables)
{
    schema types = {ARENA_ARRAY(self->memory, field, variables.count), 0};
    VECTOR_EACH (each, variables) {
        types.fields[types.count] = (field){.id = types.count + 1,
                                            .name = self->made->variables.items[*each].name,
                                            .type = self->made->types.items[*each]};
        types.count++;
    }
    return types;
}
