#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/scan.h"
#include "base/value_text.h"
#include "cli/command.h"
#include "cli/login.h"
#include "cli/pub/create.h"
#include "cli/pub/load.h"
#include "cli/pub/sorter.h"

typedef struct {
    const char *url, *order_by, *producer, *system_time;
    input_options reading; /* only the choices */
    double speed;
    bool create, close_windows, atomic;
    int64_t max_event_bytes, sort_memory_bytes, give_up_seconds;
} pub_settings;

static const pub_settings defaults = {
    .url = DEFAULT_URL, .max_event_bytes = 1 << 20, .give_up_seconds = 60};

static bool set_choice(void *reading, const char *name, const char *text, error *err)
{
    return input_options_set(reading, name, text, err);
}

#define INPUT_OPTION(identifier, name, argument, help)                                             \
    OPTION(name, argument, OPTION_CUSTOM, pub_settings, reading, help, .set = set_choice),

static const option options[] = {
    OPTION_URL(pub_settings),
    OPTION("create", NULL, OPTION_FLAG, pub_settings, create,
           "if TOPIC does not exist, make it a stream with the input's columns"),
    INPUT_CHOICES(INPUT_OPTION) /* each with its comma */
    OPTION("order-by", "COLUMN", OPTION_TEXT, pub_settings, order_by,
           "sort all input by this column first"),
    OPTION("speed", "X", OPTION_REAL, pub_settings, speed,
           "pace rows by the --order-by column, at X times real time"),
    OPTION("close-windows", NULL, OPTION_FLAG, pub_settings, close_windows,
           "afterwards, close the windows that the stream's events are in"),
    OPTION("atomic", NULL, OPTION_FLAG, pub_settings, atomic,
           "write all rows in one transaction, or none"),
    OPTION("producer", "ID", OPTION_TEXT, pub_settings, producer,
           "name the load, so that a rerun sends only what is missing"),
    OPTION("system-time", "TIME", OPTION_TEXT, pub_settings, system_time,
           "import into a history as of this time, in one transaction"),
    OPTION("max-event-bytes", "SIZE", OPTION_BYTES, pub_settings, max_event_bytes,
           "reject larger rows (default 1M)", .min = 1, .max = 64 << 20),
    OPTION("sort-memory", "SIZE", OPTION_BYTES, pub_settings, sort_memory_bytes,
           "the most that --order-by holds (default: half of the machine's memory)", .min = 1,
           .max = INT64_MAX),
    OPTION("give-up", "SECONDS", OPTION_INTEGER, pub_settings, give_up_seconds,
           "how long to wait for an agent that has gone away (default 60)", .min = 1,
           .max = INT32_MAX),
    {0},
};

typedef struct {
    const pub_settings *settings;
    operands files;
    input **inputs; /* one for each file; NULL while it is not open */
    input_options reading;
    load_options loading;
    weir_client *client;
    weir_publisher *publisher;
    const relation *topic;
    load *load;
    sorter *sorter; /* with --order-by */
    /* A sorted load mixes rows of all parts, so they get one time for DEFAULT now(). */
    clock_source stopped_clock;
    int64_t started_us, system_time_us;
} pub;

static int64_t time_of_start(clock_source *clock)
{
    return ((const pub *)((const char *)clock - offsetof(pub, stopped_clock)))->started_us;
}

static int read_system_time(pub *self)
{
    arena *memory = arena_new();
    value time;
    error err;
    const bool ok = value_parse(TYPE(TYPE_TIMESTAMPTZ), slice_of(self->settings->system_time),
                                memory, &time, &err);
    arena_destroy(&memory);
    if (!ok)
        return command_misused("--system-time: %s", err.message);
    if (time.as_int == TIME_MIN || time.as_int == TIME_MAX)
        return command_misused("--system-time must be finite");
    self->system_time_us = time.as_int;
    self->loading.system_time_us = &self->system_time_us;
    return EXIT_DONE;
}

static const char *atomic_option(const pub_settings *settings)
{
    return settings->system_time ? "--system-time" : settings->atomic ? "--atomic" : NULL;
}

static int read_settings(pub *self)
{
    const pub_settings *settings = self->settings;
    if (settings->speed > 0 && !settings->order_by)
        return command_misused("--speed needs --order-by, to name the column that sets the pace");
    if (settings->speed > 0 && atomic_option(settings))
        return command_misused("--speed and %s do not go together: a transaction shows all at once",
                               atomic_option(settings));

    self->reading = settings->reading;
    self->reading.max_event_bytes = (size_t)settings->max_event_bytes;
    self->reading.notice = load_note;
    self->reading.stop_descriptor = stop_descriptor();
    self->loading = (load_options){.producer = settings->producer,
                                   .atomic = atomic_option(settings) != NULL,
                                   .speed = settings->speed,
                                   .is_sorted = settings->order_by != NULL};
    return settings->system_time ? read_system_time(self) : EXIT_DONE;
}

