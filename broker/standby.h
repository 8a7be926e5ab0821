/* One of several brokers that share a catalog in etcd. It stands by until it wins the election,
 * then reads the catalog and runs a broker on it, and stands by again if it loses the lead. It
 * never waits for etcd. See docs/brokers.md. */
#pragma once

#include "broker/broker.h"
#include "broker/etcd/options.h"

typedef struct standby standby;

/* `url` is where agents reach it. The texts of `etcd` are borrowed. */
standby *standby_new(const platform *host, const broker_options *options, const etcd_options *etcd,
                     const char *url, error *err);
void standby_destroy(standby **self);

/* Returns its next deadline. */
int64_t standby_step(standby *self);
/* A step is also due when this is readable. */
int standby_descriptor(const standby *self);

typedef enum {
    STANDBY_BUSY, /* starting, or handing over */
    STANDBY_LEADS,
    STANDBY_STANDS_BY,
    STANDBY_CUT_OFF, /* from an etcd that it has used before */
    STANDBY_STOPPED, /* it was asked to, and has given up its lease */
    STANDBY_FAILED,
} standby_state;

/* *cause is set for the last. */
standby_state standby_status(const standby *self, const error **cause);
/* Hands the lead over without waiting for the lease to run out. Takes some more steps. */
void standby_stop(standby *self);
