#include "cli/roles/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/actor.h"

/* A child that dies is started again at once. If it keeps dying before it has been ready for
 * STEADY_US, the waits double between these bounds. */
#define STEADY_US SECOND_US
#define FIRST_BACKOFF_US (50 * MILLISECOND_US)
#define MAX_BACKOFF_US (5 * SECOND_US)

enum { EXIT_CANNOT_RUN = 127 };

typedef struct {
    const role *kind;
    role_settings settings;
    const char *config_path; /* in the place of the settings; or NULL */
    const char *title;
    int64_t ready_us; /* 0 while it is not ready */
    bool has_served;
    bool is_damaged, is_dropped; /* it stays down, since another start would find the same */

    zactor_t *actor;

    pid_t pid;  /* 0 if there is no process */
    int output; /* the process's; a line says how it is, and the end that it has died */
    int64_t restart_us, backoff_us;
} worker;

struct supervisor {
    bool uses_processes;
    bool is_stopping, has_failed;
    VECTOR(worker *) workers;
    char program[PATH_MAX];
    supervisor_observer *observer;
    void *observer_context;
    arena *memory;
};

supervisor *supervisor_new(bool uses_processes)
{
    supervisor *self = NEW(supervisor);
    self->uses_processes = uses_processes;
    self->memory = arena_new();
    /* By its real name, which is then what `ps` shows for the children. */
    if (!realpath("/proc/self/exe", self->program))
        snprintf(self->program, sizeof self->program, "%s", program_invocation_name);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, there would be no exit status to wait for */
    return self;
}

void supervisor_observe(supervisor *self, supervisor_observer *observer, void *context)
{
    self->observer = observer;
    self->observer_context = context;
}

static void tell_observer(const supervisor *self, pid_t pid, bool is_ready)
{
    if (self->observer)
        self->observer(self->observer_context, pid, is_ready);
}

static void act(zsock_t *pipe, void *context)
{
    const worker *self = context;
    zsock_signal(pipe, 0);
    error err;
    bool is_well = role_serve(self->kind, &self->settings, pipe, &err);
    zstr_sendx(pipe, ROLE_ENDED, is_well ? "" : err.message, NULL);
}

static bool start_actor(worker *member)
{
    net_zmq_start();
    member->actor = actor_start(act, member);
    return member->actor != NULL;
}