/* A mistyped name shows before anything is published. */
static int check_files(pub *self)
{
    bool all_sized = true;
    for (int i = 0; i < self->files.count; i++) {
        const char *path = self->files.items[i];
        struct stat about;
        if (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &about)
                                   : stat(path, &about) || access(path, R_OK))
            return command_failed("cannot open %s: %s", path, strerror(errno));
        if (S_ISDIR(about.st_mode))
            return command_failed("%s is a folder; name the files in it", path);
        all_sized &= S_ISREG(about.st_mode);
        self->loading.input_bytes =
            all_sized ? self->loading.input_bytes + (uint64_t)about.st_size : 0;
    }
    return EXIT_DONE;
}

static int prepare_sort(pub *self)
{
    const pub_settings *settings = self->settings;
    const schema *fields = &self->topic->schema;
    int key = schema_find(fields, settings->order_by);
    for (uint32_t i = 0; key < 0 && i < fields->count; i++)
        if (strcasecmp(fields->fields[i].name, settings->order_by) == 0)
            key = (int)i;
    if (key < 0)
        return command_misused("--order-by: %s has no column \"%s\"", self->topic->name,
                               settings->order_by);
    type_id type = fields->fields[key].type.id;
    if (settings->speed > 0 && (type < TYPE_DATE || type > TYPE_TIMESTAMPTZ))
        return command_misused("--speed needs a date or time to go by, but \"%s\" is %s",
                               settings->order_by, type_table[type].name);
    int64_t max_bytes = settings->sort_memory_bytes
                            ? settings->sort_memory_bytes
                            : sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
    self->sorter = sorter_new(fields, (uint32_t)key, (size_t)max_bytes);
    self->loading.pace_column = (uint32_t)key;
    return EXIT_DONE;
}

/* The inputs stay open, since a pipe cannot be read twice. */
static int create_topic(pub *self, const char *name)
{
    if (self->settings->system_time)
        return command_misused(
            "--system-time needs a CTable with history, but --create makes a stream");
    error err;
    for (int i = 0; i < self->files.count; i++)
        if (!(self->inputs[i] = input_open(self->files.items[i], &self->reading, &err)))
            return command_error(&err);
    return create_stream_for(self->client, name, self->inputs, (size_t)self->files.count,
                             &self->reading, &err)
               ? EXIT_DONE
               : command_error(&err);
}

static int open_publisher(pub *self, const char *name)
{
    const pub_settings *settings = self->settings;
    if (!(self->client = login_connect(settings->url)))
        return command_error(client_error());
    self->publisher = weir_publisher_open(self->client, name, settings->producer);
    if (self->publisher && settings->create)
        command_note("%s exists, and keeps its columns", name);
    if (!self->publisher && settings->create && error_is(client_error(), SQLSTATE_NO_RELATION)) {
        const int status = create_topic(self, name);
        if (status != EXIT_DONE)
            return status;
        self->publisher = weir_publisher_open(self->client, name, settings->producer);
    }
    return self->publisher ? EXIT_DONE : command_error(client_error());
}

static int open_topic(pub *self, const char *name)
{
    const pub_settings *settings = self->settings;
    const int status = open_publisher(self, name);
    if (status != EXIT_DONE)
        return status;
    weir_publisher_set_give_up(self->publisher, settings->give_up_seconds * 1000);
    self->topic = client_publisher_topic(self->publisher);
    self->reading.fields = &self->topic->schema;
    self->reading.allow_deletes = self->topic->kind == RELATION_CTABLE;
    if (settings->close_windows && self->topic->kind != RELATION_STREAM)
        return command_misused("--close-windows needs a stream, and %s is a CTable",
                               self->topic->name);
    if (settings->system_time && !self->topic->options.history)
        return command_misused("--system-time needs a CTable with history, and %s has none",
                               self->topic->name);
    return settings->order_by ? prepare_sort(self) : EXIT_DONE;
}

/* Rejections have no place in the order, so they go ahead of all rows. */
static bool hold_for_sorting(pub *self, input_part events, error *err)
{
    if (!sorter_add(self->sorter, events.rows, err))
        return false;
    events.rows->rows = 0;
    for (uint32_t i = 0; i < events.rejected.count; i++)
        events.rejected.items[i].index = i;
    return load_send(self->load, events, err);
}

