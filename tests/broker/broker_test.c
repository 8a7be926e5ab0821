#include "broker/broker.h"

#include "tests/support/base/unit.h"
#include "tests/support/base/virtual_clock.h"
#include "tests/support/base/virtual_disk.h"
#include "tests/support/base/virtual_net.h"
#include "topics/directory.h"

#define ENDPOINT "tcp://127.0.0.1:7409"

/* An agent's or a client's side of the protocol. */
typedef struct {
    net_socket *socket;
    member agent;
    catalog *known;
} peer;

static virtual_clock timer;
static virtual_network *network;
static platform host;
static broker_options options;
static broker *subject;
static int64_t deadline_us;
static net *peers_net;
static peer a1, a2, user;
static arena *memory;
static error err;

static void step(void)
{
    do
        deadline_us = broker_step(subject);
    while (deadline_us <= timer.steady_us);
}

/* Wakes the broker only at the deadlines that it asks for. */
static void pass_time(int64_t elapsed_us)
{
    int64_t end_us = timer.steady_us + elapsed_us;
    while (deadline_us <= end_us) {
        virtual_clock_advance_to(&timer, deadline_us);
        step();
    }
    virtual_clock_advance_to(&timer, end_us);
}

static void start_broker(void)
{
    host.net = virtual_net_new(network);
    subject = broker_new(&host, &options, &err);
    assert_ok(subject, err);
    step();
}

static void stop_broker(void)
{
    broker_destroy(&subject);
    host.net->destroy(host.net);
}

static void crash_and_restart(crash_kind kind)
{
    virtual_disk_crash(host.disk, kind);
    stop_broker();
    start_broker();
}

static void ignore_report(const char *role, const char *line)
{
}

static peer connect_peer(member agent)
{
    peer made = {peers_net->open(peers_net, NET_CLIENT, 0, &err), agent, catalog_new()};
    assert_ok(peers_net->attach(peers_net, made.socket, ENDPOINT, &err), err);
    return made;
}

static int set_up(void **state)
{
    memory = arena_new();
    timer = virtual_clock_make(1);
    network = virtual_network_new(&timer, 2);
    host = (platform){.clock = &timer.source, .disk = virtual_disk_new(3), .report = ignore_report};
    options = (broker_options){"/data/broker", {ENDPOINT}, LIMITS_DEFAULT};
    start_broker();
    peers_net = virtual_net_new(network);
    a1 = connect_peer((member){.name = "a1", .disk_id = 1});
    a2 = connect_peer((member){.name = "a2", .disk_id = 2});
    user = connect_peer((member){0});
    return 0;
}

static int tear_down(void **state)
{
    peer *peers[] = {&a1, &a2, &user};
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        if (peers[i]->socket)
            peers_net->close(peers_net, &peers[i]->socket);
        catalog_destroy(&peers[i]->known);
    }
    peers_net->destroy(peers_net);
    stop_broker();
    virtual_network_destroy(&network);
    virtual_disk_destroy(&host.disk);
    arena_destroy(&memory);
    return 0;
}

static void send_request(peer *from, buffer *request)
{
    assert_true(peers_net->send(peers_net, from->socket, slice_of("tag"), buffer_slice(request)));
    buffer_free(request);
    step();
}

static void send_join(peer *from, bool wait)
{
    buffer request = {0};
    map_writer map = request_begin(&request, "join");
    pack_member(map_key(&map, "member"), &from->agent);
    pack_uint(map_key(&map, "cluster_id"), from->known->cluster_id);
    pack_uint(map_key(&map, "version"), from->known->version);
    pack_bool(map_key(&map, "wait"), wait);
    send_request(from, &request);
}

static void send_sql(const char *op, const char *sql)
{
    buffer request = {0};
    map_writer map = request_begin(&request, op);
    pack_string(map_key(&map, "sql"), sql);
    send_request(&user, &request);
}

static bool is_silent(peer *to)
{
    net_message message;
    return !peers_net->receive(peers_net, to->socket, &message);
}

