#include "cli/check/directory_check.h"

#include <inttypes.h>

#include "agent/house/holdings.h"
#include "base/rehearsal_disk.h"
#include "broker/catalog_file.h"
#include "cli/backup/manifest.h"
#include "cli/check/partition_check.h"
#include "cli/unfinished.h"

#define AGENT_FILE "agent"

/* The directories that are checked together. */
typedef struct {
    findings *found;
    catalog *cluster; /* the broker's, or NULL */
    uint64_t cluster_id;
    agreement owners;
} inspection;

static bool is_brokers(findings *found, const char *directory)
{
    return findings_has(found, directory, CATALOG_FILE) ||
           findings_has(found, directory, ETCD_MARK_FILE);
}

static bool is_agents(findings *found, const char *directory)
{
    return findings_has(found, directory, "partitions");
}

static void read_catalog(inspection *self, const char *directory)
{
    const char *path = findings_path(self->found, directory, CATALOG_FILE);
    error err;
    if (!findings_check_state_file(self->found, path))
        return;
    catalog_destroy(&self->cluster);
    self->cluster = catalog_file_read(disk_system(), path, &err);
    if (self->cluster)
        self->cluster_id = self->cluster->cluster_id;
    else
        findings_fault(self->found, &err);
}

static void check_broker(inspection *self, const char *directory)
{
    findings *found = self->found;
    error err;
    if (findings_has(found, directory, CATALOG_FILE))
        read_catalog(self, directory);
    if (findings_has(found, directory, ETCD_MARK_FILE) &&
        findings_check_state_file(found, findings_path(found, directory, ETCD_MARK_FILE)) &&
        !etcd_mark_read(disk_system(), directory, &self->cluster_id, &err))
        findings_fault(found, &err);
}

static void compare_with_broker(inspection *self, const holdings *store)
{
    const catalog *own = store->catalog;
    if (!self->cluster_id)
        self->cluster_id = own->cluster_id;
    if (own->cluster_id && own->cluster_id != self->cluster_id) {
        findings_misfit(self->found, "%s belongs to another cluster", store->directory);
    } else if (self->cluster && own->version > self->cluster->version) {
        findings_misfit(self->found,
                        "%s has catalog version %" PRIu64 ", and the broker only %" PRIu64,
                        store->directory, own->version, self->cluster->version);
    }
}

static void check_present(findings *found, const catalog *cluster, const partition_entry *entry,
                          const char *directory)
{
    const char *log = arena_printf(found->memory, "partitions/%s/log", entry->name);
    if (!findings_has(found, directory, log) && partition_holds_relations(cluster, entry))
        findings_misfit(found, "%s/%s is missing", directory, log);
}

static void check_partitions(inspection *self, const char *directory, const holdings *store)
{
    findings *found = self->found;
    const char *folder = findings_path(found, directory, "partitions");
    const name_list names = findings_list(found, folder);
    /* An agent that was down may not know that it has lost a partition. */
    const catalog *latest = self->cluster ? self->cluster : store ? store->catalog : NULL;
    VECTOR_EACH (name, names) {
        const char *path = findings_path(found, folder, *name);
        const partition_entry *entry = store ? catalog_find_partition(store->catalog, *name) : NULL;
        if (store &&
            (!entry || holdings_is_stale(store, *name) ||
             !(holdings_own(store, entry) || partition_find_replica(entry, store->name)))) {
            findings_note(found, "unfinished", "%s is left over, and not in use", path);
            continue;
        }
        const bool is_owned = store && holdings_own(store, catalog_find_partition(latest, *name));
        check_partition(found, path, *name, store ? store->catalog : NULL,
                        is_owned ? &self->owners : NULL);
    }
    for (size_t at = 0; store && at < store->catalog->partitions.count; at++)
        if (holdings_own(store, &store->catalog->partitions.items[at]))
            check_present(found, store->catalog, &store->catalog->partitions.items[at], directory);
}

