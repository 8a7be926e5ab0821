#include "base/net_sharing.h"

#include "base/type.h"
#include "tests/support/base/unit.h"
#include "tests/support/base/virtual_net.h"

#define REQUESTS "tcp://owner:1"
#define LIVE "tcp://owner:2"

typedef struct {
    virtual_clock clock;
    virtual_network *network;
    net *owner, *inner, *sharing;
    net_socket *server, *publisher;
    VECTOR(net_socket *) opened;
} world;

static net_socket *attached(net *network, net_role role, const char *endpoint)
{
    error err;
    net_socket *socket = network->open(network, role, 0, &err);
    assert_true(network->attach(network, socket, endpoint, &err));
    return socket;
}

static int set_up(void **state)
{
    world *self = *state = NEW(world);
    self->clock = virtual_clock_make(1);
    self->network = virtual_network_new(&self->clock, 1);
    self->owner = virtual_net_new(self->network);
    self->inner = virtual_net_new(self->network);
    self->sharing = net_sharing_new(self->inner, &self->clock.source);
    self->server = attached(self->owner, NET_SERVER, REQUESTS);
    self->publisher = attached(self->owner, NET_PUBLISHER, LIVE);
    return 0;
}

static int tear_down(void **state)
{
    world *self = *state;
    VECTOR_EACH (each, self->opened)
        self->sharing->close(self->sharing, each);
    VECTOR_FREE(self->opened);
    self->sharing->destroy(self->sharing);
    self->inner->destroy(self->inner);
    self->owner->destroy(self->owner);
    virtual_network_destroy(&self->network);
    free(self);
    return 0;
}

/* A subscriber of that prefix, or a client for NULL. */
static net_socket *share(world *self, const char *prefix)
{
    net_socket *socket =
        attached(self->sharing, prefix ? NET_SUBSCRIBER : NET_CLIENT, prefix ? LIVE : REQUESTS);
    if (prefix)
        self->sharing->subscribe(self->sharing, socket, slice_of(prefix), true);
    VECTOR_PUSH(self->opened, socket);
    return socket;
}

static bool gets(world *self, net_socket *socket, const char *label, const char *body)
{
    net_message message;
    net_sharing_step(self->sharing);
    return self->sharing->receive(self->sharing, socket, &message) &&
           slice_is(message.label, label) && slice_is(message.body, body);
}

/* Asks under the label "tag", is answered with the same text, and returns who the owner saw. */
static buffer echo(world *self, net_socket *client, const char *text)
{
    net_message message;
    buffer peer = {0};
    assert_true(self->sharing->send(self->sharing, client, slice_of("tag"), slice_of(text)));
    assert_true(self->owner->receive(self->owner, self->server, &message));
    buffer_append(&peer, message.peer.data, message.peer.size);
    assert_true(self->owner->send(self->owner, self->server, message.label, message.body));
    return peer;
}

static void clients_use_one_connection_and_get_their_own_replies(void **state)
{
    world *self = *state;
    net_socket *one = share(self, NULL), *other = share(self, NULL);
    buffer peers[] = {echo(self, one, "first"), echo(self, other, "second")};
    assert_true(slice_equal(buffer_slice(&peers[0]), buffer_slice(&peers[1])));
    assert_true(gets(self, other, "tag", "second"));
    assert_true(net_sharing_take_news(self->sharing));
    assert_true(gets(self, one, "tag", "first"));
    assert_false(self->sharing->receive(self->sharing, one, &(net_message){0}));
    assert_false(net_sharing_take_news(self->sharing));
    buffer_free(&peers[0]);
    buffer_free(&peers[1]);
}

static void a_client_hears_only_of_losses_in_its_own_time(void **state)
{
    world *self = *state;
    net_socket *early = share(self, NULL);
    assert_true(self->sharing->link(self->sharing, early).connected);
    virtual_network_break(self->network, REQUESTS);
    net_sharing_step(self->sharing);
    assert_int_equal(self->sharing->link(self->sharing, early).losses, 1);
    net_socket *late = share(self, NULL);
    assert_int_equal(self->sharing->link(self->sharing, late).losses, 0);
}

static void a_subscriber_that_does_not_read_misses_frames_and_holds_nobody_up(void **state)
{
    world *self = *state;
    net_socket *slow = share(self, "a"), *quick = share(self, "a"), *other = share(self, "b");
    int kept = 0;
    for (int sent = 0; sent < 2000; sent++) {
        self->owner->send(self->owner, self->publisher, slice_of("a"), slice_of("frame"));
        assert_true(gets(self, quick, "a", "frame"));
    }
    while (gets(self, slow, "a", "frame"))
        kept++;
    assert_in_range(kept, 1, 1000);
    assert_false(self->sharing->receive(self->sharing, other, &(net_message){0}));
}

static void a_subscription_ends_with_its_last_subscriber_and_the_socket_later(void **state)
{
    world *self = *state;
    share(self, "a");
    share(self, "a");
    self->sharing->close(self->sharing, &self->opened.items[0]);
    assert_true(self->owner->is_wanted(self->owner, self->publisher, slice_of("a")));
    self->sharing->close(self->sharing, &self->opened.items[1]);
    assert_false(self->owner->is_wanted(self->owner, self->publisher, slice_of("a")));

    const int64_t due_us = net_sharing_step(self->sharing);
    assert_in_range(due_us, self->clock.steady_us + 1, self->clock.steady_us + MINUTE_US);
    virtual_clock_advance_to(&self->clock, due_us);
    assert_true(net_sharing_step(self->sharing) == DEADLINE_NEVER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(clients_use_one_connection_and_get_their_own_replies,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_client_hears_only_of_losses_in_its_own_time, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            a_subscriber_that_does_not_read_misses_frames_and_holds_nobody_up, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_subscription_ends_with_its_last_subscriber_and_the_socket_later, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
