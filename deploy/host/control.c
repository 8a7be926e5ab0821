#include "deploy/host/control.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/type.h"

#define LOOK_AGAIN_US (10 * MILLISECOND_US)
#define KILL_PATIENCE_US (5 * SECOND_US)

enum { LOG_END_LINES = 10, LOG_END_BYTES = 8192, MAX_LOG_BYTES = 16 << 20, EXIT_CANNOT_RUN = 127 };

static off_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

bool host_write_to_log(host_role role, error *err)
{
    arena *memory = arena_new();
    const char *path = host_log_path(role, memory);
    if (size_of(path) > MAX_LOG_BYTES)
        rename(path, arena_printf(memory, "%s.old", path));
    const int log = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    const bool is_open =
        (log >= 0 && dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0) ||
        error_set(err, SQLSTATE_IO, "cannot write to %s: %s", path, strerror(errno));
    if (log >= 0)
        close(log);
    arena_destroy(&memory);
    return is_open;
}

/* Nothing from before `from`, unless the log has been set aside since. */
static void read_log_end(const char *path, off_t from, buffer *out)
{
    const int log = open(path, O_RDONLY | O_CLOEXEC);
    if (log < 0)
        return;
    char text[LOG_END_BYTES];
    const off_t size = size_of(path);
    const ssize_t count =
        pread(log, text, sizeof text, MAX(from <= size ? from : 0, size - LOG_END_BYTES));
    close(log);
    ssize_t start = count;
    for (int lines = 0; start > 0; start--)
        if (text[start - 1] == '\n' && lines++ == LOG_END_LINES)
            break;
    if (count > 0)
        buffer_append(out, text + start, (size_t)(count - start));
}

/* In a session of its own and with none of our descriptors, so that ssh neither waits for it nor
 * takes it along. */
static _Noreturn void become_keeper(host_role role)
{
    error err;
    const int nothing = open("/dev/null", O_RDONLY);
    if (!host_write_to_log(role, &err)) {
        fprintf(stderr, "%s\n", err.message);
        _exit(EXIT_CANNOT_RUN);
    }
    if (setsid() >= 0 && nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0) {
        closefrom(STDERR_FILENO + 1);
        execl(HOST_BINARY, "weir", "host", "keep", host_role_word(role), NULL);
    }
    perror("cannot run " HOST_BINARY);
    _exit(EXIT_CANNOT_RUN);
}

static bool await_ready(host_role role, int64_t timeout_us, error *err)
{
    const int64_t deadline_us = clock_steady_us(clock_system()) + timeout_us;
    pid_t child = 0;
    for (;; usleep(LOOK_AGAIN_US)) {
        const bool has_ended = child && waitpid(child, NULL, WNOHANG) != 0;
        const role_state state = host_role_state(role);
        if (state.phase == ROLE_SERVING)
            return true;
        if (!state.keeper && has_ended)
            return error_set(err, SQLSTATE_WRONG_STATE, "it ended before it was ready");
        if (!state.keeper && !child && (child = fork()) == 0)
            become_keeper(role);
        if (child < 0)
            return error_set(err, SQLSTATE_IO, "cannot start a process: %s", strerror(errno));
        if (clock_steady_us(clock_system()) >= deadline_us)
            return error_set(err, SQLSTATE_UNAVAILABLE,
                             "it is not ready after %" PRId64 " s (--timeout), and goes on trying",
                             timeout_us / SECOND_US);
    }
}

bool host_start_role(host_role role, int64_t timeout_us, buffer *log_end, error *err)
{
    arena *memory = arena_new();
    const char *log_path = host_log_path(role, memory);
    const off_t log_start = host_role_state(role).keeper ? 0 : size_of(log_path);
    const bool is_ready = await_ready(role, timeout_us, err);
    if (!is_ready)
        read_log_end(log_path, log_start, log_end);
    arena_destroy(&memory);
    return is_ready;
}

static bool await_end(host_role role, pid_t keeper, int64_t timeout_us)
{
    const int64_t deadline_us = clock_steady_us(clock_system()) + timeout_us;
    for (; host_role_state(role).keeper == keeper; usleep(LOOK_AGAIN_US))
        if (clock_steady_us(clock_system()) >= deadline_us)
            return false;
    return true;
}

bool host_stop_role(host_role role, int64_t timeout_us, bool *was_killed, error *err)
{
    *was_killed = false;
    const pid_t keeper = host_role_state(role).keeper;
    if (!keeper)
        return true;
    kill(keeper, SIGCONT);
    if (kill(keeper, SIGTERM) != 0 && errno != ESRCH)
        return error_set(err, SQLSTATE_IO, "cannot signal process %d: %s", keeper, strerror(errno));
    if (await_end(role, keeper, timeout_us))
        return true;

    /* The keeper outlives the role, so its end says that the ports and the data are free. */
    const role_state state = host_role_state(role);
    *was_killed = state.keeper == keeper && kill(state.pid ? state.pid : keeper, SIGKILL) == 0;
    return await_end(role, keeper, KILL_PATIENCE_US) ||
           error_set(err, SQLSTATE_UNAVAILABLE, "process %d does not end, even after SIGKILL",
                     state.pid ? state.pid : keeper);
}
