/* Makes the directories that --keys names. Their files are private to their owner. */
#pragma once

#include "base/keys.h"

/* The files that each role needs, ended by NULL. The CA's secret key is not among them. */
extern const char *const KEYS_FOR_ROLES[];

/* Makes what the directory lacks: the cluster's CURVE pair, a CA, and a TLS certificate for these
 * hosts and loopback. A certificate of that CA's is issued again if it lacks a host or expires
 * soon. Nothing else that exists is changed. */
bool keys_make(const char *directory, const char *const *hosts, size_t host_count, error *err);

/* Makes a directory for one user: the cluster's public files, and a pair of the user's own, unless
 * it has one. */
bool keys_make_for_user(const char *directory, const char *cluster_directory, curve_key *public_key,
                        error *err);
