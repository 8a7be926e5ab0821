/* What kernels share: storing results and recording failures. */
#include "sql/expr/function.h"

bool fail_out_of_range(type_id type, error *err)
{
    if (type == DATE || type == TIME || type == INTERVAL)
        return error_set(err, SQLSTATE_DATETIME_RANGE, "%s out of range", type_table[type].name);
    if (type == TIMESTAMP || type == TIMESTAMPTZ)
        return error_set(err, SQLSTATE_DATETIME_RANGE, "timestamp out of range");
    return error_set(err, SQLSTATE_OUT_OF_RANGE, "%s out of range", type_table[type].name);
}

bool fail_division_by_zero(error *err)
{
    return error_set(err, SQLSTATE_DIVISION_BY_ZERO, "division by zero");
}

bool put_checked_int(call *self, uint32_t row, int128 result)
{
    const type_info *type = &type_table[self->out.type];
    if (result < type->min || result > type->max)
        return fail_out_of_range(self->out.type, self->err);
    return put_int(self, row, (int64_t)result);
}

bool put_null(call *self, uint32_t row)
{
    if (!self->owns_nulls) {
        size_t bytes = bitmap_words(self->rows) * sizeof(uint64_t);
        self->out.nulls = self->out.nulls ? arena_copy(self->memory, self->out.nulls, bytes)
                                          : arena_zeroed(self->memory, bytes);
        self->owns_nulls = true;
    }
    size_t width = type_width(self->out.type);
    memset((char *)self->out.values + row * width, 0, width);
    bitmap_set(self->out.nulls, row);
    return true;
}

bool put_value(call *self, uint32_t row, const value *result)
{
    if (result->is_null)
        return put_null(self, row);
    size_t width = type_width(self->out.type);
    memcpy((char *)self->out.values + row * width, result, width);
    return true;
}

bool call_string_fits(call *self, size_t bytes)
{
    if (bytes > MAX_STRING_BYTES)
        return error_set(self->err, SQLSTATE_LIMIT,
                         "the result of %s is over the limit of %d MiB for a computed string",
                         self->node->function->name, MAX_STRING_BYTES >> 20);
    if (self->shared->string_bytes + bytes > MAX_BATCH_STRING_BYTES)
        return error_set(self->err, SQLSTATE_LIMIT,
                         "the results of %s are over the limit of %d MiB for the strings computed "
                         "from one batch",
                         self->node->function->name, MAX_BATCH_STRING_BYTES >> 20);
    return true;
}

bool put_scratch(call *self, uint32_t row)
{
    const buffer *text = &self->shared->scratch;
    if (!call_string_fits(self, text->size))
        return false;
    self->shared->string_bytes += text->size;
    self->out.strings[row] = string_copy(text->data, text->size, self->memory);
    return true;
}

bool call_evaluate(call *self, const batch *elements, arena *memory, column *out)
{
    evaluation context = *self->shared->context;
    context.memory = memory;
    memset(&context.failures, 0, sizeof context.failures);
    *out = expr_evaluate(self->node->prepared, elements, &context);
    if (context.failures.count > 0)
        *self->err = *context.failures.items[0].cause;
    return context.failures.count == 0;
}

void call_fail(call *self, uint32_t row)
{
    evaluation *context = self->shared->context;
    size_t count = context->failures.count;
    /* Rows tend to fail alike, and an error is large. */
    const error *cause = count ? context->failures.items[count - 1].cause : NULL;
    if (!cause || strcmp(cause->message, self->err->message) != 0)
        cause = arena_copy(self->memory, self->err, sizeof(error));
    ARENA_PUSH(context->memory, context->failures, (row_failure){row, cause});
    put_null(self, row);
}
