#include "topics/channel.h"

#include "tests/support/topics/scene.h"

typedef struct {
    scene *world;
    channel *line;
    buffer heard; /* each echo or SQLSTATE, and a space */
} caller;

static int set_up(void **state)
{
    error err;
    caller *self = *state = NEW(caller);
    self->world = scene_new(1);
    self->line = channel_new(&self->world->host, self->world->address.requests, "agent a1", &err);
    return self->line ? 0 : -1;
}

static int tear_down(void **state)
{
    caller *self = *state;
    channel_destroy(&self->line);
    scene_destroy(&self->world);
    buffer_free(&self->heard);
    free(self);
    return 0;
}

static void hear(void *heard, const reply *answer)
{
    const msgpack_object *echo = map_find(answer->map, "echo");
    if (echo)
        buffer_printf(heard, "%.*s ", (int)echo->via.str.size, echo->via.str.ptr);
    else
        buffer_printf(heard, "%s ", answer->failure->code);
}

static void call(caller *self, const char *op, int64_t reply_us, buffer *heard)
{
    buffer request = {0};
    request_begin(&request, op);
    channel_call(self->line, buffer_slice(&request), (call_timeouts){SECOND_US, reply_us}, hear,
                 heard);
    buffer_free(&request);
}

static const char *run_for(caller *self, int64_t span_us)
{
    int64_t end_us = self->world->clock.steady_us + span_us;
    while (self->world->clock.steady_us < end_us) {
        int64_t due = channel_step(self->line);
        scene_wait(self->world, MIN(due, end_us));
    }
    return buffer_string(&self->heard);
}

static void calls_wait_for_the_connection_and_keep_their_order(void **state)
{
    caller *self = *state;
    scripted_owner_stop(self->world->owner);
    call(self, "one", 0, &self->heard);
    call(self, "two", 0, &self->heard);
    assert_string_equal(run_for(self, SECOND_US / 2), "");
    scene_restart_owner(self->world);
    call(self, "three", 0, &self->heard);
    assert_string_equal(run_for(self, SECOND_US), "one two three ");
}

static void call_that_never_left_fails_as_a_connection_error_and_stays_unsent(void **state)
{
    caller *self = *state;
    scripted_owner_stop(self->world->owner);
    call(self, "one", 0, &self->heard);
    assert_string_equal(run_for(self, 2 * SECOND_US), SQLSTATE_CONNECTION " ");
    scene_restart_owner(self->world);
    run_for(self, SECOND_US);
    assert_int_equal(self->world->owner->requests, 0);
}

static void sent_call_has_an_unknown_outcome_after_a_time_out_or_a_loss(void **state)
{
    caller *self = *state;
    self->world->owner->is_mute = true;
    call(self, "hasty", SECOND_US, &self->heard);
    call(self, "patient", 0, &self->heard);
    assert_string_equal(run_for(self, MINUTE_US), "08007 ");
    virtual_network_break(self->world->network, NULL);
    assert_string_equal(run_for(self, SECOND_US), "08007 08007 ");
    assert_int_equal(self->world->owner->requests, 2);
}

static void cancelled_call_is_not_answered(void **state)
{
    caller *self = *state;
    buffer other = {0};
    run_for(self, SECOND_US);
    call(self, "one", 0, &other);
    call(self, "two", 0, &self->heard);
    channel_cancel(self->line, &other);
    assert_string_equal(run_for(self, SECOND_US), "two ");
    assert_int_equal(other.size, 0);
}

static void redirect_fails_old_calls_and_sends_new_ones_elsewhere(void **state)
{
    caller *self = *state;
    error err;
    run_for(self, SECOND_US);
    call(self, "old", 0, &self->heard);
    self->world->address = (endpoints){"tcp://127.0.0.1:7410", "tcp://127.0.0.1:7414"};
    scene_restart_owner(self->world);
    assert_ok(channel_redirect(self->line, self->world->address.requests, &err), err);
    call(self, "new", 0, &self->heard);
    assert_string_equal(run_for(self, SECOND_US), "08007 new ");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(calls_wait_for_the_connection_and_keep_their_order),
        TEST(call_that_never_left_fails_as_a_connection_error_and_stays_unsent),
        TEST(sent_call_has_an_unknown_outcome_after_a_time_out_or_a_loss),
        TEST(cancelled_call_is_not_answered),
        TEST(redirect_fails_old_calls_and_sends_new_ones_elsewhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
