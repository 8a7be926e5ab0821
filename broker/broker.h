/* The broker: keeps the catalog on disk, knows which agents are up, runs DDL and tells every agent
 * of the result. No event passes through it. See docs/protocol.md. */
#pragma once

#include "base/limits.h"
#include "base/platform.h"
#include "broker/catalog_store.h"

typedef struct broker broker;

typedef struct {
    const char *directory;
    const char *endpoints[2]; /* to bind; the second may be NULL */
    limits limits;
} broker_options;

broker *broker_new(const platform *host, const broker_options *options, error *err);
void broker_destroy(broker **self);

/* Does what there is to do, without waiting, and returns its next deadline. */
int64_t broker_step(broker *self);

/* For broker/standby.c, which keeps the socket and the store while brokers come and go. */
net_socket *broker_listen(const platform *host, const broker_options *options, error *err);
broker *broker_lead(const platform *host, const limits *bounds, catalog_store *store,
                    net_socket *socket);
/* Answers all who wait, and destroys it. */
void broker_resign(broker **self);
