#include "base/net_curve.h"

#include <czmq.h>

#define ZAP_ENDPOINT "inproc://zeromq.zap.01"

/* The frames of a ZAP request for CURVE (ZeroMQ RFC 27). */
enum { ZAP_VERSION, ZAP_ID, ZAP_DOMAIN, ZAP_ADDRESS, ZAP_NAME, ZAP_MECHANISM, ZAP_KEY, ZAP_FRAMES };

/* A socket's ZAP domain is one of these, and then the cluster's public key. */
enum { DOMAIN_CLUSTER = 'c', DOMAIN_USERS = 'u' };

/* Written by whichever thread learns of a catalog, and read by the ZAP thread. */
static struct {
    pthread_mutex_t lock;
    uint64_t catalog_version;
    VECTOR(curve_key) keys;
} admitted = {.lock = PTHREAD_MUTEX_INITIALIZER};

void net_curve_admit(uint64_t catalog_version, const curve_key *keys, size_t count)
{
    pthread_mutex_lock(&admitted.lock);
    if (catalog_version > admitted.catalog_version) {
        admitted.catalog_version = catalog_version;
        admitted.keys.count = 0;
        for (size_t at = 0; at < count; at++)
            VECTOR_PUSH(admitted.keys, keys[at]);
    }
    pthread_mutex_unlock(&admitted.lock);
}

static bool is_admitted(const curve_key *key)
{
    pthread_mutex_lock(&admitted.lock);
    bool is_found = admitted.catalog_version == 0;
    VECTOR_EACH (each, admitted.keys)
        is_found |= strcmp(each->text, key->text) == 0;
    pthread_mutex_unlock(&admitted.lock);
    return is_found;
}

/* Gives the client's User-Id, or NULL to turn it away. */
static const char *judge(zmq_msg_t request[ZAP_FRAMES], curve_key *key)
{
    const char *domain = zmq_msg_data(&request[ZAP_DOMAIN]);
    if (zmq_msg_size(&request[ZAP_KEY]) != CURVE_KEY_BYTES ||
        zmq_msg_size(&request[ZAP_DOMAIN]) != 1 + CURVE_KEY_CHARS)
        return NULL;
    zmq_z85_encode(key->text, zmq_msg_data(&request[ZAP_KEY]), CURVE_KEY_BYTES);
    if (memcmp(domain + 1, key->text, CURVE_KEY_CHARS) == 0)
        return "";
    return domain[0] == DOMAIN_USERS && is_admitted(key) ? key->text : NULL;
}

static void answer(void *socket, zmq_msg_t request[ZAP_FRAMES])
{
    curve_key key;
    const char *user = judge(request, &key);
    const slice frames[] = {slice_of("1.0"),
                            {zmq_msg_data(&request[ZAP_ID]), zmq_msg_size(&request[ZAP_ID])},
                            slice_of(user ? "200" : "400"),
                            slice_of(user ? "OK" : "unknown key"),
                            slice_of(user ? user : ""),
                            slice_of("")};
    for (size_t at = 0; at < COUNT_OF(frames); at++)
        zmq_send(socket, frames[at].data, frames[at].size,
                 at + 1 < COUNT_OF(frames) ? ZMQ_SNDMORE : 0);
}

/* Until ZeroMQ's context ends, which waits for this socket to close. */
static void *answer_all(void *socket)
{
    for (bool is_open = true; is_open;) {
        zmq_msg_t request[ZAP_FRAMES + 1]; /* the last takes any further frames */
        for (size_t at = 0; at < COUNT_OF(request); at++)
            zmq_msg_init(&request[at]);
        bool has_more = true;
        for (size_t at = 0; is_open && has_more;) {
            if (zmq_msg_recv(&request[at], socket, 0) < 0) {
                is_open = errno == EINTR;
                continue;
            }
            has_more = zmq_msg_more(&request[at]);
            at = MIN(at + 1, ZAP_FRAMES);
        }
        if (is_open)
            answer(socket, request);
        for (size_t at = 0; at < COUNT_OF(request); at++)
            zmq_msg_close(&request[at]);
    }
    zmq_close(socket);
    return NULL;
}

static void start_answering(void)
{
    void *socket = zmq_socket(zsys_init(), ZMQ_REP);
    ASSERT(socket && zmq_setsockopt(socket, ZMQ_LINGER, &(int){0}, sizeof(int)) == 0 &&
           zmq_bind(socket, ZAP_ENDPOINT) == 0);
    /* Signals are for the threads that wait for them. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    ASSERT(pthread_create(&thread, NULL, answer_all, socket) == 0);
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void set_key(void *socket, int option, const curve_key *key)
{
    ASSERT(zmq_setsockopt(socket, option, key->text, sizeof key->text) == 0);
}

void net_curve_serve(void *zmq_socket, const keyring *keys, bool for_users)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!keyring_is_set(keys))
        return;
    pthread_once(&once, start_answering);
    char domain[1 + CURVE_KEY_CHARS] = {for_users ? DOMAIN_USERS : DOMAIN_CLUSTER};
    memcpy(domain + 1, keys->cluster.text, CURVE_KEY_CHARS);
    ASSERT(zmq_setsockopt(zmq_socket, ZMQ_ZAP_DOMAIN, domain, sizeof domain) == 0 &&
           zmq_setsockopt(zmq_socket, ZMQ_CURVE_SERVER, &(int){1}, sizeof(int)) == 0);
    set_key(zmq_socket, ZMQ_CURVE_SECRETKEY, &keys->own.secret_key);
}

void net_curve_dial(void *zmq_socket, const keyring *keys)
{
    if (!keyring_is_set(keys))
        return;
    set_key(zmq_socket, ZMQ_CURVE_SERVERKEY, &keys->cluster);
    set_key(zmq_socket, ZMQ_CURVE_PUBLICKEY, &keys->own.public_key);
    set_key(zmq_socket, ZMQ_CURVE_SECRETKEY, &keys->own.secret_key);
}

/* ZeroMQ lets ZAP's properties win over any of the same name that a client sends. */
slice net_curve_sender(const zmq_msg_t *frame)
{
    const char *user = zmq_msg_gets(frame, "User-Id");
    return slice_of(user ? user : "");
}
