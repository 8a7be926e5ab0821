#include "cli/pub/load.h"

#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/pub/runs.h"
#include "topics/input/digest.h"

#define SHOWN_REJECTIONS 10
#define TERMINAL_PROGRESS_US (250 * MILLISECOND_US)
#define LOGGED_PROGRESS_US (5 * SECOND_US)
#define WAKE_MS 250

typedef struct {
    input_part events;
    uint64_t digest; /* up to their end */
} held_part;

struct load {
    weir_publisher *publisher;
    const relation *topic;
    load_options options;
    clock_source *clock;
    arena *memory; /* for one call */

    producer_marks marks;
    uint32_t checked_marks;
    /* Events that only some shards hold. They are sent once all marks have shown that this is the
     * same input, and are counted in `events` and `digest`. */
    VECTOR(held_part) doubtful;
    arena *doubtful_memory;
    uint64_t events; /* of the input so far, sent or left out */
    uint64_t digest;
    int64_t rejected_before; /* among those left out */
    int shown_rejections;

    bool is_at_hand; /* all of the input is there to be read */
    bool keeps_runs;
    run_holder held; /* counted in `events` and `digest`, and not yet sent */

    bool is_pacing;
    int64_t pace_origin, pace_started_us;

    uint64_t bytes_read;
    int64_t started_us, progress_us;
    bool on_terminal, progress_is_shown;
};

static bool client_failed(error *err)
{
    *err = *client_error();
    return false;
}

static void clear_progress(load *self)
{
    if (self->progress_is_shown)
        fputs("\r\033[K", stderr);
    self->progress_is_shown = false;
}

void load_note(void *context, const char *line)
{
    if (context)
        clear_progress(context);
    command_note("%s", line);
}

static void show_progress(load *self)
{
    int64_t now_us = clock_steady_us(self->clock);
    if (now_us - self->progress_us <
        (self->on_terminal ? TERMINAL_PROGRESS_US : LOGGED_PROGRESS_US))
        return;
    self->progress_us = now_us;
    int64_t rows = client_publisher_totals(self->publisher).accepted;
    buffer line = {0};
    buffer_printf(&line, "%" PRId64 " rows published, %.0f a second", rows,
                  (double)rows * SECOND_US / (double)(now_us - self->started_us));
    if (self->bytes_read < self->options.input_bytes)
        buffer_printf(&line, ", %" PRIu64 "%% of the input read",
                      100 * self->bytes_read / self->options.input_bytes);
    if (self->on_terminal)
        fprintf(stderr, "\r%s\033[K", buffer_string(&line));
    else
        command_note("%s", buffer_string(&line));
    self->progress_is_shown = self->on_terminal;
    buffer_free(&line);
}

void load_advance(load *self, uint64_t bytes)
{
    self->bytes_read += bytes;
    show_progress(self);
}

static void show_rejection(load *self, const char *reason)
{
    if (self->shown_rejections == SHOWN_REJECTIONS)
        return;
    self->shown_rejections++;
    load_note(self, arena_printf(self->memory, "rejected %s", reason));
}

static void owner_rejected(void *context, uint64_t event, const char *reason)
{
    load *self = context;
    if (self->shown_rejections < SHOWN_REJECTIONS)
        show_rejection(self,
                       arena_printf(self->memory, "row %" PRIu64 " of the %s: %s", event,
                                    self->options.is_sorted ? "sorted load" : "load", reason));
}

