/* For LD_PRELOAD. While the FIFO that $HELD_SYNC names exists, each fdatasync() waits to read a
 * byte from it, and fails if that is 'x'. Opening the FIFO to write returns once a sync is held. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fdatasync(int descriptor)
{
    const char *path = getenv("HELD_SYNC");
    const int gate = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char verdict = 0;
    if (gate >= 0) {
        while (read(gate, &verdict, 1) < 0 && errno == EINTR)
            continue;
        close(gate);
    }
    if (verdict != 'x')
        return (int)syscall(SYS_fdatasync, descriptor);
    errno = EIO;
    return -1;
}
