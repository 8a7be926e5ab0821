/* Turns SIGINT and SIGTERM into a flag and a readable descriptor. */
#include "cli/command.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/type.h"

/* Signals that come closer together than this are one request: a terminal, systemd and timeout(1)
 * signal a whole process group, and `weir up` passes the request on to its children as well. */
#define REPEAT_US (500 * MILLISECOND_US)

static _Atomic int64_t requested_us; /* 0 if there is no request */
static void (*_Atomic forward)(void);
static int descriptor = -1;

/* NOLINTBEGIN(bugprone-signal-handler): these calls only read a clock or write to a descriptor */
static void note_signal(int number)
{
    int saved = errno;
    int64_t now_us = clock_steady_us(clock_system()), first_us = 0;
    if (!atomic_compare_exchange_strong(&requested_us, &first_us, now_us) &&
        now_us - first_us > REPEAT_US) {
        signal(number, SIG_DFL);
        raise(number);
    }
    eventfd_write(descriptor, 1);
    void (*wake)(void) = forward;
    if (wake)
        wake();
    errno = saved;
}
/* NOLINTEND(bugprone-signal-handler) */

void stop_signals_forward(void (*wake)(void))
{
    forward = wake;
}

void stop_signals_catch(void)
{
    stop_descriptor(); /* made before the handler can need it */
    struct sigaction action = {.sa_handler = note_signal};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool stop_requested(void)
{
    return requested_us != 0;
}

int stop_descriptor(void)
{
    if (descriptor < 0)
        descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return descriptor;
}

void stop_clear(void)
{
    eventfd_t count;
    eventfd_read(descriptor, &count);
    requested_us = 0;
}