/* Between fork and exec, where only system calls are safe. */
static _Noreturn void become_child(const char *program, char **arguments, int output, pid_t parent)
{
    /* SIGKILL loses nothing that was acknowledged, and frees the ports and directories at once for
     * the next `weir up`. The parent may have died before the request was made. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent && dup2(output, STDOUT_FILENO) >= 0)
        execvp(program, arguments);
    _exit(EXIT_CANNOT_RUN);
}

static bool start_process(const supervisor *self, worker *member)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    arena *memory = arena_new();
    char *from_file[] = {"weir", (char *)member->kind->command->name, "--config",
                         (char *)member->config_path, NULL};
    char **arguments = member->config_path
                           ? from_file
                           : role_arguments(&member->settings, member->kind->command, memory);
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        become_child(self->program, arguments, ends[1], parent);
    int cause = errno;
    arena_destroy(&memory);
    close(ends[1]);
    if (child < 0) {
        close(ends[0]);
        errno = cause;
        return false;
    }
    member->pid = child;
    member->output = ends[0];
    member->restart_us = DEADLINE_NEVER;
    tell_observer(self, child, false);
    return true;
}

static bool add_worker(supervisor *self, const role *kind, const role_settings *settings,
                       const char *config_path)
{
    worker *member = ARENA_NEW(self->memory, worker);
    *member = (worker){.kind = kind,
                       .settings = *settings,
                       .config_path = config_path,
                       .restart_us = DEADLINE_NEVER};
    member->title = settings->name
                        ? arena_printf(self->memory, "%s %s", kind->title, settings->name)
                        : kind->title;
    VECTOR_PUSH(self->workers, member);
    if (self->uses_processes ? start_process(self, member) : start_actor(member))
        return true;
    command_note("cannot start %s: %s", member->title, strerror(errno));
    self->has_failed = true;
    return false;
}

bool supervisor_start(supervisor *self, const role *kind, const role_settings *settings)
{
    return add_worker(self, kind, settings, NULL);
}

bool supervisor_start_from(supervisor *self, const role *kind, const char *config_path)
{
    ASSERT(self->uses_processes);
    return add_worker(self, kind, &(role_settings){0}, config_path);
}

static void note_ready(const supervisor *self, worker *member)
{
    tell_observer(self, member->pid, true);
    member->ready_us = clock_steady_us(clock_system());
    member->has_served = true;
}

static void hear_actor(supervisor *self, worker *member)
{
    char *word = NULL, *cause = NULL;
    if (zstr_recvx(member->actor, &word, &cause, NULL) < 0)
        return;
    if (streq(word, ROLE_READY)) {
        note_ready(self, member);
    } else {
        if (*cause)
            command_note("%s: %s", member->title, cause);
        self->has_failed |= *cause != 0;
        actor_end(&member->actor);
    }
    zstr_free(&word);
    zstr_free(&cause);
}

static void plan_restart(worker *member)
{
    int64_t now_us = clock_steady_us(clock_system());
    if (member->ready_us != 0 && now_us - member->ready_us >= STEADY_US)
        member->backoff_us = 0;
    member->restart_us = now_us + member->backoff_us;
    member->backoff_us = MIN(MAX(2 * member->backoff_us, FIRST_BACKOFF_US), MAX_BACKOFF_US);
    member->ready_us = 0;
}

static bool stays_down(const worker *member)
{
    return member->is_damaged || member->is_dropped;
}

static bool has_line(const char *lines, const char *start)
{
    for (const char *found = lines; (found = strstr(found, start)); found++)
        if (found == lines || found[-1] == '\n')
            return true;
    return false;
}

static void hear_process(supervisor *self, worker *member)
{
    char line[1024] = "";
    ssize_t size = read(member->output, line, sizeof line - 1);
    member->is_damaged |= has_line(line, ROLE_DAMAGED);
    member->is_dropped |= has_line(line, ROLE_DROPPED);
    if (size > 0 && !stays_down(member))
        note_ready(self, member);
    if (size != 0)
        return;

    int status = 0;
    while (waitpid(member->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    close(member->output);
    member->pid = 0;
    tell_observer(self, 0, false);
    if (WIFSIGNALED(status))
        snprintf(line, sizeof line, "was ended by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else
        snprintf(line, sizeof line, "exited with status %d", WEXITSTATUS(status));

    bool is_expected = self->is_stopping || stop_requested();
    if (member->is_damaged) {
        command_note("%s stays down, because its data is damaged", member->title);
    } else if (member->is_dropped) {
        command_note("%s stays down, because it was dropped", member->title);
    } else if (member->has_served && !is_expected) {
        command_note("%s %s; starting it again", member->title, line);
        plan_restart(member);
    } else if (!is_expected || (member->has_served && status != 0)) {
        command_note("%s %s%s", member->title, line, is_expected ? "" : " before it was ready");
        self->has_failed = true;
    }
}

/* Starts the processes whose time has come, and returns the milliseconds to the next, or -1. */
static long restart_due(supervisor *self)
{
    int64_t now_us = clock_steady_us(clock_system()), next_us = DEADLINE_NEVER;
    VECTOR_EACH (each, self->workers) {
        worker *member = *each;
        if (member->restart_us <= now_us && !start_process(self, member)) {
            command_note("cannot start %s: %s", member->title, strerror(errno));
            plan_restart(member);
        }
        next_us = MIN(next_us, member->restart_us);
    }
    return next_us == DEADLINE_NEVER ? -1 : MAX(next_us - now_us, 0) / MILLISECOND_US + 1;
}

/* Waits for one round of news from the workers, or for a stop to be requested. */
static void attend(supervisor *self)
{
    long timeout_ms = self->is_stopping ? -1 : restart_due(self);
    size_t count = self->workers.count;
    zmq_pollitem_t *items = memory_zeroed((count + 1) * sizeof *items);
    for (size_t i = 0; i < count; i++) {
        const worker *member = self->workers.items[i];
        items[i] = (zmq_pollitem_t){.socket = member->actor ? zsock_resolve(member->actor) : NULL,
                                    .fd = member->pid ? member->output : -1,
                                    .events = ZMQ_POLLIN};
    }
    items[count] = (zmq_pollitem_t){.fd = stop_descriptor(), .events = ZMQ_POLLIN};
    if (zmq_poll(items, (int)count + !self->is_stopping, timeout_ms) > 0)
        for (size_t i = 0; i < count; i++)
            if (items[i].revents)
                (self->uses_processes ? hear_process : hear_actor)(self, self->workers.items[i]);
    free(items);
}

static bool is_starting(const worker *member)
{
    return stays_down(member) ? member->pid != 0 : member->ready_us == 0;
}

bool supervisor_await_ready(supervisor *self)
{
    VECTOR_EACH (member, self->workers)
        while (is_starting(*member) && !self->has_failed && !stop_requested())
            attend(self);
    return !self->has_failed && !stop_requested();
}

const role_settings *supervisor_sound_agent(const supervisor *self)
{
    VECTOR_EACH (member, self->workers)
        if ((*member)->kind == &role_agent && !stays_down(*member))
            return &(*member)->settings;
    return NULL;
}

static bool has_lost_all_agents(const supervisor *self)
{
    VECTOR_EACH (member, self->workers)
        if (stays_down(*member))
            return !supervisor_sound_agent(self);
    return false;
}

void supervisor_watch(supervisor *self)
{
    while (!self->has_failed && !stop_requested() && !has_lost_all_agents(self))
        attend(self);
}

bool supervisor_destroy(supervisor **handle)
{
    supervisor *self = *handle;
    self->is_stopping = true;
    for (size_t i = self->workers.count; i-- > 0;) {
        worker *member = self->workers.items[i];
        if (member->actor) {
            zsock_set_sndtimeo(member->actor, 0); /* it may have ended by itself just now */
            zstr_send(member->actor, "$TERM");
        } else if (member->pid) {
            /* In this order, or SIGCONT can cancel the stop that a leak checker needs at exit. */
            kill(member->pid, SIGCONT);
            kill(member->pid, SIGTERM);
        }
        while (member->actor || member->pid)
            attend(self);
    }
    bool is_clean = !self->has_failed && !has_lost_all_agents(self);
    VECTOR_EACH (member, self->workers)
        is_clean &= !(*member)->is_damaged;
    VECTOR_FREE(self->workers);
    arena_destroy(&self->memory);
    free(self);
    *handle = NULL;
    return is_clean;
}
