#include "base/net_group.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <zmq.h>

#include "base/buffer.h"

#define MAX_WINDOW_BYTES (INT64_C(1) << 30)
#define MIN_PACKET_BYTES 576
#define MAX_PACKET_BYTES 1500
#define KERNEL_BUFFER_BYTES (8 << 20) /* the kernel may allow less */
#define QUEUED_AT_SENDER 256
/* ZeroMQ's thread spins while its own limit holds it back, so that only smooths the bursts of a
 * sender that keeps to the rate. It counts bits in an int. */
#define RATE_HEADROOM 4
#define MAX_ZMQ_RATE_KBITS 2000000
/* OpenPGM takes three sockets and two events, and opens others for a moment. */
#define SPARE_DESCRIPTORS 12

address_text net_group_format(uint32_t address)
{
    address_text result;
    inet_ntop(AF_INET, &(struct in_addr){htonl(address)}, result.text, sizeof result.text);
    return result;
}

bool net_group_parse(const char *text, uint32_t *address)
{
    struct in_addr parsed;
    if (inet_pton(AF_INET, text, &parsed) != 1)
        return false;
    *address = ntohl(parsed.s_addr);
    return true;
}

static bool check_range(const char *what, int64_t given, int64_t least, int64_t most, error *err)
{
    return (given >= least && given <= most) ||
           error_set(err, SQLSTATE_BAD_PARAMETER,
                     "the multicast %s must be from %" PRId64 " to %" PRId64 ", not %" PRId64, what,
                     least, most, given);
}

bool net_group_check(const net_group *self, error *err)
{
    if (!IN_MULTICAST(self->address) || self->address <= INADDR_MAX_LOCAL_GROUP)
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "%s is not a multicast group that programs may use; take one such as "
                         "239.192.0.1",
                         net_group_format(self->address).text);
    if (!check_range("port", self->port, GROUP_MIN_PORT, UINT16_MAX, err) ||
        !check_range("rate", self->rate_bytes, GROUP_MIN_RATE_BYTES, GROUP_MAX_RATE_BYTES, err) ||
        !check_range("window", self->window_ms, GROUP_MIN_WINDOW_MS, GROUP_MAX_WINDOW_MS, err) ||
        !check_range("hops", self->hops, 1, GROUP_MAX_HOPS, err))
        return false;
    if (self->rate_bytes * self->window_ms / 1000 > MAX_WINDOW_BYTES)
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "the multicast rate times its window is over 1 GiB, which each topic "
                         "would keep in memory; lower one of them");
    return true;
}

/* Interfaces by name, or else by their addresses. */
typedef struct {
    const char *name;
    uint32_t network, mask;
} interface_pattern;

typedef struct {
    char name[IFNAMSIZ];
    uint32_t address;
    unsigned flags;
} interface;

/* Counts the interfaces that match, and gives the first. */
static size_t match_interfaces(interface_pattern wanted, interface *first)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return 0;
    size_t count = 0;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (!each->ifa_addr || each->ifa_addr->sa_family != AF_INET)
            continue;
        const uint32_t address = ntohl(((struct sockaddr_in *)each->ifa_addr)->sin_addr.s_addr);
        if (wanted.name ? strcmp(wanted.name, each->ifa_name) != 0
                        : ((address ^ wanted.network) & wanted.mask) != 0)
            continue;
        if (count == 0) {
            *first = (interface){.address = address, .flags = each->ifa_flags};
            snprintf(first->name, sizeof first->name, "%s", each->ifa_name);
        }
        count += count == 0 || strcmp(first->name, each->ifa_name) != 0;
    }
    freeifaddrs(all);
    return count;
}

static bool find_by_address(uint32_t address, interface *found)
{
    return match_interfaces((interface_pattern){.network = address, .mask = UINT32_MAX}, found) > 0;
}

static bool check_carries_multicast(const interface *self, error *err)
{
    if (self->flags & IFF_LOOPBACK || !(self->flags & IFF_MULTICAST))
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "the interface %s does not carry multicast to other hosts", self->name);
    return self->flags & IFF_UP ||
           error_set(err, SQLSTATE_CONNECTION, "the interface %s is down", self->name);
}