static void check_agent(inspection *self, const char *directory)
{
    findings *found = self->found;
    platform host = {.clock = clock_system(), .disk = rehearsal_disk_new(disk_system())};
    holdings *store = NULL;
    error err;
    if (findings_check_state_file(found, findings_path(found, directory, AGENT_FILE)) &&
        !(store = holdings_open(&host, NULL, directory, &err)))
        findings_fault(found, &err);
    if (store)
        compare_with_broker(self, store);
    check_partitions(self, directory, store);
    holdings_destroy(&store);
    rehearsal_disk_destroy(&host.disk);
}

static void check_backup(inspection *self, const char *directory)
{
    findings *found = self->found;
    manifest listed;
    error err;
    findings_count(found, findings_path(found, directory, MANIFEST_FILE));
    if (!manifest_read(directory, found->memory, &listed, &err)) {
        findings_fault(found, &err);
        listed.files.count = 0;
    }
    read_catalog(self, directory);
    const char *folder = findings_path(found, directory, BACKUP_PARTITIONS);
    const name_list names = findings_list(found, folder);
    VECTOR_EACH (name, names)
        check_partition(found, findings_path(found, folder, *name), *name, self->cluster,
                        &self->owners);
    /* Last, since a file's own checksums give the offset, and the manifest's does not. */
    VECTOR_EACH (each, listed.files)
        if (!findings_have_named(found, findings_path(found, directory, each->path)) &&
            !backup_file_read(each, directory, NULL, &err))
            findings_fault(found, &err);
}

/* Brokers first. */
static name_list find_roles(findings *found, const char *directory)
{
    name_list roles = {0};
    if (is_brokers(found, directory) || is_agents(found, directory)) {
        ARENA_PUSH(found->memory, roles, directory);
        return roles;
    }
    const name_list names = findings_list(found, directory);
    bool (*const kinds[])(findings *, const char *) = {is_brokers, is_agents};
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        VECTOR_EACH (name, names) {
            const char *path = findings_path(found, directory, *name);
            if (kinds[kind](found, path) && !findings_has(found, path, MANIFEST_FILE))
                ARENA_PUSH(found->memory, roles, path);
        }
    }
    return roles;
}

/* Files that change while they are read would look damaged. */
static disk_file *lock_role(const char *directory, error *err)
{
    if (!directory_check_finished(directory, err))
        return NULL;
    disk_file *lock = disk_system()->lock(disk_system(), directory, err);
    if (!lock && error_is(err, SQLSTATE_WRONG_STATE))
        error_fill(err, SQLSTATE_WRONG_STATE,
                   "%s is in use; stop what runs on it, or check a backup", directory);
    return lock;
}

static bool check_roles(inspection *self, const char *directory, error *err)
{
    disk *storage = disk_system();
    findings *found = self->found;
    const name_list roles = find_roles(found, directory);
    if (roles.count == 0)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "%s is not the directory of an agent, a broker, 'weir up' or a backup",
                         directory);
    VECTOR(disk_file *) locks = {0};
    bool ok = true;
    VECTOR_EACH (role, roles) {
        disk_file *lock = ok ? lock_role(*role, err) : NULL;
        ok = lock != NULL;
        VECTOR_PUSH(locks, lock);
    }
    VECTOR_EACH (role, roles)
        if (ok)
            (is_agents(found, *role) ? check_agent : check_broker)(self, *role);
    VECTOR_EACH (lock, locks)
        storage->close(storage, lock);
    VECTOR_FREE(locks);
    return ok;
}

bool check_directory(findings *found, const char *directory, error *err)
{
    inspection self = {.found = found};
    name_list names;
    if (!disk_system()->list(disk_system(), directory, found->memory, &names, err) ||
        !directory_check_finished(directory, err))
        return false;
    bool ok = true;
    if (findings_has(found, directory, MANIFEST_FILE) ||
        (findings_has(found, directory, CATALOG_FILE) && is_agents(found, directory)))
        check_backup(&self, directory);
    else
        ok = check_roles(&self, directory, err);
    agreement_judge(&self.owners, found);
    catalog_destroy(&self.cluster);
    return ok;
}
