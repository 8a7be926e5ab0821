/* Calls to etcd's JSON gateway, any number at a time, none of which blocks.
 *
 * A call that is slow is sent again, to the next member, and the first answer wins. So a member
 * that is down or cut off costs a moment, and every call must be harmless to repeat, even much
 * later. */
#pragma once

#include "base/clock.h"
#include "base/json.h"
#include "broker/etcd/options.h"

typedef struct etcd_link etcd_link;

/* `answer` is valid during the call, and NULL if `failure` is not. A failure leaves the outcome
 * unknown, and is SQLSTATE_UNAVAILABLE unless etcd refused with one of these:
 * SQLSTATE_DUPLICATE_OBJECT for a lease that exists, SQLSTATE_DISK_FULL for its quota.
 * A handler may make and cancel calls. */
typedef void etcd_handler(void *context, const json_node *answer, const error *failure);

etcd_link *etcd_link_new(const etcd_options *options, clock_source *clock, error *err);
void etcd_link_destroy(etcd_link **self);

/* `method` is such as "kv/txn". The handler runs once, from etcd_link_step(). */
void etcd_link_call(etcd_link *self, const char *method, slice body, etcd_handler *handle,
                    void *context);
/* Forgets all calls with this context. They may still take effect. */
void etcd_link_cancel(etcd_link *self, const void *context);

/* Returns its next deadline: DEADLINE_NOW if it ran a handler. */
int64_t etcd_link_step(etcd_link *self);
/* Readable when a step has work to do. */
int etcd_link_descriptor(const etcd_link *self);
