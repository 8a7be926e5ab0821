#include "base/inproc.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <zmq.h>

#include "base/memory.h"
#include "base/net_address.h"

typedef struct {
    char *endpoint;
    void *socket;
    uint64_t number;
} binding;

/* The lock covers both lists and every change of the count. Connecting happens under it, so that
 * nobody connects to a binding that has gone. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VECTOR(binding) bindings;
static VECTOR(int) watchers;
static _Atomic uint64_t changes;

bool inproc_is_endpoint(const char *endpoint)
{
    return strncmp(endpoint, "inproc://", strlen("inproc://")) == 0 &&
           endpoint[strlen("inproc://")];
}

static uint64_t find_binding(const char *endpoint)
{
    VECTOR_EACH (each, bindings)
        if (strcmp(each->endpoint, endpoint) == 0)
            return each->number;
    return 0;
}

static uint64_t count_change(void)
{
    const uint64_t count = ++changes;
    VECTOR_EACH (descriptor, watchers)
        eventfd_write(*descriptor, 1);
    return count;
}

/* Calls one of ZeroMQ's functions with the name that it knows a binding by. */
static bool apply(int (*function)(void *, const char *), void *zmq_socket, const char *endpoint,
                  uint64_t number)
{
    char *name = memory_printf("%s@%" PRIu64, endpoint, number);
    int result;
    while ((result = function(zmq_socket, name)) != 0 && errno == EINTR)
        continue;
    free(name);
    return result == 0;
}

bool inproc_is_bound(const char *endpoint)
{
    pthread_mutex_lock(&lock);
    const bool is_bound = find_binding(endpoint) != 0;
    pthread_mutex_unlock(&lock);
    return is_bound;
}

bool inproc_bind(void *zmq_socket, const char *endpoint, error *err)
{
    pthread_mutex_lock(&lock);
    const bool ok = !find_binding(endpoint) && apply(zmq_bind, zmq_socket, endpoint, changes + 1);
    if (ok)
        VECTOR_PUSH(bindings, (binding){memory_strdup(endpoint), zmq_socket, count_change()});
    pthread_mutex_unlock(&lock);
    return ok || error_set(err, SQLSTATE_CONNECTION, "cannot listen on %s: %s", endpoint,
                           net_address_explain(EADDRINUSE));
}

void inproc_release(void *zmq_socket)
{
    pthread_mutex_lock(&lock);
    for (size_t at = bindings.count; at-- > 0;) {
        if (bindings.items[at].socket == zmq_socket) {
            free(bindings.items[at].endpoint);
            VECTOR_REMOVE(bindings, at);
            count_change();
        }
    }
    pthread_mutex_unlock(&lock);
}

/* A connection that has ended is kept until the next, so that its last messages can be read. */
void inproc_redial(void *zmq_socket, inproc_dial *dial)
{
    pthread_mutex_lock(&lock);
    dial->binding = find_binding(dial->endpoint);
    if (dial->binding && dial->binding != dial->last_binding) {
        if (dial->last_binding)
            apply(zmq_disconnect, zmq_socket, dial->endpoint, dial->last_binding);
        if (apply(zmq_connect, zmq_socket, dial->endpoint, dial->binding))
            dial->last_binding = dial->binding;
        else
            dial->binding = 0;
    }
    pthread_mutex_unlock(&lock);
}

bool inproc_watch_start(inproc_watch *self, error *err)
{
    if (self->descriptor >= 0)
        return true;
    self->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (self->descriptor < 0)
        return error_set(err, SQLSTATE_LIMIT,
                         "cannot open a socket: too many open files; raise ulimit -n");
    pthread_mutex_lock(&lock);
    VECTOR_PUSH(watchers, self->descriptor);
    self->seen = changes;
    pthread_mutex_unlock(&lock);
    return true;
}

void inproc_watch_stop(inproc_watch *self)
{
    if (self->descriptor < 0)
        return;
    pthread_mutex_lock(&lock);
    for (size_t at = watchers.count; at-- > 0;)
        if (watchers.items[at] == self->descriptor)
            VECTOR_REMOVE(watchers, at);
    pthread_mutex_unlock(&lock);
    close(self->descriptor);
    self->descriptor = -1;
}

bool inproc_watch_has_news(inproc_watch *self)
{
    if (self->descriptor < 0 || self->seen == changes)
        return false;
    pthread_mutex_lock(&lock);
    eventfd_read(self->descriptor, &(eventfd_t){0});
    self->seen = changes;
    pthread_mutex_unlock(&lock);
    return true;
}
