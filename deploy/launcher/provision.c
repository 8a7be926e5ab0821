#include "deploy/launcher/provision.h"

#include "base/key_directory.h"
#include "deploy/files.h"
#include "deploy/host/parcel.h"

#define RUNNING_PROGRAM "/proc/self/exe"

enum { EXIT_DOES_NOT_RUN = 90 };

/* Takes the program, of $2 bytes, from standard input. It replaces the host's only once it is whole
 * and has run there. Without newlines, which csh refuses. */
#define COPY_SCRIPT                                                                                \
    "umask 077; mkdir -p \"$1/bin\" && cd \"$1\" || exit; "                                        \
    "new=" HOST_BINARY ".$$; trap 'rm -f $new' EXIT; trap 'exit 1' HUP PIPE TERM; "                \
    "cat >$new && chmod 700 $new || exit; "                                                        \
    "[ $(wc -c <$new) -eq $2 ] || { echo it did not arrive whole >&2; exit 1; }; "                 \
    "$new --version >/dev/null || { ldd $new 2>/dev/null; exit 90; }; "                            \
    "sync $new 2>/dev/null; mv -f $new " HOST_BINARY " && " HOST_BINARY " host report"

static bool read_binaries(launcher *self, error *err)
{
    VECTOR_EACH (each, self->sites) {
        const char *path = each->host->binary_path;
        for (const site *earlier = self->sites.items; earlier < each; earlier++) {
            const char *other = earlier->host->binary_path;
            if (path && other ? strcmp(path, other) == 0 : path == other) {
                each->binary = earlier->binary;
                each->binary_digest = earlier->binary_digest;
            }
        }
        if (each->binary_digest)
            continue;
        if (!file_load(path ? path : RUNNING_PROGRAM, self->memory, &each->binary, err))
            return false;
        each->binary_digest = digest_of(each->binary, self->memory);
    }
    return true;
}

static bool add_key(const launcher *self, site *at, const char *name, error *err)
{
    slice contents;
    if (!file_load(arena_printf(self->memory, "%s/%s", self->plan->keys_path, name), self->memory,
                   &contents, err))
        return false;
    parcel_add(&at->keys, arena_printf(self->memory, HOST_KEYS "/%s", name), contents);
    return true;
}

/* The file of the key directory that a setting of the host's roles names, or NULL. */
static const char *key_named(const launcher *self, const site *at, const config_line *line)
{
    const size_t size = strlen(HOST_KEYS "/");
    for (host_role role = 0; role < HOST_ROLES; role++)
        if (at->host->has[role] && cluster_passes_on(self->plan, role, line->name) &&
            strncmp(line->value, HOST_KEYS "/", size) == 0 && !strchr(line->value + size, '/'))
            return line->value + size;
    return NULL;
}

static bool read_keys(launcher *self, error *err)
{
    if (!self->plan->keys_path)
        return true;
    VECTOR_EACH (each, self->sites) {
        for (const char *const *name = KEYS_FOR_ROLES; *name; name++)
            if (!add_key(self, each, *name, err))
                return false;
        VECTOR_EACH (line, each->host->settings) {
            const char *name = key_named(self, each, line);
            if (name && !add_key(self, each, name, err))
                return error_context(err, "%s:%d", self->plan->path, line->number);
        }
    }
    return true;
}

bool provision_read(launcher *self, error *err)
{
    return read_binaries(self, err) && read_keys(self, err);
}

/* Its first line makes the file change with the program and the keys, so that its digest alone says
 * whether a role is up to date. */
static slice config_of(const launcher *self, const site *at, host_role role)
{
    buffer text = {0};
    buffer_printf(&text, "# Written by weir cluster, for the program %s and the keys %s.\n",
                  at->binary_digest, digest_of(buffer_slice(&at->keys), self->memory));
    cluster_role_config(self->plan, at->host, role, self->memory, &text);
    arena_on_release(self->memory, free, text.data);
    return buffer_slice(&text);
}

bool provision_is_outdated(const launcher *self, const site *at, host_role role)
{
    const char *running = at->report.roles[role].config_digest;
    return *running && strcmp(running, digest_of(config_of(self, at, role), self->memory)) != 0;
}

/* Other keys would lock out every client, and the roles that run. */
static bool check_keys(const launcher *self, const site *at, error *err)
{
    const char *directory = self->plan->keys_path, *name = at->host->name;
    if (directory ? at->report.runs_without_keys : at->report.runs_with_keys)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "%s runs %s keys, and roles with and without them cannot talk; run "
                         "'weir cluster down' first",
                         name, directory ? "without" : "with");
    if (!directory || !*at->report.keys_digest)
        return true;
    const char *here = file_digest(
        arena_printf(self->memory, "%s/" KEY_FILE_CLUSTER_PUBLIC, directory), self->memory);
    return strcmp(here, at->report.keys_digest) == 0 ||
           error_set(err, SQLSTATE_WRONG_STATE,
                     "%s has keys that are not in %s; put the cluster's keys there, or for new "
                     "ones stop the cluster and remove %s/" HOST_KEYS " from each host",
                     name, directory, at->host->directory);
}

