/* RAISE, and the handlers that catch errors. */
#include "agent/procedures/execution.h"
#include "base/value_text.h"

#define SQLSTATE_RAISED "P0001"
#define SQLSTATE_ASSERTION "P0004"

/* Takes the values of a RAISE in turn. */
typedef struct {
    const routine_sql *sql;
    const value *items;
    uint32_t next;
} arguments;

static void append_next(arguments *self, buffer *out)
{
    ASSERT(self->items);
    const value *item = &self->items[self->next];
    if (item->is_null)
        buffer_append_string(out, "<NULL>");
    else
        value_format(self->sql->values.items[self->next]->type.id, item, out);
    self->next++;
}

static void fill_format(const char *format, arguments *given, buffer *out)
{
    for (const char *at = format; *at; at++) {
        if (*at == '%' && at[1] != '%') {
            append_next(given, out);
            continue;
        }
        buffer_append_char(out, *at);
        at += *at == '%';
    }
}

static bool check_options(const step *raising, const arguments *given, error *err)
{
    for (size_t at = raising->syntax->values.count; given->sql && at < given->sql->values.count;
         at++)
        if (given->items[at].is_null)
            return error_set(err, SQLSTATE_NULL_NOT_ALLOWED, "an option of RAISE cannot be null");
    return true;
}

/* An error has one text, so DETAIL and HINT follow the message there. */
static bool compose(const step *raising, arguments *given, error *out, error *err)
{
    const ast_raise *raise = &raising->syntax->raise;
    buffer text = {0}, named = {0};
    if (raise->format)
        fill_format(raise->format, given, &text);
    if (raise->options[RAISE_ERRCODE])
        append_next(given, &named);
    else
        buffer_append_string(
            &named, raise->condition.text.name ? raise->condition.text.name
                    : raise->level ? (strcmp(raise->level, "WARNING") == 0 ? "01000" : "00000")
                                   : SQLSTATE_RAISED);
    if (raise->options[RAISE_MESSAGE])
        append_next(given, &text);
    else if (!raise->format)
        buffer_append(&text, named.data, named.size);
    for (raise_option more = RAISE_DETAIL; more < RAISE_OPTIONS; more++) {
        if (raise->options[more]) {
            buffer_append_string(&text, "; ");
            append_next(given, &text);
        }
    }
    const char *code = condition_code(buffer_string(&named));
    if (code)
        error_fill(out, !raise->level && strcmp(code, "00000") == 0 ? SQLSTATE_RAISED : code, "%s",
                   buffer_string(&text));
    else
        error_fill(err, SQLSTATE_NO_OBJECT, "unrecognized exception condition \"%s\"",
                   buffer_string(&named));
    buffer_free(&text);
    buffer_free(&named);
    return code != NULL;
}

bool raise_message(interpreter *self, routine *owner, const step *raising, arena *memory)
{
    const ast_raise *raise = &raising->syntax->raise;
    arguments given = {raising->sql, NULL, 0};
    error *said = ARENA_NEW(memory, error);
    if (raise->is_bare)
        *said = *self->caught;
    else if ((raising->sql && !(given.items = evaluate_sql(self, owner, raising->sql, memory))) ||
             !check_options(raising, &given, self->err) ||
             !compose(raising, &given, said, self->err))
        return false;
    if (raise->level && self->on_notice)
        self->on_notice(self->context, raise->level, said);
    if (raise->level)
        return true;
    *self->err = *said;
    self->site.was_raised = true;
    return false;
}

static bool catches(const handler *candidate, const error *failure)
{
    enum { CLASS_SIZE = 2 };
    VECTOR_EACH (code, candidate->codes)
        if (error_is(failure, *code) || (strcmp(*code + CLASS_SIZE, "000") == 0 &&
                                         strncmp(*code, failure->code, CLASS_SIZE) == 0))
            return true;
    return candidate->codes.count == 0 && !error_is(failure, SQLSTATE_ASSERTION);
}

const handler *find_handler(const interpreter *self, const step *block)
{
    if (self->data->is_exhausted || self->data->home->has_stopped)
        return NULL;
    VECTOR_EACH (each, block->handlers)
        if (catches(each, self->err))
            return each;
    return NULL;
}
