/* `weir restore`: the data directories of a new cluster, from a backup. */
#include <xxhash.h>

#include "agent/house/holdings.h"
#include "agent/runtime/checkpointer.h"
#include "agent/runtime/notes.h"
#include "base/time_text.h"
#include "broker/catalog_file.h"
#include "cli/backup/manifest.h"
#include "cli/backup/rebirth.h"
#include "cli/command.h"
#include "cli/offline.h"
#include "cli/unfinished.h"
#include "topics/directory.h"

#define BROKER_ROLE "broker"
#define MARK_TEXT "This restore was not finished. Remove the directory, and restore again.\n"
#define MAX_AGENTS 64

typedef struct {
    const char *directory, *only, *label;
    int64_t agents;
    bool is_replacement;
} restore_settings;

typedef struct {
    const restore_settings *settings;
    const char *backup;
    manifest listed;
    catalog *cluster;
    name_list roles; /* each has a directory of its name */
    platform host;
    arena *memory;
} restoration;

static const char *directory_of(const restoration *self, const char *role)
{
    return arena_printf(self->memory, "%s/%s", self->settings->directory, role);
}

static bool read_backup(restoration *self, error *err)
{
    const restore_settings *settings = self->settings;
    if (!manifest_read(self->backup, self->memory, &self->listed, err))
        return false;
    VECTOR_EACH (each, self->listed.files)
        if (strcmp(each->path, CATALOG_FILE) == 0 &&
            !backup_file_read(each, self->backup, NULL, err))
            return false;
    catalog *original = catalog_file_read(
        self->host.disk, arena_printf(self->memory, "%s/" CATALOG_FILE, self->backup), err);
    if (!original)
        return false;
    const uint64_t seed =
        settings->label
            ? XXH3_64bits_withSeed(settings->label, strlen(settings->label), self->listed.id)
            : clock_random(self->host.clock);
    self->cluster =
        rebirth(original, (rebirth_terms){seed, settings->agents, settings->is_replacement});
    catalog_destroy(&original);
    VECTOR_EACH (agent, self->cluster->members)
        if (!agent_name_check(agent->name, err))
            return false;
    VECTOR_EACH (entry, self->cluster->partitions)
        if (!is_folder_name(slice_of(entry->name)))
            return error_set(err, SQLSTATE_DAMAGED, "\"%s\" cannot name a partition", entry->name);
    return true;
}

static bool has_name(name_list names, const char *name)
{
    VECTOR_EACH (each, names)
        if (strcmp(*each, name) == 0)
            return true;
    return false;
}

static bool choose_roles(restoration *self, error *err)
{
    name_list all = {0};
    buffer listing = {0};
    ARENA_PUSH(self->memory, all, BROKER_ROLE);
    VECTOR_EACH (agent, self->cluster->members) {
        ARENA_PUSH(self->memory, all, agent->name);
        buffer_printf(&listing, ", %s", agent->name);
    }
    const char *agents = arena_strdup(self->memory, buffer_string(&listing));
    buffer_free(&listing);
    if (catalog_find_member(self->cluster, BROKER_ROLE))
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "an agent is named \"" BROKER_ROLE "\", like the broker's directory; "
                         "restore with --agents");
    if (!self->settings->only) {
        self->roles = all;
        return directory_check_unused(self->settings->directory, err);
    }
    char *rest = arena_strdup(self->memory, self->settings->only);
    for (const char *role; (role = strtok_r(rest, ", ", &rest));) {
        if (!has_name(all, role))
            return error_set(err, SQLSTATE_NO_OBJECT, "--only has \"%s\"; the backup has %s%s",
                             role, BROKER_ROLE, agents);
        if (!directory_check_unused(directory_of(self, role), err))
            return false;
        if (!has_name(self->roles, role))
            ARENA_PUSH(self->memory, self->roles, role);
    }
    return self->roles.count > 0 ||
           error_set(err, SQLSTATE_NO_OBJECT, "--only needs some of %s%s", BROKER_ROLE, agents);
}

/* The new catalog goes into the log now, or the partition would start by calling the original's
 * agents. */
static bool renew(const restoration *self, partition *copy, error *err)
{
    buffer packed = {0};
    pack_catalog(&packed, self->cluster, copy->catalog->version);
    const msgpack_object *changes = message_parse(buffer_slice(&packed), self->memory, err);
    commit_begin(copy, 0);
    note_restored(copy);
    commit_end(copy);
    const bool ok = changes && partition_change_catalog(copy, changes, err) &&
                    checkpointer_finish(copy->checkpoints, err);
    buffer_free(&packed);
    return ok;
}

static bool restore_partition(const restoration *self, const char *name, const char *directory,
                              error *err)
{
    const char *prefix = arena_printf(self->memory, BACKUP_PARTITIONS "/%s/", name);
    VECTOR_EACH (each, self->listed.files)
        if (strncmp(each->path, prefix, strlen(prefix)) == 0 &&
            !backup_file_read(
                each, self->backup,
                arena_printf(self->memory, "%s/%s", directory, each->path + strlen(prefix)), err))
            return false;
    partition *copy = offline_open(&self->host, name, directory, err);
    const bool ok = copy && renew(self, copy, err);
    partition_destroy(&copy);
    return ok;
}