load *load_start(weir_publisher *publisher, const load_options *options, error *err)
{
    producer_marks marks = {1, {{.next_seq = 1}}};
    if (options->producer && client_publisher_resume(publisher, &marks) != WEIR_OK) {
        client_failed(err);
        return NULL;
    }
    load *self = NEW(load);
    *self = (load){.publisher = publisher,
                   .topic = client_publisher_topic(publisher),
                   .options = *options,
                   .clock = clock_system(),
                   .memory = arena_new(),
                   .marks = marks,
                   .doubtful_memory = arena_new(),
                   .on_terminal = isatty(STDERR_FILENO)};
    self->started_us = self->progress_us = clock_steady_us(self->clock);
    /* Live input is sent as it comes, since the end of a run may be long in coming. */
    const uint32_t batch_column = self->topic->options.batch_column;
    self->is_at_hand = options->speed == 0 && (options->input_bytes > 0 || options->is_sorted);
    self->keeps_runs = batch_column && !options->atomic && self->is_at_hand;
    if (self->keeps_runs)
        self->held = run_holder_make(&self->topic->schema,
                                     (uint32_t)schema_find_id(&self->topic->schema, batch_column));
    weir_publisher_on_reject(publisher, owner_rejected, self);
    return self;
}

void load_destroy(load **self)
{
    if (!*self)
        return;
    clear_progress(*self);
    weir_publisher_on_reject((*self)->publisher, NULL, NULL);
    if ((*self)->keeps_runs)
        run_holder_free(&(*self)->held);
    arena_destroy(&(*self)->memory);
    arena_destroy(&(*self)->doubtful_memory);
    free(*self);
    *self = NULL;
}

/* Takes the first events away from the rest. */
static input_part take_events(input_part *rest, uint32_t count, arena *memory)
{
    input_part head = {.now_us = rest->now_us}, tail = head;
    VECTOR_EACH (item, rest->rejected) {
        if (item->index < count)
            ARENA_PUSH(memory, head.rejected, *item);
        else
            ARENA_PUSH(memory, tail.rejected,
                       (rejection){item->index - count, item->reason, item->raw});
    }
    uint32_t rows = count - (uint32_t)head.rejected.count;
    head.rows = batch_slice(rest->rows, 0, rows, memory);
    tail.rows = batch_slice(rest->rows, rows, rest->rows->rows - rows, memory);
    *rest = tail;
    return head;
}

/* By every shard; and by the one that is furthest. */
static uint64_t events_held(const load *self)
{
    return self->marks.shards[0].next_seq - 1;
}

static uint64_t events_begun(const load *self)
{
    return self->marks.shards[self->marks.count - 1].next_seq - 1;
}

static bool other_input(const load *self, error *err)
{
    return error_set(err, SQLSTATE_SEQUENCE,
                     "producer \"%s\" has already published %s%" PRIu64
                     " rows to %s, and this input does not start with them; "
                     "give the same input and options again, or use another --producer",
                     self->options.producer,
                     events_held(self) < events_begun(self) ? "some of " : "", events_begun(self),
                     self->topic->name);
}

static void keep_doubtful(load *self, const input_part *events)
{
    arena *memory = self->doubtful_memory;
    held_part kept = {{.rows = batch_copy(events->rows, memory)}, self->digest};
    VECTOR_EACH (bad, events->rejected)
        ARENA_PUSH(memory, kept.events.rejected,
                   (rejection){bad->index, arena_strdup(memory, bad->reason),
                               arena_strdup(memory, bad->raw)});
    ARENA_PUSH(memory, self->doubtful, kept);
}

/* Takes the events up to the next shard's mark, and compares their digest once it is there. */
static bool pass_held(load *self, input_part *events, error *err)
{
    while (self->marks.shards[self->checked_marks].next_seq - 1 == self->events)
        self->checked_marks++;
    const producer_mark *mark = &self->marks.shards[self->checked_marks];
    const uint64_t end = mark->next_seq - 1;
    const uint32_t count = (uint32_t)MIN(end - self->events, input_part_events(events));
    const input_part passed = take_events(events, count, self->memory);
    self->digest = digest_events(self->digest, &passed);
    if (self->events < events_held(self))
        self->rejected_before += (int64_t)passed.rejected.count;
    else
        keep_doubtful(self, &passed);
    self->events += count;
    return self->events < end || (mark->has_digest && mark->digest == self->digest) ||
           other_input(self, err);
}

