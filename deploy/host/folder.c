#include "deploy/host/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/disk.h"
#include "deploy/files.h"

#define RUN "run"

typedef struct {
    char text[40];
} run_path;

static run_path path_of(host_role role, const char *ending)
{
    run_path path;
    snprintf(path.text, sizeof path.text, RUN "/%s.%s", host_role_word(role), ending);
    return path;
}

const char *role_phase_word(role_phase phase)
{
    static const char *const words[ROLE_PHASES] = {"stopped", "failed", "starting", "up",
                                                   "stopping"};
    return words[phase];
}

const char *host_config_path(host_role role, arena *memory)
{
    return arena_printf(memory, "%s.cfg", host_role_word(role));
}

const char *host_log_path(host_role role, arena *memory)
{
    return arena_printf(memory, "%s.log", host_role_word(role));
}

static pid_t keeper_of(host_role role)
{
    struct flock lock = {.l_type = F_WRLCK};
    const int descriptor = open(path_of(role, "lock").text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    const bool is_held = fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(descriptor);
    return is_held ? MAX(lock.l_pid, 0) : 0;
}

static role_state last_published(host_role role)
{
    role_state state = {0};
    FILE *file = fopen(path_of(role, "state").text, "re");
    if (!file)
        return state;
    unsigned phase = 0;
    const int count = fscanf(file, "%u %d %d %d %39s", &phase, &state.keeper, &state.pid,
                             &state.restarts, state.config_digest);
    fclose(file);
    state.phase = phase;
    return count >= 4 && phase < ROLE_PHASES ? state : (role_state){0};
}

role_state host_role_state(host_role role)
{
    const pid_t keeper = keeper_of(role);
    const role_state last = last_published(role);
    if (!keeper)
        return (role_state){.phase = last.phase == ROLE_STOPPED ? ROLE_STOPPED : ROLE_FAILED};
    if (last.keeper != keeper)
        return (role_state){.phase = ROLE_STARTING, .keeper = keeper};
    role_state state = last;
    if (state.phase < ROLE_STARTING)
        state.phase = ROLE_STOPPING;
    return state;
}

bool host_role_has_data(host_role role)
{
    return access(host_role_word(role), F_OK) == 0;
}

bool host_role_has_served(host_role role)
{
    return host_role_has_data(role) && access(path_of(role, "served").text, F_OK) == 0;
}

bool host_has_data(void)
{
    return host_role_has_data(HOST_BROKER) || host_role_has_data(HOST_AGENT);
}

static int open_lock(const char *path, error *err)
{
    if (!disk_system()->make_directory(disk_system(), RUN, err))
        return -1;
    const int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0)
        error_fill(err, SQLSTATE_IO, "cannot open %s: %s", path, strerror(errno));
    return descriptor;
}

bool host_claim_role(host_role role, error *err)
{
    const int descriptor = open_lock(path_of(role, "lock").text, err);
    if (descriptor < 0)
        return false;
    if (fcntl(descriptor, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0) {
        const int cause = errno;
        close(descriptor);
        return error_set(err,
                         cause == EAGAIN || cause == EACCES ? SQLSTATE_WRONG_STATE : SQLSTATE_IO,
                         "cannot lock %s: %s", path_of(role, "lock").text, strerror(cause));
    }
    /* After a reboot this process may have the id of the last keeper. */
    unlink(path_of(role, "state").text);
    if (!host_role_has_data(role))
        unlink(path_of(role, "served").text);
    if (!host_has_data())
        unlink(HOST_APPLIED);
    return true;
}

bool host_publish_state(host_role role, const role_state *state, error *err)
{
    if (state->phase == ROLE_SERVING && host_role_has_data(role) && !host_role_has_served(role) &&
        !file_replace(path_of(role, "served").text, slice_of(""), err))
        return false;
    char line[128];
    snprintf(line, sizeof line, "%d %d %d %d %s\n", state->phase, getpid(), state->pid,
             state->restarts, state->config_digest);
    return file_replace(path_of(role, "state").text, slice_of(line), err);
}

bool host_take_turn(error *err)
{
    const int descriptor = open_lock(RUN "/turn.lock", err);
    return descriptor >= 0 &&
           (flock(descriptor, LOCK_EX) == 0 ||
            error_set(err, SQLSTATE_IO, "cannot lock " RUN "/turn.lock: %s", strerror(errno)));
}