static bool restore_agent(const restoration *self, const char *name, const char *directory,
                          error *err)
{
    holdings *store = holdings_found(&self->host, name, directory, self->cluster, err);
    bool ok = store != NULL;
    VECTOR_EACH (entry, self->cluster->partitions) {
        if (!ok || !holdings_own(store, entry))
            continue;
        char *path = holdings_path(store, entry->name);
        ok = restore_partition(self, entry->name, path, err);
        free(path);
    }
    holdings_destroy(&store);
    return ok;
}

static bool mark(const char *directory, error *err)
{
    disk_file *lock = unfinished_begin(directory, MARK_TEXT, err);
    const bool ok = lock != NULL;
    disk_system()->close(disk_system(), &lock);
    return ok;
}

/* All are marked before any is filled, since a role that started on a directory which is merely
 * missing would take itself for a new one. */
static bool restore_roles(const restoration *self, error *err)
{
    const char *whole = self->settings->only ? NULL : self->settings->directory;
    bool ok = !whole || mark(whole, err);
    VECTOR_EACH (role, self->roles)
        ok = ok && mark(directory_of(self, *role), err);
    VECTOR_EACH (role, self->roles) {
        const char *directory = directory_of(self, *role);
        const char *catalog_path = arena_printf(self->memory, "%s/" CATALOG_FILE, directory);
        ok = ok && (strcmp(*role, BROKER_ROLE) == 0
                        ? catalog_file_write(self->host.disk, catalog_path, self->cluster, err)
                        : restore_agent(self, *role, directory, err));
    }
    VECTOR_EACH (role, self->roles)
        ok = ok && unfinished_end(directory_of(self, *role), err);
    return ok && (!whole || unfinished_end(whole, err));
}

static void summarise(const restoration *self)
{
    buffer text = {0};
    VECTOR_EACH (role, self->roles)
        buffer_printf(&text, "%s%s", text.size ? ", " : "", *role);
    buffer_append_string(&text, " as of ");
    datetime_format(TYPE_TIMESTAMPTZ, self->listed.taken_at_us, false, &text);
    command_note("%s has %s", self->settings->directory, buffer_string(&text));
    buffer_free(&text);
    VECTOR_EACH (each, self->cluster->relations)
        if ((*each)->outside.is_held)
            command_note(
                "%s %s waits for ALTER ... CONNECTION, since the original may still use %s",
                relation_kind_name((*each)->kind), (*each)->name, (*each)->outside.address);
}

static int run(const void *given, operands rest)
{
    const restore_settings *settings = given;
    if (!settings->directory || !*settings->directory)
        return command_misused("--dir is needed: where the new cluster's data goes");
    if (settings->only && !settings->label)
        return command_misused("--only needs --as, so that the parts make one cluster");
    restoration self = {.settings = settings,
                        .backup = rest.items[0],
                        .host = offline_host(disk_system()),
                        .memory = arena_new()};
    error err;
    const bool ok =
        read_backup(&self, &err) && choose_roles(&self, &err) && restore_roles(&self, &err);
    if (ok)
        summarise(&self);
    catalog_destroy(&self.cluster);
    offline_host_end(&self.host);
    arena_destroy(&self.memory);
    return ok ? EXIT_DONE : command_error(&err);
}

#define RESTORE_OPTION(name, argument, kind, ...)                                                  \
    OPTION(name, argument, kind, restore_settings, __VA_ARGS__)

const command command_restore = {
    .name = "restore",
    .summary = "make a new cluster's data directories from a backup",
    .usage = "BACKUP --dir D [OPTION...]",
    .details =
        "Makes D/broker and a directory for each agent, as 'weir up' has them. It overwrites\n"
        "nothing, and starts nothing.\n",
    .options =
        (const option[]){
            RESTORE_OPTION("dir", "D", OPTION_TEXT, directory, "where the directories are made"),
            RESTORE_OPTION("agents", "N", OPTION_INTEGER, agents,
                           "put everything on agents a1 to aN (default the backup's own agents)",
                           .min = 1, .max = MAX_AGENTS),
            RESTORE_OPTION("only", "ROLES", OPTION_TEXT, only,
                           "restore only these, with commas: agents' names, and \"broker\""),
            RESTORE_OPTION("as", "LABEL", OPTION_TEXT, label,
                           "names this restore; the same on all hosts, and never used again"),
            RESTORE_OPTION("replace", NULL, OPTION_FLAG, is_replacement,
                           "the original is gone for good: its sources and sinks go on"),
            {0},
        },
    .min_operands = 1,
    .max_operands = 1,
    .defaults = &(const restore_settings){0},
    .settings_bytes = sizeof(restore_settings),
    .run = run,
};
