/* How a broker reaches etcd, and where its cluster lives there. */
#pragma once

#include <stdbool.h>

#define ETCD_DEFAULT_PREFIX "/weir"

typedef struct {
    const char *urls;   /* of etcd's members, with commas */
    const char *prefix; /* of this cluster's keys; NULL for the default */
    /* Each of these may be NULL. */
    const char *ca_path, *certificate_path, *key_path;
    const char *secret_path; /* what the catalog is encrypted with */
    /* Lets the catalog cross the network as it is. */
    bool is_insecure;
} etcd_options;