static interface_pattern parse_pattern(const char *text)
{
    const char *slash = strchrnul(text, '/');
    char head[INET_ADDRSTRLEN + 1], *end = NULL;
    snprintf(head, sizeof head, "%.*s", (int)(slash - text), text);
    const long bits = *slash ? strtol(slash + 1, &end, 10) : 32;
    uint32_t network;
    if (!net_group_parse(head, &network) || (end && *end) || bits < 1 || bits > 32)
        return (interface_pattern){.name = text};
    return (interface_pattern){.network = network, .mask = UINT32_MAX << (32 - bits)};
}

bool net_group_find_interface(const char *wanted, uint32_t *address, error *err)
{
    interface found;
    const size_t count = match_interfaces(parse_pattern(wanted), &found);
    if (count != 1)
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "\"%s\" names %s of this host; give the name of one, its IPv4 address, or "
                         "its network, such as 10.1.0.0/24",
                         wanted, count == 0 ? "no interface" : "several interfaces");
    *address = found.address;
    return check_carries_multicast(&found, err);
}

static struct sockaddr_in socket_address(uint32_t address, int64_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(address)}};
}

static int open_datagrams(void)
{
    return socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

static bool has_spare_descriptors(void)
{
    int probes[SPARE_DESCRIPTORS];
    size_t opened = 0;
    while (opened < COUNT_OF(probes) && (probes[opened] = open_datagrams()) >= 0)
        opened++;
    for (size_t at = 0; at < opened; at++)
        close(probes[at]);
    return opened == COUNT_OF(probes);
}

/* A listener uses the interface by which it would reach the sender. No packet is sent to find it.
 */
static bool find_towards_sender(const net_group *self, interface *found, error *err)
{
    if (find_by_address(self->source, found))
        return error_set(err, SQLSTATE_UNSUPPORTED, "the sender is on this host");
    struct sockaddr_in place = socket_address(self->source, self->port);
    socklen_t size = sizeof place;
    const int probe = open_datagrams();
    const bool has_route = probe >= 0 && connect(probe, (struct sockaddr *)&place, size) == 0 &&
                           getsockname(probe, (struct sockaddr *)&place, &size) == 0;
    if (probe >= 0)
        close(probe);
    return (has_route && find_by_address(ntohl(place.sin_addr.s_addr), found)) ||
           error_set(err, SQLSTATE_CONNECTION, "this host has no route to the sender, %s",
                     net_group_format(self->source).text);
}

static bool find_own(const net_group *self, interface *found, error *err)
{
    return find_by_address(self->source, found) ||
           error_set(err, SQLSTATE_CONNECTION, "this host no longer has the address %s",
                     net_group_format(self->source).text);
}

/* As OpenPGM binds, which shares a port only among the processes of one user. -1 on failure. */
static int bind_shared(uint32_t address, int64_t port, error *err)
{
    const struct sockaddr_in place = socket_address(address, port);
    const int bound = open_datagrams(), yes = 1, no = 0;
    if (bound >= 0 && setsockopt(bound, SOL_SOCKET, SO_REUSEPORT, &yes, sizeof yes) == 0 &&
        setsockopt(bound, IPPROTO_IP, IP_MULTICAST_ALL, &no, sizeof no) == 0 &&
        bind(bound, (const struct sockaddr *)&place, sizeof place) == 0)
        return bound;
    error_fill(err, SQLSTATE_CONNECTION, "cannot use UDP port %" PRId64 ": %s", port,
               errno == EADDRINUSE ? "another program, or another user, has it" : strerror(errno));
    if (bound >= 0)
        close(bound);
    return -1;
}

/* Does what OpenPGM is about to do, and finds how large a packet may be. */
static bool rehearse(const net_group *self, const interface *by, int *packet_bytes, error *err)
{
    const int probe = bind_shared(INADDR_ANY, self->port, err);
    if (probe < 0)
        return false;
    const struct ip_mreq membership = {{htonl(self->address)}, {htonl(by->address)}};
    struct ifreq link = {0};
    memcpy(link.ifr_name, by->name, sizeof link.ifr_name);
    bool ok = true;
    if (setsockopt(probe, IPPROTO_IP, IP_ADD_MEMBERSHIP, &membership, sizeof membership) != 0 ||
        ioctl(probe, SIOCGIFMTU, &link) != 0)
        ok = error_set(err, SQLSTATE_CONNECTION, "cannot join %s on %s: %s",
                       net_group_format(self->address).text, by->name, strerror(errno));
    else if (link.ifr_mtu < MIN_PACKET_BYTES)
        ok = error_set(err, SQLSTATE_CONNECTION, "the MTU of %s is under %d bytes", by->name,
                       MIN_PACKET_BYTES);
    *packet_bytes = MIN(link.ifr_mtu, MAX_PACKET_BYTES);
    close(probe);
    return ok;
}

static void set_option(void *zmq_socket, int option, int64_t setting)
{
    ASSERT(zmq_setsockopt(zmq_socket, option, &(int){(int)setting}, sizeof(int)) == 0);
}

static void configure(const net_group *self, void *zmq_socket, bool sends, int packet_bytes)
{
    /* The window that ZeroMQ keeps is its rate times its interval. */
    const int64_t own_kbits = self->rate_bytes * 8 / 1000;
    const int64_t kbits = MIN(own_kbits * RATE_HEADROOM, MAX_ZMQ_RATE_KBITS);
    set_option(zmq_socket, ZMQ_RATE, kbits);
    set_option(zmq_socket, ZMQ_RECOVERY_IVL, self->window_ms * own_kbits / kbits);
    set_option(zmq_socket, ZMQ_MULTICAST_HOPS, self->hops);
    set_option(zmq_socket, ZMQ_MULTICAST_MAXTPDU, sends ? packet_bytes : MAX_PACKET_BYTES);
    set_option(zmq_socket, ZMQ_SNDBUF, KERNEL_BUFFER_BYTES);
    set_option(zmq_socket, ZMQ_RCVBUF, KERNEL_BUFFER_BYTES);
    if (sends) {
        set_option(zmq_socket, ZMQ_SNDHWM, QUEUED_AT_SENDER);
        set_option(zmq_socket, ZMQ_XPUB_NODROP, 1);
    } else {
        set_option(zmq_socket, ZMQ_RCVHWM, GROUP_QUEUED_MESSAGES);
        ASSERT(zmq_setsockopt(zmq_socket, ZMQ_SUBSCRIBE, "", 0) == 0);
    }
}

bool net_group_attach(const net_group *self, void *zmq_socket, bool sends, int *claim, error *err)
{
    interface by;
    int packet_bytes;
    if (!zmq_has("pgm"))
        return error_set(err, SQLSTATE_CONNECTION, "this host's ZeroMQ was built without OpenPGM");
    if (!has_spare_descriptors())
        return error_set(err, SQLSTATE_LIMIT, "too many open files; raise ulimit -n");
    if (!net_group_check(self, err) || !(sends ? find_own : find_towards_sender)(self, &by, err) ||
        !check_carries_multicast(&by, err))
        return false;
    /* This keeps others off the port until ZeroMQ has it. Being bound to the group's address, it
     * takes none of the requests for lost packets, which come to the host's. */
    *claim = bind_shared(self->address, self->port, err);
    if (*claim < 0 || !rehearse(self, &by, &packet_bytes, err))
        return false;

    configure(self, zmq_socket, sends, packet_bytes);
    char endpoint[64];
    snprintf(endpoint, sizeof endpoint, "epgm://%s;%s:%" PRId64, net_group_format(by.address).text,
             net_group_format(self->address).text, self->port);
    while (zmq_connect(zmq_socket, endpoint) != 0)
        if (errno != EINTR)
            return error_set(err, SQLSTATE_CONNECTION, "cannot join %s: %s", endpoint,
                             zmq_strerror(errno));
    return true;
}