static bool make_keys(const launcher *self, error *err)
{
    VECTOR(const char *) addresses = {0};
    VECTOR_EACH (each, self->sites) {
        if (!check_keys(self, each, err))
            return false;
        ARENA_PUSH(self->memory, addresses, each->host->address);
    }
    return !self->plan->keys_path ||
           keys_make(self->plan->keys_path, addresses.items, addresses.count, err);
}

/* From lines of ldd such as "libczmq.so.4 => not found". */
static const char *missing_libraries(slice listing, arena *memory)
{
    const char *names = NULL;
    char *rest = arena_strdup(memory, listing.data);
    for (char *line; (line = strtok_r(rest, "\r\n", &rest));)
        if (strstr(line, "=> not found")) {
            const char *name = strtok_r(line, " \t", &line);
            names = names ? arena_printf(memory, "%s, %s", names, name) : name;
        }
    return names;
}

static const char *copy_failure(const launcher *self, const site *at)
{
    const char *cause = site_call_failure(self, at);
    if (at->call.status != EXIT_DOES_NOT_RUN)
        return arena_printf(self->memory, "cannot copy weir to %s: %s", at->host->directory, cause);
    const char *missing = missing_libraries(at->call.output, self->memory);
    if (missing)
        return arena_printf(self->memory,
                            "weir cannot run there without %s; install the packages of "
                            "deploy/packages/run.txt on that host",
                            missing);
    return arena_printf(self->memory,
                        "weir cannot run there (%s); `binary = PATH` names one that is built for "
                        "that host",
                        cause);
}

static void copy_binaries(launcher *self)
{
    VECTOR_EACH (each, self->sites)
        if (each->is_chosen && each->report.is_reached &&
            strcmp(each->report.binary_digest, each->binary_digest) != 0) {
            const char *size = arena_printf(self->memory, "%zu", each->binary.size);
            round_add_script(self, each, COPY_SCRIPT, WORDS(size))->input = each->binary;
        }
    round_run(self);
    VECTOR_EACH (each, self->sites) {
        if (!each->is_called)
            continue;
        each->failure = each->call.status == 0 ? NULL : copy_failure(self, each);
        if (each->failure)
            continue;
        launcher_say(self, "%s: copied weir", each->host->name);
        each->report = report_parse(each->call.output, self->memory);
        each->report.is_reached = true;
        /* Only now can a host whose program was gone say which keys it has. */
        error err;
        if (!check_keys(self, each, &err))
            each->failure = arena_strdup(self->memory, err.message);
    }
}

/* A broker without its catalog would found a new cluster, which the agents cannot join. */
static void check_catalog(launcher *self)
{
    const site *member = NULL;
    VECTOR_EACH (each, self->sites)
        member = !member && each->report.roles[HOST_AGENT].has_served ? each : member;
    VECTOR_EACH (each, self->sites)
        if (member && !self->plan->has_etcd && each->host->has[HOST_BROKER] && each->is_chosen &&
            !each->failure && !each->report.roles[HOST_BROKER].has_data)
            each->failure = arena_printf(
                self->memory,
                "the cluster's catalog is not in %s/broker, and the data on %s needs it; put that "
                "directory there, restore a backup, or for a new cluster clear every host's dir",
                each->host->directory, member->host->name);
}

static slice parcel_for(const launcher *self, const site *at)
{
    buffer parcel = {0};
    buffer_append(&parcel, at->keys.data, at->keys.size);
    for (host_role role = 0; role < HOST_ROLES; role++)
        if (at->host->has[role])
            parcel_add(&parcel, host_config_path(role, self->memory), config_of(self, at, role));
    arena_on_release(self->memory, free, parcel.data);
    return buffer_slice(&parcel);
}

static void install_files(launcher *self)
{
    VECTOR_EACH (each, self->sites)
        if (each->is_chosen && !each->failure)
            round_add(self, each, WORDS("install"))->input = parcel_for(self, each);
    round_run(self);
    VECTOR_EACH (each, self->sites)
        if (each->is_called && each->call.status != 0)
            each->failure = arena_printf(self->memory, "cannot install the settings: %s",
                                         site_call_failure(self, each));
}

bool provision(launcher *self)
{
    error err;
    launcher_take_turn(self);
    bool is_ready = read_binaries(self, &err);
    if (is_ready)
        launcher_survey(self);
    if (!is_ready || !make_keys(self, &err) || !read_keys(self, &err)) {
        launcher_fail(self, "%s", err.message);
        return false;
    }
    copy_binaries(self);
    check_catalog(self);
    install_files(self);
    launcher_tell_failures(self);
    return true;
}
