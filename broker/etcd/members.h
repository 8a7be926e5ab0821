/* The members that --etcd names, checked before anything is sent to them. */
#pragma once

#include "base/memory.h"
#include "broker/etcd/options.h"

/* Each is "SCHEME://HOST:PORT". */
typedef VECTOR(char *) etcd_members;

/* Also checks that the files for TLS can be read. */
bool etcd_members_read(const etcd_options *options, etcd_members *out, error *err);
void etcd_members_free(etcd_members *self);