static bool admit(load *self, const input_part *events, error *err)
{
    if (stop_requested())
        return error_set(err, SQLSTATE_CANCELED, "interrupted");
    VECTOR_EACH (item, events->rejected) {
        if (self->options.atomic)
            return error_set(err, SQLSTATE_DATA, "%s", item->reason);
        show_rejection(self, item->reason);
    }
    if (self->options.producer)
        self->digest = digest_events(self->digest, events);
    self->events += input_part_events(events);
    return true;
}

static bool send_with_digest(load *self, const input_part *events, uint64_t digest, error *err)
{
    publish_options options = {.rejected = &events->rejected,
                               .has_digest = self->options.producer != NULL,
                               .digest = digest,
                               .more = self->options.atomic,
                               .expects_more = self->is_at_hand,
                               .system_time_us = self->options.system_time_us};
    return client_publish_batch(self->publisher, events->rows, &options) >= WEIR_OK ||
           client_failed(err);
}

/* They are the last that were admitted. */
static bool send_admitted(load *self, const input_part *events, error *err)
{
    return send_with_digest(self, events, self->digest, err);
}

static bool send_doubtful(load *self, error *err)
{
    VECTOR_EACH (each, self->doubtful)
        if (!send_with_digest(self, &each->events, each->digest, err))
            return false;
    memset(&self->doubtful, 0, sizeof self->doubtful);
    arena_reset(self->doubtful_memory);
    return true;
}

static bool publish(load *self, const input_part *events, error *err)
{
    return admit(self, events, err) && send_admitted(self, events, err);
}

static bool hold(load *self, const input_part *events, error *err)
{
    if (!admit(self, events, err))
        return false;
    run_holder_add(&self->held, events);
    return true;
}

static bool send_held(load *self, error *err)
{
    const input_part events = run_holder_events(&self->held, self->memory);
    const bool ok = input_part_events(&events) == 0 || send_admitted(self, &events, err);
    if (ok)
        run_holder_clear(&self->held);
    return ok;
}

static bool publish_whole_runs(load *self, input_part events, error *err)
{
    const uint32_t ended = run_holder_find_last(&self->held, &events);
    if (ended > 0) {
        const input_part head = take_events(&events, ended, self->memory);
        if (!hold(self, &head, err))
            return false;
    }
    const bool is_due = run_holder_ends_at(&self->held, &events) || run_holder_is_full(&self->held);
    return (!is_due || send_held(self, err)) && hold(self, &events, err);
}

/* In microseconds from now. The first row with a time is due at once. */
static double time_until_due(load *self, const column *times, uint32_t row, int64_t now_us)
{
    int64_t time = times->ints[row];
    if (column_is_null(times, row) || time == TIME_MAX || time == TIME_MIN)
        return 0;
    if (!self->is_pacing) {
        self->is_pacing = true;
        self->pace_origin = time;
        self->pace_started_us = now_us;
    }
    double span_us =
        ((double)time - (double)self->pace_origin) * (times->type == TYPE_DATE ? DAY_US : 1);
    return span_us / self->options.speed - (double)(now_us - self->pace_started_us);
}

static bool publish_paced(load *self, const input_part *events, error *err)
{
    const column *times = &events->rows->columns[self->options.pace_column];
    arena *memory = arena_new();
    bool ok = true;
    for (uint32_t sent = 0, due = 0; ok && sent < events->rows->rows; sent = due) {
        int64_t now_us = clock_steady_us(self->clock);
        double wait_us = 0;
        while (due < events->rows->rows &&
               (wait_us = time_until_due(self, times, due, now_us)) <= 0)
            due++;
        arena_reset(memory);
        if (due > sent)
            ok = publish(self,
                         &(input_part){.rows = batch_slice(events->rows, sent, due - sent, memory),
                                       .now_us = events->now_us},
                         err);
        else if (poll(&(struct pollfd){stop_descriptor(), POLLIN, 0}, 1,
                      (int)ceil(fmin(wait_us / MILLISECOND_US, WAKE_MS))) > 0)
            ok = error_set(err, SQLSTATE_CANCELED, "interrupted");
        show_progress(self);
    }
    arena_destroy(&memory);
    return ok;
}

