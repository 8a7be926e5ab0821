#include "agent/runtime/timers.h"

#include "agent/runtime/expiry.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/timeline.h"
#include "agent/runtime/writes.h"
#include "base/sharding.h"

/* A quiet stream's watermark moves at least this often, and at most once in each idle_timeout. */
#define IDLE_PERIOD_US SECOND_US

/* The view has taken everything that arrived before this time. */
static int64_t complete_until(const intake *inputs, const view *reader, int64_t now_us)
{
    VECTOR_EACH (input, reader->inputs) {
        const int64_t own_us =
            input->mode == INPUT_EVENTS ? intake_complete_until(inputs, input, now_us) : now_us;
        now_us = MIN(now_us, own_us);
    }
    return now_us;
}

/* Returns the wall time at which to look again. */
static int64_t tick_view(partition *home, const intake *inputs, const view *reader, int64_t now_us)
{
    const int64_t wake_us = view_wake_time(reader);
    if (wake_us > now_us)
        return wake_us;
    const int64_t until_us = complete_until(inputs, reader, now_us);
    if (until_us >= wake_us) {
        commit_begin(home, 0);
        note_tick(home, reader, until_us);
        commit_end(home);
    }
    return TIME_MAX; /* the commit, or the batch or heartbeat that it waits for, brings a step */
}

static int64_t idle_timeout_of(const view_input *input)
{
    const relation *stream = input->source->definition;
    return relation_is_exchange(stream) ? catalog_idle_timeout(input->owner->home->catalog, stream)
                                        : stream->options.idle_timeout_us;
}

/* A busy shard may have no rows for one of its exchanges, but keeps its watermark near the rest. */
static bool holds_back(const view_input *input, int64_t slowest_us)
{
    const bool is_exchange = relation_is_exchange(input->source->definition);
    return (int128)input->watermark_us + (is_exchange ? idle_timeout_of(input) : 0) < slowest_us;
}

static bool is_idle(const intake *inputs, const view_input *input, int64_t now_us)
{
    const int64_t timeout_us = idle_timeout_of(input);
    return timeout_us > 0 &&
           intake_complete_until(inputs, input, now_us) >= input->arrival_us + timeout_us;
}

/* An input that is idle follows the slowest of those that are not. */
static void release_idle_inputs(partition *home, const intake *inputs, const view *reader,
                                int64_t now_us)
{
    int64_t slowest_us = TIME_MAX;
    bool has_active = false;
    VECTOR_EACH (input, reader->inputs) {
        if (input->mode == INPUT_EVENTS && !is_idle(inputs, input, now_us)) {
            has_active = true;
            slowest_us = MIN(slowest_us, input->watermark_us);
        }
    }
    /* With none active, the furthest leads, so that the last windows close too. */
    VECTOR_EACH (input, reader->inputs)
        if (!has_active && input->mode == INPUT_EVENTS)
            slowest_us =
                slowest_us == TIME_MAX ? input->watermark_us : MAX(slowest_us, input->watermark_us);
    VECTOR_EACH (input, reader->inputs) {
        if (input->mode == INPUT_EVENTS && holds_back(input, slowest_us) &&
            is_idle(inputs, input, now_us)) {
            commit_begin(home, 0);
            note_idle(home, input, slowest_us);
            commit_end(home);
        }
    }
}

static int64_t move_quiet_watermark(partition *home, topic *source, int64_t now_us)
{
    const relation *stream = source->definition;
    const int64_t timeout_us = stream->options.idle_timeout_us;
    if (!stream->watermark_column || timeout_us == 0 || source->newest_event_us == TIME_MIN)
        return TIME_MAX;
    /* Time in which the agent was down, and publishers could not reach it, is no silence. */
    const int64_t quiet_since_us = MAX(source->arrival_us, home->opened_at_us);
    const int64_t due_us =
        MAX(quiet_since_us + timeout_us, source->idled_at_us + MIN(timeout_us, IDLE_PERIOD_US));
    if (now_us < due_us)
        return due_us;
    source->idled_at_us = now_us;
    const int64_t passed_us = now_us - quiet_since_us;
    const int64_t base_us = source->newest_event_us - stream->watermark_delay_us;
    write_watermark(home, source, base_us + passed_us);
    return now_us + MIN(timeout_us, IDLE_PERIOD_US);
}

int64_t timers_step(partition *home, const intake *inputs)
{
    clock_source *clock = home->host->clock;
    const int64_t now_us = clock_wall_us(clock);
    int64_t wake_us = timelines_step(home);
    VECTOR_EACH (each, home->topics) {
        if (!(*each)->owned)
            continue;
        const int64_t own_us = move_quiet_watermark(home, *each, now_us);
        wake_us = MIN(wake_us, own_us);
        if ((*each)->expiry && expiry_step(home, *each))
            wake_us = now_us;
    }
    VECTOR_EACH (each, home->views) {
        if (!view_is_running(*each))
            continue;
        if ((*each)->inputs.count > 1)
            release_idle_inputs(home, inputs, *each, now_us);
        const int64_t own_us = tick_view(home, inputs, *each, now_us);
        wake_us = MIN(wake_us, own_us);
    }
    return clock_deadline_at(clock, wake_us);
}
