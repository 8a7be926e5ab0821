/* The producer and the subscriber over real ZeroMQ. */
#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/topics/scripted_owner.h"
#include "topics/producer.h"
#include "topics/subscriber.h"

#define BATCH_EVENTS 10
#define BATCHES 50
/* More than ZeroMQ queues for a subscriber, so that a burst of them is partly dropped. */
#define BURST 5000

typedef struct {
    platform host;
    scripted_owner *owner;
    subscriber *reader;
    producer *writer;
    arena *memory;
    int64_t next, give_up_at;
} circuit;

static void run_until_read(circuit *self, int64_t last)
{
    error err;
    while (self->next <= last) {
        int64_t now_us = clock_steady_us(self->host.clock);
        assert_true(now_us < self->give_up_at);
        producer_step(self->writer);
        scripted_owner_step(self->owner);
        delivery item = subscriber_next(self->reader, &err);
        if (item.kind == DELIVERY_NONE) {
            scripted_owner_heartbeat(self->owner);
            self->host.net->wait(self->host.net, now_us + MILLISECOND_US);
            continue;
        }
        assert_int_equal(item.kind, DELIVERY_BATCH);
        const batch *rows = frame_decode(&item.frame, &self->owner->topic->schema, FRAME_TRUSTED,
                                         FRAME_NO_LIMIT, self->memory, &err);
        assert_ok(rows, err);
        for (uint32_t row = item.skip; row < rows->rows; row++)
            assert_int_equal(rows->columns[0].ints[row], self->next++);
    }
}

static void carry_events(const endpoints *address)
{
    error err;
    circuit self = {platform_system(), scripted_owner_new(1), .memory = arena_new(), .next = 1};
    self.give_up_at = clock_steady_us(self.host.clock) + 2 * MINUTE_US;
    self.owner->batches_per_read = 500;
    scripted_owner_start(self.owner, net_zmq_new(), address->requests, address->live);
    subscriber_options reading = {.topic_id = SCRIPTED_TOPIC_ID, .owner = *address};
    producer_options writing = {.topic_id = SCRIPTED_TOPIC_ID, .endpoint = address->requests};
    assert_ok(self.reader = subscriber_new(&self.host, &reading, &err), err);
    assert_ok(self.writer = producer_new(&self.host, &writing, &err), err);

    for (int i = 0; i < BATCHES; i++) {
        batch *rows = batch_new(&self.owner->topic->schema, BATCH_EVENTS, self.memory);
        for (int row = 0; row < BATCH_EVENTS; row++)
            rows->columns[0].ints[row] = i * BATCH_EVENTS + row + 1;
        parcel item = parcel_pack(rows, NULL, false);
        producer_submit(self.writer, &item);
    }
    run_until_read(&self, BATCHES * BATCH_EVENTS);
    for (int i = 0; i < BURST; i++)
        scripted_owner_append(self.owner, 1);
    run_until_read(&self, BATCHES * BATCH_EVENTS + BURST);

    subscriber_destroy(&self.reader);
    producer_destroy(&self.writer);
    scripted_owner_destroy(&self.owner);
    self.host.net->destroy(self.host.net);
    arena_destroy(&self.memory);
}

static void events_cross_inproc_once_and_in_order(void **state)
{
    carry_events(&(endpoints){"inproc://requests", "inproc://live"});
}

static void events_cross_ipc_once_and_in_order(void **state)
{
    char directory[] = "/tmp/weir-test-XXXXXX";
    assert_non_null(mkdtemp(directory));
    endpoints address;
    snprintf(address.requests, sizeof address.requests, "ipc://%s/requests", directory);
    snprintf(address.live, sizeof address.live, "ipc://%s/live", directory);
    carry_events(&address);
    unlink(address.requests + strlen("ipc://"));
    unlink(address.live + strlen("ipc://"));
    rmdir(directory);
}

/* The port is taken for as long as the result is open. */
static int reserve_port(char *endpoint, size_t capacity)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(descriptor, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(descriptor, (struct sockaddr *)&address, &size), 0);
    snprintf(endpoint, capacity, "tcp://127.0.0.1:%d", ntohs(address.sin_port));
    return descriptor;
}

static void events_cross_tcp_once_and_in_order(void **state)
{
    endpoints address;
    int first = reserve_port(address.requests, sizeof address.requests);
    close(reserve_port(address.live, sizeof address.live));
    close(first);
    carry_events(&address);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_cross_inproc_once_and_in_order),
        cmocka_unit_test(events_cross_ipc_once_and_in_order),
        cmocka_unit_test(events_cross_tcp_once_and_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