bool load_send(load *self, input_part events, error *err)
{
    arena_reset(self->memory);
    show_progress(self);
    while (self->events < events_begun(self) && input_part_events(&events) > 0)
        if (!pass_held(self, &events, err) ||
            (self->events == events_begun(self) && !send_doubtful(self, err)))
            return false;
    if (input_part_events(&events) == 0)
        return true;
    if (self->keeps_runs)
        return publish_whole_runs(self, events, err);
    bool paced = self->options.speed > 0 && events.rejected.count == 0;
    return (paced ? publish_paced : publish)(self, &events, err);
}

bool load_complete(load *self, error *err)
{
    if (self->events < events_begun(self))
        return other_input(self, err);
    if (!self->options.atomic || self->events == events_held(self))
        return true;
    publish_options options = {.has_digest = self->options.producer != NULL,
                               .digest = self->digest,
                               .system_time_us = self->options.system_time_us};
    return client_publish_batch(self->publisher, NULL, &options) >= WEIR_OK || client_failed(err);
}

bool load_flush(load *self, error *err)
{
    if (self->keeps_runs && !send_held(self, err))
        return false;
    weir_status status;
    while ((status = weir_publisher_flush(self->publisher, WAKE_MS)) == WEIR_TIMEOUT)
        show_progress(self);
    clear_progress(self);
    return status >= WEIR_OK || client_failed(err);
}

static const char *rows_text(load *self, int64_t count)
{
    return arena_printf(self->memory, "%" PRId64 " row%s", count, count == 1 ? "" : "s");
}

static void note_behind(load *self, int64_t count)
{
    int at = schema_find_id(&self->topic->schema, self->topic->watermark_column);
    const char *hint = "";
    if (at >= 0 && !self->options.is_sorted)
        hint = arena_printf(self->memory, "; to sort the input first, use --order-by %s",
                            self->topic->schema.fields[at].name);
    command_note("%s came behind the watermark, and may be late for windows%s",
                 rows_text(self, count), hint);
}

int64_t load_summarise(load *self)
{
    publish_totals totals = client_publisher_totals(self->publisher);
    clear_progress(self);
    buffer commit = {0};
    if (totals.commit_time_us != 0 && self->options.system_time_us) {
        buffer_append_string(&commit, ", at system time ");
        datetime_format(TYPE_TIMESTAMPTZ, *self->options.system_time_us, false, &commit);
    } else if (totals.commit_time_us != 0) {
        buffer_append_string(&commit, ", last commit at ");
        datetime_format(TYPE_TIMESTAMPTZ, totals.commit_time_us, false, &commit);
    }
    command_note("published %s to %s%s", rows_text(self, totals.accepted - totals.duplicates),
                 self->topic->name, buffer_string(&commit));
    buffer_free(&commit);

    const int64_t skipped = (int64_t)events_held(self) + totals.duplicates;
    if (self->options.producer && skipped > 0 && self->events >= events_begun(self))
        command_note("skipped %s that producer \"%s\" had sent before", rows_text(self, skipped),
                     self->options.producer);
    if (totals.overwritten > 0)
        command_note("%s overwrote a row with the same key from this load",
                     rows_text(self, totals.overwritten));
    if (totals.behind > 0)
        note_behind(self, totals.behind);
    if (totals.pending > 0)
        command_note("%s had no acknowledgement, and may or may not be stored",
                     rows_text(self, totals.pending));
    int64_t rejected = totals.rejected + self->rejected_before;
    if (rejected > 0)
        command_note("rejected %s; see SELECT * FROM retained(weir.rejected)",
                     rows_text(self, rejected));
    return rejected;
}
