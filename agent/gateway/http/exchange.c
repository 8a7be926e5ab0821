#include "agent/gateway/http/exchange.h"

#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/json.h"
#include "base/scan.h"

/* By the start of a SQLSTATE. The first that fits counts, and all others are the client's fault. */
static const struct {
    const char *code;
    unsigned status;
} statuses[] = {
    {SQLSTATE_NO_RELATION, MHD_HTTP_NOT_FOUND},
    {SQLSTATE_READ_ONLY, MHD_HTTP_FORBIDDEN},
    {"28", MHD_HTTP_UNAUTHORIZED},
    {SQLSTATE_UNIQUE, MHD_HTTP_CONFLICT},
    {SQLSTATE_SERIALIZATION, MHD_HTTP_CONFLICT},
    {SQLSTATE_DUPLICATE_RELATION, MHD_HTTP_CONFLICT},
    {SQLSTATE_DUPLICATE_OBJECT, MHD_HTTP_CONFLICT},
    {SQLSTATE_DEPENDENTS, MHD_HTTP_CONFLICT},
    {SQLSTATE_WRONG_STATE, MHD_HTTP_CONFLICT},
    {SQLSTATE_SEQUENCE, MHD_HTTP_CONFLICT},
    {SQLSTATE_GAP, MHD_HTTP_GONE},
    {SQLSTATE_LIMIT, MHD_HTTP_CONTENT_TOO_LARGE},
    {SQLSTATE_OUTCOME_UNKNOWN, MHD_HTTP_BAD_GATEWAY},
    {SQLSTATE_CONNECTION, MHD_HTTP_SERVICE_UNAVAILABLE},
    {SQLSTATE_UNAVAILABLE, MHD_HTTP_SERVICE_UNAVAILABLE},
    {"WE", MHD_HTTP_SERVICE_UNAVAILABLE},
    {"53", MHD_HTTP_SERVICE_UNAVAILABLE},
    {"58", MHD_HTTP_INTERNAL_SERVER_ERROR},
    {"XX", MHD_HTTP_INTERNAL_SERVER_ERROR},
};

static unsigned status_of(const error *cause)
{
    for (size_t at = 0; at < COUNT_OF(statuses); at++)
        if (strncmp(cause->code, statuses[at].code, strlen(statuses[at].code)) == 0)
            return statuses[at].status;
    return MHD_HTTP_BAD_REQUEST;
}

const char *exchange_header(const http_exchange *self, const char *name)
{
    return MHD_lookup_connection_value(self->connection, MHD_HEADER_KIND, name);
}

bool exchange_header_has(const http_exchange *self, const char *name, const char *item)
{
    for (const char *at = exchange_header(self, name); at; at = strchr(at, ',')) {
        at += *at == ',';
        if (slice_is_word(slice_trim((slice){at, strcspn(at, ",;")}), item))
            return true;
    }
    return false;
}

typedef struct {
    parameter_handler *handle;
    void *context;
    error *err;
    bool ok;
} parameter_walk;

static enum MHD_Result visit_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                       size_t name_size, const char *text, size_t text_size)
{
    (void)kind;
    parameter_walk *walk = context;
    if (!slice_is_text((slice){name, name_size}) ||
        (text && !slice_is_text((slice){text, text_size})))
        walk->ok = error_set(walk->err, SQLSTATE_BAD_ENCODING,
                             "a query parameter is not UTF-8, or has a zero byte");
    else if (name_size > 0)
        walk->ok = walk->handle(walk->context, name, text ? text : "", walk->err);
    return walk->ok ? MHD_YES : MHD_NO;
}

bool exchange_read_parameters(http_exchange *self, parameter_handler *handle, void *context,
                              error *err)
{
    parameter_walk walk = {handle, context, err, true};
    MHD_get_connection_values_n(self->connection, MHD_GET_ARGUMENT_KIND, visit_parameter, &walk);
    return walk.ok;
}

static bool sends_events(const http_exchange *self)
{
    return strcmp(self->media_type, MEDIA_EVENT_STREAM) == 0;
}

void exchange_begin_record(http_exchange *self, const char *event)
{
    if (!sends_events(self))
        return;
    if (event)
        buffer_printf(&self->out, "event: %s\n", event);
    buffer_append_string(&self->out, "data: ");
}

void exchange_end_record(http_exchange *self)
{
    buffer_append_string(&self->out, sends_events(self) ? "\n\n" : "\n");
}

void exchange_fail(http_exchange *self, const error *cause, const char *members)
{
    if (!self->has_begun) {
        self->status = status_of(cause);
        self->media_type = MEDIA_JSON;
        self->out.size = 0;
    }
    self->is_complete = true;
    /* An event has a type, but a line could be a row with a column named "error". */
    self->is_cut = self->has_begun && !sends_events(self);
    exchange_begin_record(self, "error");
    buffer_printf(&self->out, "{\"error\":{\"code\":\"%s\",\"message\":", cause->code);
    json_quote(slice_of(cause->message), &self->out);
    if (cause->position > 0)
        buffer_printf(&self->out, ",\"position\":%d", cause->position);
    buffer_printf(&self->out, "%s}}", members);
    exchange_end_record(self);
}

bool exchange_refuse(http_exchange *self, unsigned status, const char *code, const char *format,
                     ...)
{
    error cause;
    char message[2 * sizeof cause.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_fill(&cause, code, "%s", message);
    exchange_fail(self, &cause, "");
    self->status = status;
    return false;
}
