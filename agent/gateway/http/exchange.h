/* One HTTP request and its reply, as the route that serves it sees them. */
#pragma once

#include "agent/gateway/gateway.h"

#define MEDIA_JSON "application/json"
#define MEDIA_JSON_LINES "application/x-ndjson"
#define MEDIA_EVENT_STREAM "text/event-stream"

struct MHD_Connection;

typedef struct {
    gateway *door;
    arena *memory;
    struct MHD_Connection *connection;
    uint64_t user_id;
    const char *subject; /* what the path has after its route's */
    buffer body;
    bool has_hung_up; /* the client has gone, or has closed its half of the connection */

    /* The reply is held back, so that a failure can still set its status, until it is complete, or
     * large, or the route says `is_streaming`. No header ever has a client's text. */
    unsigned status;
    const char *media_type;
    buffer out; /* leaves after the partition's next flush */
    bool is_streaming, is_complete;
    bool has_begun; /* the status is settled */
    bool is_cut;    /* it ends without its last chunk, so that no client takes it for whole */
} http_exchange;

/* NULL if the request has none. */
const char *exchange_header(const http_exchange *self, const char *name);
/* Whether the header, a list such as Accept, has that item, with or without parameters. */
bool exchange_header_has(const http_exchange *self, const char *name, const char *item);

typedef bool parameter_handler(void *context, const char *name, const char *text, error *err);
/* Hands over the query's parameters in order, once each is known to be text. */
bool exchange_read_parameters(http_exchange *self, parameter_handler *handle, void *context,
                              error *err);

/* Around a line of JSON: they make it a server-sent event, if the reply consists of those. `event`
 * is NULL for the default type. */
void exchange_begin_record(http_exchange *self, const char *event);
void exchange_end_record(http_exchange *self);

/* Completes the reply with {"error": {...}}, in place of all that it had unless it has begun.
 * `members` is JSON to add to the error, with a comma before each; or "". */
void exchange_fail(http_exchange *self, const error *cause, const char *members);
/* The same with a status of the caller's choice. Is false. */
PRINTF_LIKE(4)
bool exchange_refuse(http_exchange *self, unsigned status, const char *code, const char *format,
                     ...);
