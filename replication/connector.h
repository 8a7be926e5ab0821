/* What the replication agent gives to the code of another system, and what it asks of it.
 *
 * Each running source or sink has a thread, a platform and a copy of the catalog of its own. The
 * thread may block, but only in connector_wait(), which keeps its links to Weir alive. */
#pragma once

#include <poll.h>

#include "base/catalog.h"
#include "base/platform.h"
#include "topics/channel.h"

typedef struct connector connector;

/* One kind of source or sink. The first two run while a statement waits for them, on a connector
 * of their own, so they may run beside `run`. Their error or notice is the statement's. */
typedef struct {
    const char *system;
    relation_kind kind;

    /* Before `draft` enters the catalog: checks it and its options against the other system, and
     * completes it. A connector gets its `address`; a mirror its columns, key and `memo`. The
     * statement may still fail afterwards, so this leaves nothing behind that could do harm. The
     * draft's id is not final, and options that this does not refuse are accepted. */
    bool (*prepare)(connector *self, relation *draft, buffer *notice, error *err);
    /* Before a connector leaves the catalog, and with `run` ended: removes what was made for it.
     * May be called again, and `run` may follow it if the statement fails. */
    bool (*release)(connector *self, buffer *notice, error *err);
    /* Works until connector_wait() says to stop, or fails. It is then reported as retrying, with
     * the error, and is run again after a pause. */
    bool (*run)(connector *self, error *err);
} connector_kind;

const platform *connector_host(const connector *self);
/* Both stay as they are until connector_update(). In `prepare`, the definition is the draft, or
 * its source if that is a mirror. */
const catalog *connector_catalog(const connector *self);
const relation *connector_definition(const connector *self);
/* The cluster after which it names its slot or its position in the other system. */
static inline uint64_t connector_cluster_id(const connector *self)
{
    const uint64_t former = connector_definition(self)->outside.inherited_from;
    return former ? former : connector_catalog(self)->cluster_id;
}
/* Moves on to the newest catalog. False if there is none newer. */
bool connector_update(connector *self);
/* To the agent that holds its mirrors or its input. connector_wait() steps it. */
channel *connector_agent(connector *self);

/* Where a relation of connector_catalog() is best reached. */
const endpoints *connector_endpoints(const connector *self, const relation *placed);

/* Sleeps until the deadline, one of the descriptors, the net of connector_host(), a new catalog or
 * a FLUSH; it may also end early, and sets no `revents`. With DEADLINE_NOW it only does its chores,
 * which busy code lets it do several times a second. False, with SQLSTATE_CANCELED, once the
 * connector is to stop. */
bool connector_wait(connector *self, const struct pollfd *descriptors, size_t count,
                    int64_t deadline_us, error *err);

typedef enum { CONNECTOR_STARTING, CONNECTOR_COPYING, CONNECTOR_RUNNING } connector_state;

/* For weir.sources and weir.sinks. A source's lag is in bytes, a sink's in events; -1 if unknown.
 * `trouble`, unless NULL, is something that it lives with, such as one stopped mirror. Cheap. */
void connector_report(connector *self, connector_state state, int64_t lag, const char *trouble);

/* FLUSH. Takes a ticket that stands for all calls so far; 0 if none is new. A source then asks for
 * its database's position, and a sink for its input's head, and answers once all up to there is
 * durable. An answer counts for earlier tickets too. A source gets a ticket only once
 * connector_update() has brought it the mirrors that FLUSH knows. Runs that keep failing fail
 * FLUSH. */
uint64_t connector_take_flush(connector *self);
void connector_answer_flush(connector *self, uint64_t ticket);

/* Has the broker replace a mirror's columns, key and memo with those of `changed`, a copy of its
 * definition, and waits until its agent has them; then does connector_update(). A column with a
 * new type needs a new id. Fails with SQLSTATE_DEPENDENTS if a view or sink needs what would go. */
bool connector_redefine(connector *self, const relation *changed, error *err);
