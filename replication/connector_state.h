/* What the parts of a connector's thread share. */
#pragma once

#include <czmq.h>

#include "replication/replicator.h"

/* On the pipe, as zactor_destroy() also sends it. Any other order is a catalog's changes. */
#define ORDER_STOP "$TERM"

/* What a running connector and its agent tell each other, in the request `attend`. */
typedef struct {
    channel *link; /* of its own, so that no report queues behind rows */
    bool is_asking, has_news;
    int64_t ask_at_us;
    bool is_admitted; /* the agent lets this replication agent run it */
    bool was_refused; /* and it has said so */

    connector_state state;
    bool is_retrying;
    int64_t lag;
    char trouble[sizeof((error *)NULL)->message];

    /* FLUSH tickets. `asked` is due once the catalog has `asked_version`. */
    uint64_t asked, asked_version, taken, answered, failed;
} attendance;

struct connector {
    platform host;
    const replicator_options *options;
    zsock_t *pipe;
    uint64_t id;
    relation *draft; /* stands for the definition in an errand about the connector itself */
    catalog *known, *newest;
    channel *agent;
    channel *broker; /* NULL until it is needed */
    attendance attending;
    bool is_stopping;
    bool is_restarting; /* the present run is to end, and another to follow */
    int64_t news_at_us; /* when the last catalog or ticket came */
    arena *scratch;
};

/* On a net of its own, and with the host's other parts. The subject may be one of its mirrors. */
connector *connector_new(const platform *host, const replicator_options *options, zsock_t *pipe,
                         slice packed_catalog, const relation *subject);
void connector_destroy(connector **self);
bool connector_open(connector *self, bool to_run, error *err);

/* Runs it again and again until it is to stop. Returns true. */
bool connector_keep_running(connector *self, const connector_kind *kind);

/* Returns its next deadline. */
int64_t attendance_step(connector *self);
/* The latest ticket, if it is due and has no answer; or 0. */
uint64_t attendance_open_ticket(const connector *self);
