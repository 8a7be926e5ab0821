/* What a host tells the launcher, as lines that start with @. A login script may print others. */
#pragma once

#include "deploy/host/folder.h"

/* The remote shell says this before anything else. */
#define REPORT_REACHED "@reached"

typedef struct {
    role_phase phase;
    int pid, restarts;
    bool has_data, has_served;
    const char *config_digest; /* of the file that it started with */
} role_report;

typedef enum {
    TROUBLE_AGENT,     /* it does not answer, or only with an error */
    TROUBLE_PARTITION, /* it is not served */
    TROUBLE_COPY,      /* it is served, but has fewer copies in sync than it should */
} trouble_kind;

/* In the place of an agent's name, for a trouble of the whole cluster. */
#define NO_ONE_AGENT "*"

/* Something that is not as it should be in the running cluster. */
typedef struct {
    trouble_kind kind;
    const char *agent; /* whose it is */
    const char *text;
} trouble;

typedef VECTOR(trouble) trouble_list;

/* A digest is "" where there is no such file. */
typedef struct {
    bool is_reached;
    bool runs_with_keys, runs_without_keys;
    const char *binary_digest, *keys_digest, *applied_digest;
    role_report roles[HOST_ROLES];
    trouble_list troubles;
} host_report;

/* Of this host, from its directory. */
void report_describe_host(buffer *out);
void report_describe_troubles(const trouble_list *troubles, buffer *out);

host_report report_parse(slice text, arena *memory);