static bool read_file(pub *self, int at, error *err)
{
    input *file = self->inputs[at] ? self->inputs[at]
                                   : input_open(self->files.items[at], &self->reading, err);
    self->inputs[at] = NULL;
    clock_source *clock = self->sorter ? &self->stopped_clock : clock_system();
    uint64_t bytes_read = 0;
    input_part events;
    bool ok = file != NULL;
    while (ok && (ok = input_next(file, clock, &events, err)) && input_part_events(&events) > 0) {
        ok =
            self->sorter ? hold_for_sorting(self, events, err) : load_send(self->load, events, err);
        load_advance(self->load, input_bytes_read(file) - bytes_read);
        bytes_read = input_bytes_read(file);
    }
    input_close(&file);
    return ok;
}

static bool send_sorted(pub *self, error *err)
{
    arena *memory = arena_new();
    bool ok = true;
    for (batch *rows; ok && (rows = sorter_next(self->sorter, memory)); arena_reset(memory))
        ok = load_send(self->load, (input_part){.rows = rows, .now_us = self->started_us}, err);
    arena_destroy(&memory);
    return ok;
}

static bool send_all(pub *self, error *err)
{
    for (int i = 0; i < self->files.count; i++)
        if (!read_file(self, i, err))
            return false;
    return (!self->sorter || send_sorted(self, err)) && load_complete(self->load, err);
}

static bool close_windows(pub *self)
{
    buffer sql = {0};
    buffer_append_string(&sql, "ALTER STREAM \"");
    for (const char *at = self->topic->name; *at; at++)
        buffer_append(&sql, *at == '"' ? "\"\"" : at, 1 + (*at == '"'));
    buffer_append_string(&sql, "\" CLOSE WINDOWS");
    weir_status status = weir_exec(self->client, buffer_string(&sql), NULL, 0, NULL);
    buffer_free(&sql);
    return status == WEIR_OK;
}

/* What was read before a failure is still seen through, unless the load is atomic. */
static int publish(pub *self)
{
    error err, flush_err;
    if (!(self->load = load_start(self->publisher, &self->loading, &err)))
        return command_error(&err);
    stop_signals_catch();
    self->reading.context = self->load;

    uint64_t first_seq = client_publisher_next_seq(self->publisher);
    bool sent = send_all(self, &err);
    if (!sent && self->loading.atomic) {
        load_note(self->load, err.message);
        return command_failed("nothing was written, because of %s", atomic_option(self->settings));
    }
    bool flushed = load_flush(self->load, &flush_err);
    /* An error of a class 2x is the owner's verdict on the data, so the outcome is in no doubt. Nor
     * is it for a transaction that spans shards, which is never committed. */
    if (!flushed && self->loading.atomic &&
        (flush_err.code[0] == '2' || error_is(&flush_err, SQLSTATE_UNSUPPORTED)))
        return command_error(&flush_err);
    if (!sent && client_publisher_next_seq(self->publisher) == first_seq)
        return command_error(&err);
    int64_t rejected = load_summarise(self->load);
    if (!sent || !flushed)
        return command_error(sent ? &flush_err : &err);
    if (self->settings->close_windows && !close_windows(self))
        return command_failed("cannot close the windows: %s", weir_error_message());
    return rejected > 0 ? EXIT_REJECTED : EXIT_DONE;
}

static int run(const void *settings, operands rest)
{
    char dash[] = "-", *standard_input[] = {dash};
    pub self = {.settings = settings,
                .files = rest.count > 1 ? (operands){rest.items + 1, rest.count - 1}
                                        : (operands){standard_input, 1},
                .stopped_clock = {.wall_us = time_of_start},
                .started_us = clock_wall_us(clock_system())};
    self.inputs = memory_zeroed((size_t)self.files.count * sizeof(input *));
    int status = read_settings(&self);
    if (status == EXIT_DONE)
        status = check_files(&self);
    if (status == EXIT_DONE)
        status = open_topic(&self, rest.items[0]);
    if (status == EXIT_DONE)
        status = publish(&self);
    for (int i = 0; i < self.files.count; i++)
        input_close(&self.inputs[i]);
    free(self.inputs);
    load_destroy(&self.load);
    sorter_destroy(&self.sorter);
    weir_publisher_abandon(&self.publisher);
    weir_disconnect(&self.client);
    return status;
}

const command command_pub = {
    .name = "pub",
    .summary = "publish files or standard input to a stream or CTable",
    .usage = "TOPIC [FILE...] [OPTION...]",
    .details = "Reads CSV, JSON or msgpack, also with gzip. No FILE, or -, means standard input.\n"
               "Rows of a CTable are upserted, or deleted if their _op is \"delete\".\n"
               "With history, they may have _valid_from and _valid_to.\n"
               "Bad rows go to weir.rejected, the rest are published, and the exit status is 3.\n",
    .options = options,
    .min_operands = 1,
    .max_operands = OPERANDS_ANY,
    .defaults = &defaults,
    .settings_bytes = sizeof defaults,
    .run = run,
};