/* A reply must be there. NULL if it is an error. */
static const msgpack_object *take_reply(peer *to)
{
    net_message message;
    assert_true(peers_net->receive(peers_net, to->socket, &message));
    slice kept = {arena_copy(memory, message.body.data, message.body.size), message.body.size};
    return message_parse_reply(kept, memory, &err);
}

/* Returns whether the reply had a catalog. */
static bool take_catalog(peer *to)
{
    const msgpack_object *reply = take_reply(to);
    assert_ok(reply, err);
    const msgpack_object *changes = map_find(reply, "catalog");
    if (!changes)
        return false;
    catalog *next = unpack_catalog(changes, to->known, &err);
    assert_ok(next, err);
    catalog_destroy(&to->known);
    to->known = next;
    return true;
}

static bool join(peer *from)
{
    send_join(from, false);
    return take_catalog(from);
}

static void run_alone(const char *sql)
{
    send_sql("ddl", sql);
    pass_time(3 * SECOND_US);
    assert_ok(take_reply(&user), err);
}

static void a_new_member_or_pid_makes_a_version_and_a_heartbeat_does_not(void **state)
{
    assert_true(join(&a1));
    assert_false(join(&a1));
    assert_true(join(&a2));
    assert_true(a1.known->cluster_id && a1.known->cluster_id == a2.known->cluster_id);
    a1.agent.pid = 99;
    assert_true(join(&a1));
    assert_int_equal(a1.known->version, a2.known->version + 1);
    assert_int_equal(a1.known->members.items[0].pid, 99);
}

static void a_waiting_join_is_answered_once_after_a_second(void **state)
{
    join(&a1);
    send_join(&a1, true);
    send_join(&a1, true);
    pass_time(SECOND_US - 1);
    assert_true(is_silent(&a1));
    pass_time(1);
    assert_false(take_catalog(&a1));
    assert_true(is_silent(&a1));
}

static void strangers_are_refused(void **state)
{
    join(&a1);
    a1.known->version++;
    send_join(&a1, false);
    assert_fails(take_reply(&a1), err, SQLSTATE_WRONG_STATE, "latest directory");
    a1.known->cluster_id++;
    send_join(&a1, false);
    assert_fails(take_reply(&a1), err, SQLSTATE_WRONG_STATE, "another cluster");
    a2.agent.name[1] = '1';
    send_join(&a2, false);
    assert_fails(take_reply(&a2), err, SQLSTATE_UNAVAILABLE, "lease has yet to end");
    pass_time(SECOND_US);
    a1.known->version--;
    a1.known->cluster_id--;
    join(&a1);
    send_join(&a2, false);
    assert_fails(take_reply(&a2), err, SQLSTATE_WRONG_STATE, "is running");
    a2.agent.name[1] = '/';
    send_join(&a2, false);
    assert_fails(take_reply(&a2), err, SQLSTATE_WRONG_STATE, "cannot name an agent");
}

static void ddl_is_answered_when_every_agent_that_is_up_has_it(void **state)
{
    join(&a1);
    join(&a2);
    send_join(&a2, true);
    send_sql("ddl", "CREATE STREAM s (a int)");
    assert_true(take_catalog(&a2));
    send_join(&a2, true);
    assert_true(join(&a1));
    assert_true(is_silent(&user));
    join(&a1);
    const msgpack_object *reply = take_reply(&user);
    assert_ok(reply, err);
    assert_int_equal(map_find(reply, "version")->via.u64, catalog_find(a1.known, "s")->version);
}

static void ddl_does_not_wait_for_an_agent_whose_connection_has_gone(void **state)
{
    join(&a1);
    send_join(&a1, true);
    peers_net->close(peers_net, &a1.socket);
    send_sql("ddl", "CREATE STREAM s (a int)");
    assert_ok(take_reply(&user), err);
}

static void ddl_names_an_agent_that_stays_up_without_taking_it(void **state)
{
    join(&a1);
    send_sql("ddl", "CREATE STREAM s (a int)");
    for (int second = 0; second < 10; second++) {
        assert_true(is_silent(&user));
        send_join(&a1, true);
        pass_time(SECOND_US);
    }
    map_reader reply = map_read(take_reply(&user), memory, &err);
    assert_string_equal(map_string(&reply, "notice"), "agent \"a1\" has not taken the change yet");
}

