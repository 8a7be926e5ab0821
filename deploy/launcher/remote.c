#include "deploy/launcher/remote.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/type.h"

#define LOOK_AGAIN_US (5 * MILLISECOND_US)

enum { STREAMS = 3, EXIT_CANNOT_RUN = 127, EXIT_SIGNALLED = 128, MAX_KEPT_BYTES = 1 << 20 };

/* Its standard streams are files in memory. Unlike pipes they need no tending, and a connection
 * that ssh keeps in the background cannot hold them open. */
typedef struct {
    pid_t pid; /* 0 once it has ended */
    int streams[STREAMS];
    off_t taken_bytes;
    int64_t deadline_us;
} process;

/* A backslash goes outside the quotes too, since fish would read it inside them. */
static void append_quoted(buffer *out, const char *word)
{
    buffer_append_string(out, " '");
    for (; *word; word++)
        if (*word == '\'' || *word == '\\' || *word == '!')
            buffer_printf(out, "'\\%c'", *word);
        else
            buffer_append_char(out, *word);
    buffer_append_char(out, '\'');
}

const char *remote_command(const char *script, const char *const *words, arena *memory)
{
    buffer line = {0};
    buffer_append_string(&line, "sh -c");
    append_quoted(&line, script);
    buffer_append_string(&line, " sh");
    for (; *words; words++)
        append_quoted(&line, *words);
    const char *result = arena_strdup(memory, buffer_string(&line));
    buffer_free(&line);
    return result;
}

static _Noreturn void become_remote_command(const process *self, const remote_call *call,
                                            const char *script)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    signal(SIGPIPE, SIG_DFL);
    for (int i = 0; i < STREAMS; i++)
        dup2(self->streams[i], i);
    execl("/bin/sh", "sh", "-c", script, "sh", call->host->destination, call->command, NULL);
    _exit(EXIT_CANNOT_RUN);
}

/* False with errno set. */
static bool start(process *self, const remote_call *call, arena *memory)
{
    *self = (process){.streams = {-1, -1, -1}, .taken_bytes = -1};
    for (int i = 0; i < STREAMS; i++)
        if ((self->streams[i] = memfd_create("weir", MFD_CLOEXEC)) < 0)
            return false;
    for (size_t done = 0; done < call->input.size;) {
        const ssize_t size = pwrite(self->streams[STDIN_FILENO], call->input.data + done,
                                    call->input.size - done, (off_t)done);
        if (size < 0)
            return false;
        done += (size_t)size;
    }
    const char *script = arena_printf(memory, "exec %s \"$@\"", call->host->ssh);
    const pid_t child = fork();
    if (child == 0)
        become_remote_command(self, call, script);
    self->pid = MAX(child, 0);
    return child > 0;
}

static slice end_of(int stream, arena *memory)
{
    struct stat status;
    const off_t size = fstat(stream, &status) == 0 ? status.st_size : 0;
    const size_t kept = (size_t)MIN(size, MAX_KEPT_BYTES);
    char *text = arena_zeroed(memory, kept + 1);
    const ssize_t count = pread(stream, text, kept, size - (off_t)kept);
    return (slice){text, (size_t)MAX(count, 0)};
}

/* Whether it still runs. */
static bool attend(process *self, remote_call *call, arena *memory)
{
    int status = 0;
    if (waitpid(self->pid, &status, WNOHANG) != 0) {
        call->status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
        call->output = end_of(self->streams[STDOUT_FILENO], memory);
        call->errors = end_of(self->streams[STDERR_FILENO], memory);
        self->pid = 0;
        return false;
    }
    const int64_t now_us = clock_steady_us(clock_system());
    const off_t taken_bytes = lseek(self->streams[STDIN_FILENO], 0, SEEK_CUR);
    if (taken_bytes != self->taken_bytes) {
        self->taken_bytes = taken_bytes;
        self->deadline_us = call->patience_us ? now_us + call->patience_us : DEADLINE_NEVER;
    } else if (now_us >= self->deadline_us) {
        call->has_timed_out = true;
        kill(self->pid, SIGKILL);
    }
    return true;
}

void remote_run(remote_call *calls, size_t count, arena *memory)
{
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, there would be no exit status to wait for */
    process *processes = ARENA_ARRAY(memory, process, count);
    for (size_t i = 0; i < count; i++)
        if (!start(&processes[i], &calls[i], memory)) {
            calls[i].status = EXIT_CANNOT_RUN;
            calls[i].output = slice_of("");
            calls[i].errors = slice_of(arena_strdup(memory, strerror(errno)));
        }
    for (bool is_any_running = count > 0; is_any_running;) {
        usleep(LOOK_AGAIN_US);
        is_any_running = false;
        for (size_t i = 0; i < count; i++)
            is_any_running |= processes[i].pid && attend(&processes[i], &calls[i], memory);
    }
    for (size_t i = 0; i < count; i++)
        for (int stream = 0; stream < STREAMS; stream++)
            if (processes[i].streams[stream] >= 0)
                close(processes[i].streams[stream]);
}
