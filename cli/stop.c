/* Turns SIGINT and SIGTERM into a flag and a readable descriptor. */
#include "cli/command.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Atomic because any thread may read it. */
static atomic_int received;
static int descriptor = -1;

static void note_signal(int number)
{
    /* Only a repeat of the same signal is impatience: Ctrl-C reaches a whole process group, and
     * `weir up` then sends its children SIGTERM as well. */
    if (atomic_exchange(&received, number) == number) {
        signal(number, SIG_DFL);
        raise(number);
    }
    int saved = errno;
    eventfd_write(descriptor, 1);
    errno = saved;
}

void stop_signals_catch(void)
{
    if (descriptor < 0)
        descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct sigaction action = {.sa_handler = note_signal};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool stop_requested(void)
{
    return atomic_load(&received) != 0;
}

int stop_descriptor(void)
{
    return descriptor;
}

void stop_clear(void)
{
    eventfd_t count;
    eventfd_read(descriptor, &count);
    atomic_store(&received, 0);
}