static void a_restarted_broker_has_its_catalog_and_waits_for_its_members(void **state)
{
    join(&a1);
    run_alone("CREATE STREAM s (a int)");
    crash_and_restart(CRASH_POWER);
    send_sql("ddl", "CREATE STREAM t (a int)");
    pass_time(3 * SECOND_US - 1);
    assert_true(is_silent(&user));
    pass_time(1);
    assert_ok(take_reply(&user), err);
    join(&a1);
    assert_true(catalog_find(a1.known, "s") && catalog_find(a1.known, "t"));
}

static void a_failed_write_changes_nothing_and_spends_its_version(void **state)
{
    join(&a1);
    for (int healthy_calls = 0;; healthy_calls++) {
        uint64_t version = a1.known->version;
        virtual_disk_fail_after(host.disk, healthy_calls);
        send_sql("ddl", "CREATE STREAM s (a int)");
        pass_time(3 * SECOND_US);
        bool made = take_reply(&user);
        crash_and_restart(made ? CRASH_POWER : CRASH_PROCESS);
        join(&a1);
        assert_int_equal(catalog_find(a1.known, "s") != NULL, made);
        if (made) {
            assert_true(healthy_calls > 1);
            return;
        }
        assert_true(a1.known->version > version + 1);
    }
}

static void agents_never_hear_of_a_change_that_a_dead_disk_did_not_take(void **state)
{
    join(&a1);
    virtual_disk_stop_after(host.disk, 2);
    send_sql("ddl", "CREATE STREAM s (a int)");
    assert_fails(take_reply(&user), err, SQLSTATE_DISK_FULL, "could not write its catalog");
    pass_time(5 * SECOND_US);
    assert_false(join(&a1));
}

static void a_damaged_catalog_is_named_and_not_replaced(void **state)
{
    const char *path = "/data/broker/catalog";
    broker_destroy(&subject);
    virtual_disk_flip_byte(host.disk, path, virtual_disk_contents(host.disk, path).size / 2);
    assert_fails(broker_new(&host, &options, &err), err, SQLSTATE_DAMAGED, path);
}

static void a_second_broker_cannot_use_the_directory(void **state)
{
    broker_options second = options;
    second.endpoints[0] = "tcp://127.0.0.1:7410";
    assert_null(broker_new(&host, &second, &err));
    assert_non_null(strstr(err.message, options.directory));
}

static void wrong_requests_get_errors_and_the_broker_goes_on(void **state)
{
    static const char *const malformed[] = {"\xc1", "\x01", "\x80", "\x81\xa2op\xa4join",
                                            "\x81\xa2op\243ddl"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        buffer request = {0};
        buffer_append_string(&request, malformed[i]);
        send_request(&user, &request);
        assert_fails(take_reply(&user), err, SQLSTATE_PROTOCOL, "");
    }
    send_sql("open", "SELECT 1");
    assert_fails(take_reply(&user), err, SQLSTATE_PROTOCOL, "agent's port");
    send_sql("ddl", "SELECT 1");
    assert_fails(take_reply(&user), err, SQLSTATE_PROTOCOL, "only CREATE");
    send_sql("ddl", "CREATE STREAM s (a int)");
    assert_fails(take_reply(&user), err, SQLSTATE_UNAVAILABLE, "no agent");
    send_sql("ddl", "DROP STREAM nope");
    assert_fails(take_reply(&user), err, SQLSTATE_NO_RELATION, "nope");
    assert_int_equal(err.position, 13);
    assert_true(join(&a1));
}

/* A replication agent's side, over the socket of `a2`. */
typedef struct {
    const char *name;
    uint64_t instance, cluster_id;
    bool stands_by;
    uint64_t errand_id; /* of the first that it was given, or 0 */
    const msgpack_object *subject;
} runner;

