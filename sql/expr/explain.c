/* Writes an expression as SQL. */
#include "base/value_text.h"
#include "sql/expr/function.h"

static void format_list(const expr *self, uint32_t first, const char *separator,
                        const schema *input, buffer *out)
{
    buffer_append_char(out, '(');
    for (uint32_t i = first; i < self->arg_count; i++) {
        if (i > first)
            buffer_append_string(out, separator);
        expr_format(self->args[i], input, out);
    }
    buffer_append_char(out, ')');
}

static void format_constant(const expr *self, buffer *out)
{
    type_id type = self->type.id;
    if (self->constant.is_null) {
        buffer_append_string(out, "NULL");
    } else if (type == BOOL) {
        buffer_append_string(out, self->constant.as_bool ? "true" : "false");
    } else if (type >= INT2 && type <= NUMERIC) {
        value_format(type, &self->constant, out);
    } else {
        buffer text = {0};
        value_format(type == TYPE_UNKNOWN ? TEXT : type, &self->constant, &text);
        buffer_append_char(out, '\'');
        for (size_t i = 0; i < text.size; i++) {
            if (text.data[i] == '\'')
                buffer_append_char(out, '\'');
            buffer_append_char(out, text.data[i]);
        }
        buffer_append_char(out, '\'');
        buffer_free(&text);
    }
}

static void format_cast(const expr *self, const schema *input, buffer *out)
{
    expr_format(self->args[0], input, out);
    if (!self->function->run)
        return;
    buffer_printf(out, "::%s", type_table[self->type.id].name);
    if (self->type.precision && self->type.id == NUMERIC)
        buffer_printf(out, "(%d,%d)", self->type.precision, self->type.scale);
    else if (self->type.precision)
        buffer_printf(out, "(%d)", self->type.precision);
}

static void format_keyword(const char *name, buffer *out)
{
    for (; *name; name++)
        buffer_append_char(out, *name >= 'a' && *name <= 'z' ? *name - 'a' + 'A' : *name);
}

static void format_call(const expr *self, const schema *input, buffer *out)
{
    const char *name = self->function->name;
    bool is_in = strcmp(name, "in") == 0, is_test = strncmp(name, "is ", 3) == 0;
    if (strcmp(name, "cast") == 0) {
        format_cast(self, input, out);
    } else if (function_is_operator(name) || is_in || is_test || strcmp(name, "not") == 0) {
        bool prefix = self->arg_count == 1 && !is_test;
        buffer_append_char(out, '(');
        if (!prefix) {
            expr_format(self->args[0], input, out);
            buffer_append_char(out, ' ');
        }
        format_keyword(name, out);
        if (prefix || self->arg_count > 1) {
            buffer_append_char(out, ' ');
            if (is_in)
                format_list(self, 1, ", ", input, out);
            else
                expr_format(self->args[self->arg_count - 1], input, out);
        }
        buffer_append_char(out, ')');
    } else {
        buffer_append_string(out, name);
        format_list(self, 0, ", ", input, out);
    }
}

static void format_case(const expr *self, const schema *input, buffer *out)
{
    buffer_append_string(out, "CASE");
    for (uint32_t i = 0; i < self->arg_count; i++) {
        buffer_append_string(out, i + 1 == self->arg_count ? " ELSE "
                                  : i % 2                  ? " THEN "
                                                           : " WHEN ");
        expr_format(self->args[i], input, out);
    }
    buffer_append_string(out, " END");
}

void expr_format(const expr *self, const schema *input, buffer *out)
{
    switch (self->kind) {
    case EXPR_COLUMN:
        if (input && self->index < input->count && input->fields[self->index].name)
            buffer_append_string(out, input->fields[self->index].name);
        else
            buffer_printf(out, "column%u", self->index + 1);
        break;
    case EXPR_CONSTANT:
        format_constant(self, out);
        break;
    case EXPR_SLOT:
    case EXPR_PARAMETER:
        buffer_printf(out, "$%u", self->index + 1);
        break;
    case EXPR_CALL:
        format_call(self, input, out);
        break;
    case EXPR_AND:
    case EXPR_OR:
        format_list(self, 0, self->kind == EXPR_AND ? " AND " : " OR ", input, out);
        break;
    case EXPR_CASE:
        format_case(self, input, out);
        break;
    case EXPR_COALESCE:
        buffer_append_string(out, "COALESCE");
        format_list(self, 0, ", ", input, out);
        break;
    }
}
