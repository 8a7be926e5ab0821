/* Who may join a cluster. */
#pragma once

#include "base/catalog.h"

#define MAX_MEMBERS 1024

typedef struct {
    member agent;
    uint64_t cluster_id; /* 0 from an agent that has never had a catalog */
    uint64_t version;    /* of the catalog on its disk */
} application;

bool membership_admits(const catalog *cluster, const application *applicant, error *err);
/* Whether the catalog already says all this about the agent. */
bool membership_is_current(const catalog *cluster, const member *agent);