/* Without a revision, the poll is answered at once. */
static bool poll_with(runner *self, const buffer *outcome)
{
    buffer request = {0};
    map_writer map = request_begin(&request, "replicate");
    pack_string(map_key(&map, "name"), self->name);
    pack_uint(map_key(&map, "instance"), self->instance);
    pack_uint(map_key(&map, "cluster_id"), self->cluster_id);
    pack_uint(map_key(&map, "version"), 0);
    pack_uint(map_key(&map, "revision"), 0);
    pack_bool(map_key(&map, "standby"), self->stands_by);
    if (outcome) {
        pack_array(map_key(&map, "outcomes"), 1);
        map_writer entry = map_begin(&request);
        pack_uint(map_key(&entry, "id"), self->errand_id);
        buffer_append(map_key(&entry, "outcome"), outcome->data, outcome->size);
    }
    send_request(&a2, &request);
    const msgpack_object *reply = take_reply(&a2);
    if (!reply)
        return false;
    catalog_destroy(&a2.known);
    a2.known = unpack_catalog(map_find(reply, "catalog"), a1.known, &err);
    self->cluster_id = a2.known->cluster_id;
    self->stands_by = !map_find(reply, "active")->via.boolean;
    const msgpack_object_array errands = map_find(reply, "errands")->via.array;
    self->errand_id = errands.size ? map_find(errands.ptr, "id")->via.u64 : 0;
    self->subject = errands.size ? map_find(errands.ptr, "relation") : NULL;
    return true;
}

static void poll_once(runner *self)
{
    assert_ok(poll_with(self, NULL), err);
}

/* Does the errand that it holds, or fails it with `trouble`. */
static void do_errand(runner *self, const char *trouble)
{
    assert_true(self->errand_id);
    relation *draft = unpack_relation(self->subject, &err);
    draft->outside.address = "host=h";
    buffer outcome = {0};
    map_writer map = map_begin(&outcome);
    pack_relation(map_key(&map, "relation"), draft);
    pack_string(map_key(&map, "code"), trouble ? SQLSTATE_CONNECTION : NULL);
    pack_string(map_key(&map, "message"), trouble);
    assert_ok(poll_with(self, &outcome), err);
    buffer_free(&outcome);
    relation_release(&draft);
}

/* With an agent that is down, so that no statement waits for it. */
static runner start_runner(void)
{
    join(&a1);
    pass_time(3 * SECOND_US);
    runner made = {.name = "r1", .instance = 1};
    poll_once(&made);
    return made;
}

static bool run_with_errand(runner *self, const char *sql, const char *trouble)
{
    send_sql("ddl", sql);
    assert_true(is_silent(&user));
    poll_once(self);
    do_errand(self, trouble);
    return take_reply(&user);
}

#define CREATE_SOURCE "CREATE SOURCE s FROM POSTGRES 'host=h password=x'"

static void a_source_is_prepared_first_and_its_secret_reaches_no_agent(void **state)
{
    runner r1 = start_runner();
    assert_fails(run_with_errand(&r1, CREATE_SOURCE, "no route"), err, SQLSTATE_CONNECTION,
                 "no route");
    assert_null(catalog_find(a2.known, "s"));
    assert_ok(run_with_errand(&r1, CREATE_SOURCE, NULL), err);
    crash_and_restart(CRASH_POWER);
    poll_once(&r1);
    assert_string_equal(catalog_find(a2.known, "s")->outside.secret, "host=h password=x");
    join(&a1);
    assert_string_equal(catalog_find(a1.known, "s")->outside.address, "host=h");
    assert_null(catalog_find(a1.known, "s")->outside.secret);
}

static void other_statements_pass_one_that_waits_for_its_errand(void **state)
{
    runner r1 = start_runner();
    send_sql("ddl", CREATE_SOURCE);
    send_sql("ddl", "CREATE STREAM t (n int)");
    assert_ok(take_reply(&user), err);
    poll_once(&r1);
    do_errand(&r1, NULL);
    assert_ok(take_reply(&user), err);
    assert_true(catalog_find(a2.known, "s")->id > catalog_find(a2.known, "t")->id);

    /* What was prepared for the old columns does not count. */
    send_sql("ddl", "CREATE SINK k FROM t INTO FILES 'd'");
    poll_once(&r1);
    send_sql("ddl", "ALTER STREAM t ADD COLUMN m int");
    assert_ok(take_reply(&user), err);
    do_errand(&r1, NULL);
    assert_true(is_silent(&user));
    do_errand(&r1, NULL);
    assert_ok(take_reply(&user), err);
    assert_int_equal(catalog_find(a2.known, "k")->inputs.items[0]->schema.count, 2);
}

