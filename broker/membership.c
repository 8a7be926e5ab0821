#include "broker/membership.h"

#include <inttypes.h>

#include "base/partitions.h"

bool membership_admits(const catalog *cluster, const application *applicant, error *err)
{
    const char *name = applicant->agent.name;
    const member *known = catalog_find_member(cluster, name);
    if (!agent_name_check(name, err))
        return false;
    if (applicant->cluster_id && applicant->cluster_id != cluster->cluster_id)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "the data directory of agent \"%s\" belongs to another cluster; give it "
                         "that cluster's broker, or an empty directory",
                         name);
    if (applicant->version > cluster->version)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "agent \"%s\" has catalog version %" PRIu64
                         ", and the broker only %" PRIu64
                         "; start the broker on its latest directory",
                         name, applicant->version, cluster->version);
    if (!known && applicant->cluster_id)
        return error_set(
            err, SQLSTATE_NO_OBJECT,
            "agent \"%s\" was dropped from the cluster; to add it again, start it on an "
            "empty directory",
            name);
    if (!known && cluster->members.count == MAX_MEMBERS)
        return error_set(err, SQLSTATE_LIMIT, "a cluster can have at most %d agents", MAX_MEMBERS);
    return true;
}

static bool same_endpoints(const endpoints *a, const endpoints *b)
{
    return strcmp(a->requests, b->requests) == 0 && strcmp(a->live, b->live) == 0;
}

bool membership_is_current(const catalog *cluster, const member *agent)
{
    const member *known = catalog_find_member(cluster, agent->name);
    return known && known->disk_id == agent->disk_id && known->pid == agent->pid &&
           known->has_multicast == agent->has_multicast && strcmp(known->host, agent->host) == 0 &&
           same_endpoints(&known->tcp, &agent->tcp) && same_endpoints(&known->ipc, &agent->ipc) &&
           strcmp(known->copies, agent->copies) == 0 &&
           same_endpoints(&known->guest_tcp, &agent->guest_tcp) &&
           same_endpoints(&known->guest_ipc, &agent->guest_ipc);
}
