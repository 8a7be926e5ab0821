/* `weir sub`. A place is saved only after the events before it are written, so a run that is killed
 * may repeat events, and never misses one. */
#include <unistd.h>

#include "base/clock.h"
#include "cli/command.h"
#include "cli/connection.h"
#include "cli/output/printer.h"

#define SAVE_INTERVAL_US (500 * MILLISECOND_US)

typedef struct {
    const char *url, *from, *name;
    int64_t count;
    int format;
} sub_settings;

static const option options[] = {
    OPTION("from", "start|now|POSITION", OPTION_TEXT, sub_settings, from,
           "where to begin (default now for a stream, and start for a CTable)"),
    OPTION("name", "ID", OPTION_TEXT, sub_settings, name,
           "keep the place under this name, and go on from it in the next run"),
    OPTION("count", "N", OPTION_INTEGER, sub_settings, count, "stop after this many events",
           .letter = 'n', .max = INT64_MAX),
    OPTION("format", PRINT_FORMATS, OPTION_CHOICE, sub_settings, format,
           "how events are printed (default json)"),
    OPTION_URL(sub_settings),
    {0},
};

typedef struct {
    const sub_settings *settings;
    weir_subscriber *subscriber;
    printer *out;
    int64_t wanted;   /* events still to print */
    size_t rows_done; /* of the subscriber's present rows */
    int64_t save_us;  /* when the place is next saved; DEADLINE_NEVER if it has not moved */
    bool is_in_snapshot, has_begun;
    weir_transport transport; /* as last told */
    int status;
} follower;

static bool save_place(follower *self)
{
    self->save_us = DEADLINE_NEVER;
    if (!self->settings->name)
        return true;
    weir_status status = weir_subscriber_save(self->subscriber, self->rows_done);
    if (status == WEIR_INTERRUPTED) /* a stop still wants its place kept */
        status = weir_subscriber_save(self->subscriber, self->rows_done);
    if (status != WEIR_OK)
        command_note("cannot save the place of \"%s\": %s", self->settings->name,
                     weir_error_message());
    return status == WEIR_OK;
}

/* A shard that is down now may be back for the next try, and must not hold the others up. */
static void try_saving_place(follower *self)
{
    const weir_status status = self->settings->name
                                   ? client_subscriber_try_save(self->subscriber, self->rows_done)
                                   : WEIR_OK;
    if (status == WEIR_ERROR)
        command_note("cannot save the place of \"%s\": %s", self->settings->name,
                     weir_error_message());
    self->save_us =
        status == WEIR_OK ? DEADLINE_NEVER : clock_steady_us(clock_system()) + SAVE_INTERVAL_US;
}

static bool check_output(follower *self, output_status written)
{
    if (written == OUTPUT_FAILED)
        self->status = EXIT_FAILED;
    return written == OUTPUT_WRITTEN;
}

static bool print_events(follower *self, const batch *events)
{
    uint32_t count = (uint32_t)MIN(events->rows, self->wanted);
    self->rows_done = 0;
    if (!check_output(self, printer_add(self->out, events, count)) ||
        !check_output(self, printer_flush(self->out)))
        return false;
    self->wanted -= count;
    self->rows_done = count < events->rows ? count : WEIR_ALL_ROWS;
    return true;
}

static void tell_transport(follower *self)
{
    const char *reason;
    const weir_transport transport = weir_subscriber_transport(self->subscriber, &reason);
    if (transport == self->transport)
        return;
    self->transport = transport;
    if (transport == WEIR_FALLBACK)
        command_note("falling back to tcp: %s", reason);
    else
        command_note("receiving by %s", transport == WEIR_MULTICAST ? "multicast" : "tcp");
}

/* Takes what comes next. False to stop. */
static bool step(follower *self)
{
    int64_t now_us = clock_steady_us(clock_system());
    if (now_us >= self->save_us) {
        try_saving_place(self);
        return true;
    }
    int64_t timeout_ms = self->save_us == DEADLINE_NEVER
                             ? OUTPUT_CHECK_MS
                             : (self->save_us - now_us) / MILLISECOND_US + 1;
    weir_rows *rows;
    weir_status status = weir_subscriber_next(self->subscriber, timeout_ms, &rows);
    tell_transport(self);
    if (status == WEIR_TIMEOUT)
        return !output_is_closed();
    if (self->settings->name && self->save_us == DEADLINE_NEVER)
        self->save_us = clock_steady_us(clock_system()) + SAVE_INTERVAL_US;

    bool has_begun = self->has_begun;
    self->has_begun = true;
    switch (status) {
    case WEIR_OK:
        return print_events(self, client_batch(rows));
    case WEIR_GAP:
        command_note("gap: %s", weir_error_message());
        return true;
    case WEIR_SNAPSHOT_BEGIN:
        if (has_begun)
            command_note("all rows of the CTable follow, and replace whatever came before");
        self->is_in_snapshot = true;
        return true;
    case WEIR_SNAPSHOT_END:
        self->is_in_snapshot = false;
        return true;
    case WEIR_INTERRUPTED:
        return false;
    default:
        self->status = command_error(client_error());
        return false;
    }
}

/* A count that ends with a CTable's last row must leave the place after the snapshot. */
static bool wants_more(const follower *self)
{
    return self->wanted > 0 || (self->is_in_snapshot && self->rows_done == WEIR_ALL_ROWS);
}

static int follow(follower *self, const char *topic)
{
    /* So that "now" means this run's start even if it prints nothing. */
    if (!save_place(self))
        return EXIT_FAILED;
    command_note("subscribed to %s", topic);
    /* A table's heading waits for the first rows, which give its columns their widths. */
    bool goes_on = print_format_is_aligned(self->settings->format) ||
                   check_output(self, printer_flush(self->out));
    while (goes_on && wants_more(self) && !stop_requested())
        goes_on = step(self);

    if (self->save_us != DEADLINE_NEVER && !save_place(self))
        self->status = EXIT_FAILED;
    command_note("stopped at position %s",
                 weir_subscriber_position(self->subscriber, self->rows_done));
    return self->status;
}

static int run(const void *given, operands rest)
{
    const sub_settings *settings = given;
    if (settings->format == PRINT_MSGPACK && isatty(STDOUT_FILENO))
        return command_misused("msgpack is not for a terminal; send it to a file or a pipe");
    follower self = {.settings = settings, .wanted = settings->count, .rows_done = WEIR_ALL_ROWS};
    weir_client *client = connection_open(settings->url);
    if (client)
        self.subscriber =
            weir_subscriber_open(client, rest.items[0], settings->from, settings->name);
    int status;
    if (self.subscriber) {
        self.out =
            printer_new(settings->format, client_schema(weir_subscriber_columns(self.subscriber)),
                        weir_subscriber_is_table(self.subscriber));
        status = follow(&self, rest.items[0]);
    } else {
        status = command_error(client_error());
    }
    printer_destroy(&self.out);
    weir_subscriber_close(&self.subscriber);
    connection_close(&client);
    return status;
}

const command command_sub = {
    .name = "sub",
    .summary = "print a topic's events as they come",
    .usage = "TOPIC [OPTION...]",
    .details =
        "A CTable gives its rows and then its changes, each with _op: insert, update or delete.\n"
        "On exit the position is printed on standard error; --from takes it.\n",
    .options = options,
    .min_operands = 1,
    .max_operands = 1,
    .defaults = &(const sub_settings){.url = DEFAULT_URL, .count = INT64_MAX, .format = PRINT_JSON},
    .settings_bytes = sizeof(sub_settings),
    .run = run,
};