static void a_connector_that_cannot_be_released_is_dropped_only_by_force(void **state)
{
    runner r1 = start_runner();
    assert_ok(run_with_errand(&r1, CREATE_SOURCE, NULL), err);
    assert_fails(run_with_errand(&r1, "DROP SOURCE s", "no route"), err, SQLSTATE_CONNECTION,
                 "FORCE");
    assert_non_null(catalog_find(a2.known, "s"));
    assert_int_equal(r1.errand_id, 0);

    send_sql("ddl", "DROP SOURCE s FORCE");
    pass_time(3 * SECOND_US);
    map_reader reply = map_read(take_reply(&user), memory, &err);
    assert_non_null(strstr(map_string(&reply, "notice"), "is left at 'host=h'"));
    send_sql("ddl", CREATE_SOURCE);
    assert_fails(take_reply(&user), err, SQLSTATE_WRONG_STATE, "weir replicate");
}

static void an_errand_that_hangs_is_given_up(void **state)
{
    runner r1 = start_runner();
    send_sql("ddl", CREATE_SOURCE);
    for (int second = 0; second < 60; second++) {
        assert_true(is_silent(&user));
        poll_once(&r1);
        pass_time(SECOND_US);
    }
    assert_fails(take_reply(&user), err, SQLSTATE_CANCELED, "60 seconds");
}

static void a_standby_takes_over_with_the_errands_but_not_from_a_broker_restart(void **state)
{
    runner r1 = start_runner(), r2 = {.name = "r2", .instance = 2};
    poll_once(&r2);
    crash_and_restart(CRASH_POWER);
    poll_once(&r2);
    poll_once(&r1);
    assert_true(r2.stands_by && !r1.stands_by);

    send_sql("ddl", CREATE_SOURCE);
    pass_time(2 * SECOND_US);
    poll_once(&r2);
    assert_int_equal(r2.errand_id, 0);
    pass_time(SECOND_US);
    poll_once(&r2);
    do_errand(&r2, NULL);
    assert_ok(take_reply(&user), err);
    poll_once(&r1);
    assert_true(r1.stands_by);

    runner again = {.name = "r2", .instance = 3};
    poll_once(&again);
    assert_false(again.stands_by);
    assert_fails(poll_with(&r2, NULL), err, SQLSTATE_WRONG_STATE, "its own --name");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_new_member_or_pid_makes_a_version_and_a_heartbeat_does_not),
        TEST(a_waiting_join_is_answered_once_after_a_second),
        TEST(strangers_are_refused),
        TEST(ddl_is_answered_when_every_agent_that_is_up_has_it),
        TEST(ddl_does_not_wait_for_an_agent_whose_connection_has_gone),
        TEST(ddl_names_an_agent_that_stays_up_without_taking_it),
        TEST(a_restarted_broker_has_its_catalog_and_waits_for_its_members),
        TEST(a_failed_write_changes_nothing_and_spends_its_version),
        TEST(agents_never_hear_of_a_change_that_a_dead_disk_did_not_take),
        TEST(a_damaged_catalog_is_named_and_not_replaced),
        TEST(a_second_broker_cannot_use_the_directory),
        TEST(wrong_requests_get_errors_and_the_broker_goes_on),
        TEST(a_source_is_prepared_first_and_its_secret_reaches_no_agent),
        TEST(other_statements_pass_one_that_waits_for_its_errand),
        TEST(a_connector_that_cannot_be_released_is_dropped_only_by_force),
        TEST(an_errand_that_hangs_is_given_up),
        TEST(a_standby_takes_over_with_the_errands_but_not_from_a_broker_restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
