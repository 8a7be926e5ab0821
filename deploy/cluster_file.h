/* What a cluster file says, and the configuration that each role gets from it. Does no I/O. */
#pragma once

#include "base/suggest.h"
#include "deploy/config_text.h"
#include "deploy/roles.h"

typedef struct {
    const char *name; /* also its agent's and its replication agent's */
    int line;
    bool has[HOST_ROLES];
    const char *ssh, *destination;
    const char *address;     /* at which the others reach it */
    const char *directory;   /* on the host; starts with / or ./ */
    const char *binary_path; /* here; NULL for the running program */
    int port, broker_port;
    config_lines settings; /* its own, and then those for all that it does not set */
} cluster_host;

/* The options of the roles' commands. */
typedef struct {
    bool (*takes)(host_role role, const char *name);
    bool (*check)(host_role role, const char *name, const char *value, error *err);
    void (*offer)(host_role role, suggestion *near);
} role_options;

typedef struct {
    const char *path;
    const role_options *options;
    VECTOR(cluster_host) hosts;
    const char *script_path; /* NULL if there is none */
    const char *keys_path;   /* NULL if the cluster is insecure */
    bool has_etcd;           /* which then keeps the catalog */
} cluster;

/* An error names the line. Paths on this machine start from the file's directory. */
cluster *cluster_from(config_lines lines, const char *path, const role_options *options,
                      arena *memory, error *err);

/* Where others reach the role; "" for a replication agent. */
const char *cluster_role_url(const cluster_host *host, host_role role, arena *memory);
/* Whether a setting of that name goes to the role as it is. */
bool cluster_passes_on(const cluster *self, host_role role, const char *name);
/* Appends the role's --config file. Its paths start from the host's directory. */
void cluster_role_config(const cluster *self, const cluster_host *host, host_role role,
                         arena *memory, buffer *out);
