/* The same behaviour is asked of ZeroMQ over each transport, and of the virtual net. */
#include "base/net.h"

#include <czmq.h>

#include "tests/support/base/unit.h"
#include "tests/support/base/virtual_net.h"

#define PATIENCE_US 20000000

typedef enum { INPROC, IPC, TCP, VIRTUAL, TRANSPORTS } transport;

typedef struct {
    net *net;
    clock_source *clock;
    virtual_clock time;
    virtual_network *network;
    char endpoint[64];
    int64_t deadline_us;
    error err;
} fixture;

static int free_port(void)
{
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    assert_int_equal(bind(probe, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(probe, (struct sockaddr *)&address, &size), 0);
    close(probe);
    return ntohs(address.sin_port);
}

static void start(fixture *f, transport over)
{
    static const char *starts[] = {"inproc://", "ipc://@weir-test-",
                                   "tcp://localhost:", "virtual:"};
    *f = (fixture){.clock = clock_system(), .time = virtual_clock_make(1)};
    snprintf(f->endpoint, sizeof f->endpoint, "%s%d", starts[over], free_port());
    if (over == VIRTUAL) {
        f->clock = &f->time.source;
        f->network = virtual_network_new(&f->time, 1);
        virtual_network_set_faults(f->network,
                                   (network_faults){.max_delay_us = 500, .max_join_us = 900});
    }
    f->net = over == VIRTUAL ? virtual_net_new(f->network) : net_zmq_new();
    f->deadline_us = clock_steady_us(f->clock) + PATIENCE_US;
}

static void finish(fixture *f)
{
    f->net->destroy(f->net);
    virtual_network_destroy(&f->network);
}

static net_socket *attached(fixture *f, net_role role)
{
    net_socket *socket = f->net->open(f->net, role, 4096, &f->err);
    assert_ok(socket && f->net->attach(f->net, socket, f->endpoint, &f->err), f->err);
    return socket;
}

/* Fails if a wake-up is lost. */
static void await(fixture *f)
{
    f->net->wait(f->net, f->deadline_us);
    assert_true(clock_steady_us(f->clock) < f->deadline_us);
}

static void pause_briefly(fixture *f)
{
    f->net->wait(f->net, clock_steady_us(f->clock) + 1000);
    assert_true(clock_steady_us(f->clock) < f->deadline_us);
}

static net_message next(fixture *f, net_socket *socket)
{
    net_message message;
    while (!f->net->receive(f->net, socket, &message))
        await(f);
    return message;
}

static net_socket *connected_client(fixture *f)
{
    net_socket *client = attached(f, NET_CLIENT);
    while (!f->net->link(f->net, client).connected)
        await(f);
    return client;
}

static void replies_come_back_under_their_tags(void **state)
{
    for (transport over = INPROC; over < TRANSPORTS; over++) {
        fixture f;
        start(&f, over);
        net_socket *server = attached(&f, NET_SERVER), *client = connected_client(&f);
        for (int i = 0; i < 200; i++) {
            const char *tag = i % 2 ? "tag" : "";
            assert_true(f.net->send(f.net, client, slice_of(tag), slice_of("ping")));
            net_message request = next(&f, server);
            assert_slice_is(request.body, "ping");
            assert_true(f.net->send(f.net, server, request.label, slice_of("pong")));
            net_message reply = next(&f, client);
            assert_slice_is(reply.label, tag);
            assert_slice_is(reply.body, "pong");
        }
        finish(&f);
    }
}

static void client_counts_a_lost_connection_and_makes_another(void **state)
{
    static const char oversized[5000];
    for (transport over = IPC; over < TRANSPORTS; over++) {
        fixture f;
        start(&f, over);
        net_socket *server = attached(&f, NET_SERVER), *client = connected_client(&f);
        assert_true(f.net->send(f.net, client, slice_of(""), (slice){oversized, sizeof oversized}));
        while (f.net->link(f.net, client).losses < 1 || !f.net->link(f.net, client).connected)
            await(&f);
        f.net->close(f.net, &server);
        while (f.net->link(f.net, client).connected)
            await(&f);
        assert_int_equal(f.net->link(f.net, client).losses, 2);
        assert_false(f.net->send(f.net, client, slice_of(""), slice_of("lost")));
        finish(&f);
    }
}

static void inproc_client_waits_for_its_server_and_follows_the_next_one(void **state)
{
    fixture f;
    start(&f, INPROC);
    net_socket *client = attached(&f, NET_CLIENT);
    for (uint64_t round = 0; round < 3; round++) {
        assert_false(f.net->send(f.net, client, slice_of(""), slice_of("early")));
        net_socket *server = attached(&f, NET_SERVER);
        while (!f.net->send(f.net, client, slice_of(""), slice_of("ping")))
            await(&f);
        assert_slice_is(next(&f, server).body, "ping");
        f.net->close(f.net, &server);
        while (f.net->link(f.net, client).connected)
            await(&f);
        assert_int_equal(f.net->link(f.net, client).losses, round + 1);
    }
    finish(&f);
}

static void link_change_seen_between_waits_still_wakes_the_next(void **state)
{
    fixture f;
    start(&f, TCP);
    attached(&f, NET_SERVER);
    net_socket *client = attached(&f, NET_CLIENT);
    while (!f.net->link(f.net, client).connected)
        assert_true(clock_steady_us(f.clock) < f.deadline_us);
    await(&f);
    finish(&f);
}

static void socket_that_is_put_aside_wakes_nobody(void **state)
{
    fixture f;
    start(&f, INPROC);
    net_socket *server = attached(&f, NET_SERVER), *client = connected_client(&f);
    for (int i = 0; i < 2; i++)
        assert_true(f.net->send(f.net, client, slice_of(""), slice_of("x")));
    next(&f, server);
    f.net->wait(f.net, DEADLINE_NOW);
    int64_t deadline_us = clock_steady_us(f.clock) + 2000;
    f.net->wait(f.net, deadline_us);
    assert_true(clock_steady_us(f.clock) >= deadline_us);
    finish(&f);
}

static void publisher_knows_what_is_wanted(void **state)
{
    for (transport over = INPROC; over < TRANSPORTS; over++) {
        fixture f;
        start(&f, over);
        net_socket *publisher = attached(&f, NET_PUBLISHER), *reader = attached(&f, NET_SUBSCRIBER);
        f.net->subscribe(f.net, reader, slice_of("bus"), true);
        while (!f.net->is_wanted(f.net, publisher, slice_of("buses")))
            pause_briefly(&f);
        assert_false(f.net->is_wanted(f.net, publisher, slice_of("bu")));
        f.net->send(f.net, publisher, slice_of("trams"), slice_of("1"));
        f.net->send(f.net, publisher, slice_of("buses"), slice_of("2"));
        assert_slice_is(next(&f, reader).label, "buses");
        f.net->close(f.net, &reader);
        while (f.net->is_wanted(f.net, publisher, slice_of("buses")))
            pause_briefly(&f);
        finish(&f);
    }
}

static void server_answers_req_and_dealer_peers_in_their_own_framing(void **state)
{
    fixture f;
    start(&f, TCP);
    net_socket *server = attached(&f, NET_SERVER);
    for (int style = 0; style < 3; style++) {
        zsock_t *peer = zsock_new(style < 2 ? ZMQ_REQ : ZMQ_DEALER);
        if (style == 1)
            zsock_set_req_correlate(peer, 1);
        assert_int_equal(zsock_connect(peer, "%s", f.endpoint), 0);
        for (int i = 0; style == 2 && i < 2000; i++)
            zstr_sendm(peer, "");
        if (style == 2)
            zstr_send(peer, "too many frames");
        zstr_send(peer, "ping");
        net_message request = next(&f, server);
        assert_slice_is(request.body, "ping");
        assert_true(f.net->send(f.net, server, request.label, slice_of("pong")));
        zsock_set_rcvtimeo(peer, PATIENCE_US / 1000);
        char *reply = zstr_recv(peer);
        assert_string_equal(reply, "pong");
        zstr_free(&reply);
        zsock_destroy(&peer);
    }
    finish(&f);
}

static void bad_and_busy_addresses_are_explained(void **state)
{
    fixture f;
    start(&f, TCP);
    net_socket *server = attached(&f, NET_SERVER);
    assert_fails(f.net->attach(f.net, server, f.endpoint, &f.err), f.err, SQLSTATE_CONNECTION,
                 "already in use");
    assert_fails(f.net->attach(f.net, server, "tcp://127.0.0.1:70000", &f.err), f.err,
                 SQLSTATE_BAD_PARAMETER, "HOST:PORT");
    assert_true(net_is_loopback("localhost") && net_is_loopback("127.1.2.3") &&
                net_is_loopback("[::1]"));
    assert_false(net_is_loopback("0.0.0.0") || net_is_loopback("127.example") ||
                 net_is_loopback("::"));
    finish(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_come_back_under_their_tags),
        cmocka_unit_test(client_counts_a_lost_connection_and_makes_another),
        cmocka_unit_test(inproc_client_waits_for_its_server_and_follows_the_next_one),
        cmocka_unit_test(link_change_seen_between_waits_still_wakes_the_next),
        cmocka_unit_test(socket_that_is_put_aside_wakes_nobody),
        cmocka_unit_test(publisher_knows_what_is_wanted),
        cmocka_unit_test(server_answers_req_and_dealer_peers_in_their_own_framing),
        cmocka_unit_test(bad_and_busy_addresses_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
