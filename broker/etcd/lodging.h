/* The directory of a broker whose catalog lives in etcd. It remembers which cluster that is, and
 * may hold a catalog that has yet to move there. */
#pragma once

#include "base/platform.h"
#include "broker/etcd/journal.h"

typedef struct lodging lodging;

/* Locks the directory. */
lodging *lodging_open(const platform *host, const char *directory, error *err);
void lodging_destroy(lodging **self);

bool lodging_has_used_etcd(const lodging *self);
/* Fails if what etcd has does not go with the directory. Else notes its cluster, and puts aside a
 * catalog that has moved. */
bool lodging_accept(lodging *self, const journal_head *head, error *err);
/* What to put in an etcd that has none: the directory's catalog, or a new cluster's. */
catalog *lodging_first_catalog(lodging *self, error *err);
