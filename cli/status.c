/* `weir status`: the system tables, for people. */
#include <poll.h>

#include "base/clock.h"
#include "cli/command.h"
#include "cli/connection.h"
#include "cli/output/printer.h"
#include "cli/output/text_table.h"

#define MAX_INTERVAL_SECONDS 3600

typedef struct {
    const char *url;
    double interval_seconds;
} status_settings;

static const option options[] = {
    OPTION("interval", "SECONDS", OPTION_REAL, status_settings, interval_seconds,
           "the time over which rates are measured (default 0.5)"),
    OPTION_URL(status_settings),
    {0},
};

/* The first columns of the queries on weir.shards. A row for a whole topic has the count of its
 * shards for a number. */
enum { SHARD_TOPIC, SHARD_NUMBER, SHARD_EVENTS };
#define SAMPLE_QUERY "SELECT topic, shard, events FROM weir.shards"
typedef enum { NO_RATES, RATES_OF_TOPICS, RATES_OF_SHARDS } rate_kind;

typedef struct {
    const char *title, *query;
    rate_kind rates;
    bool is_optional; /* left out if it has no rows */
} section;

static const section sections[] = {
    {"Agents",
     "SELECT name, CASE WHEN draining AND state = 'up' THEN 'draining' ELSE state END AS state,"
     " host, pid, url, error FROM weir.agents ORDER BY name",
     NO_RATES, false},
    {"Partitions",
     "SELECT name, state, agent, epoch, replicas, in_sync_agents AS in_sync, moving_to, error"
     " FROM weir.partitions WHERE EXISTS (SELECT FROM weir.partitions"
     " WHERE name <> agent OR replicas > 1 OR moving_to IS NOT NULL) ORDER BY name",
     NO_RATES, true},
    {"Topics",
     "SELECT topic, count(*) AS shards,"
     " CASE WHEN count(events) = count(*) THEN sum(events)::bigint END AS events, kind,"
     " string_agg(DISTINCT agent, ', ' ORDER BY agent) AS agent,"
     " CASE WHEN count(events) = count(*) THEN sum(\"rows\")::bigint END AS \"rows\","
     " CASE WHEN count(events) = count(*) THEN sum(bytes)::bigint END AS bytes,"
     " CASE WHEN count(events) = count(*) THEN sum(rejected_events)::bigint END AS rejected,"
     " CASE WHEN count(watermark) = count(*) THEN min(watermark) END AS watermark"
     " FROM weir.shards GROUP BY topic, kind ORDER BY topic",
     RATES_OF_TOPICS, false},
    {"Shards",
     "SELECT topic, shard, events, agent, \"rows\", bytes, rejected_events AS rejected, watermark"
     " FROM weir.shards WHERE topic IN (SELECT topic FROM weir.shards WHERE shard = 1)"
     " ORDER BY topic, shard",
     RATES_OF_SHARDS, true},
    {"Views",
     "SELECT name, state, agent, lag_events AS lag, state_bytes, late_events AS late,"
     " unmatched_events AS unmatched, failed_events AS failed, missed_events AS missed"
     " FROM weir.views ORDER BY name",
     NO_RATES, false},
    {"Triggers",
     "SELECT name, state, source, dataflow, agent, lag_events AS lag, committed, aborted,"
     " missed_events AS missed, error FROM weir.triggers ORDER BY name",
     NO_RATES, true},
    {"Multicast",
     "SELECT topic, shard, agent, address, listeners, fallen_back, sent_bytes, queued_bytes,"
     " skipped_bytes, error FROM weir.multicast ORDER BY topic, shard",
     NO_RATES, true},
    {"Fallen back to tcp",
     "SELECT topic, shard, name, reason FROM weir.listeners WHERE state = 'fallback'"
     " ORDER BY topic, shard, listener",
     NO_RATES, true},
    {"Sources", "SELECT name, state, agent, lag_bytes, error FROM weir.sources ORDER BY name",
     NO_RATES, true},
    {"Mirrors", "SELECT name, state, source, upstream, error FROM weir.mirrors ORDER BY name",
     NO_RATES, true},
    {"Sinks", "SELECT name, state, agent, lag_events AS lag, error FROM weir.sinks ORDER BY name",
     NO_RATES, true},
};

typedef struct {
    const char *topic;
    int64_t shard, events;
} shard_sample;

typedef struct {
    weir_client *client;
    VECTOR(shard_sample) earlier;
    int64_t earlier_us;
    arena *memory;
    buffer out;
} survey;

static bool take_sample(survey *self)
{
    weir_cursor *cursor = weir_cursor_open(self->client, SAMPLE_QUERY, NULL, 0);
    weir_status status = WEIR_ERROR;
    weir_rows *rows;
    self->earlier_us = clock_steady_us(clock_system());
    while (cursor && (status = weir_cursor_fetch(cursor, 0, WEIR_FOREVER, &rows)) == WEIR_OK) {
        for (size_t row = 0; row < weir_row_count(rows); row++) {
            shard_sample sample = {
                arena_strdup(self->memory, weir_get_text(rows, row, SHARD_TOPIC)),
                weir_get_int(rows, row, SHARD_NUMBER), weir_get_int(rows, row, SHARD_EVENTS)};
            if (!weir_is_null(rows, row, SHARD_EVENTS))
                ARENA_PUSH(self->memory, self->earlier, sample);
        }
    }
    weir_cursor_close(&cursor);
    return status == WEIR_DONE;
}

/* Empty unless the shards answered both times. */
static const char *rate_text(survey *self, rate_kind kind, weir_rows *rows, size_t row,
                             int64_t now_us)
{
    const char *topic = weir_get_text(rows, row, SHARD_TOPIC);
    const int64_t number = weir_get_int(rows, row, SHARD_NUMBER);
    int64_t added = weir_get_int(rows, row, SHARD_EVENTS), samples = 0;
    VECTOR_EACH (sample, self->earlier) {
        if (strcmp(sample->topic, topic) != 0 ||
            (kind == RATES_OF_SHARDS && sample->shard != number))
            continue;
        added -= sample->events;
        samples++;
    }
    if (weir_is_null(rows, row, SHARD_EVENTS) || added < 0 ||
        samples != (kind == RATES_OF_SHARDS ? 1 : number))
        return "";
    return arena_printf(self->memory, "%.0f",
                        (double)added * SECOND_US / (double)MAX(now_us - self->earlier_us, 1));
}

static bool draw_section(survey *self, const section *part)
{
    weir_cursor *cursor = weir_cursor_open(self->client, part->query, NULL, 0);
    if (!cursor)
        return false;
    int64_t now_us = clock_steady_us(clock_system());
    const schema *fields = client_schema(weir_cursor_columns(cursor));
    text_table *table = text_table_new();
    for (uint32_t i = 0; i < fields->count; i++) {
        type_id type = fields->fields[i].type.id;
        text_table_add_column(table, fields->fields[i].name,
                              type == TYPE_INTEGER || type == TYPE_BIGINT);
        if (part->rates && i == SHARD_EVENTS)
            text_table_add_column(table, "events/s", true);
    }

    weir_status status;
    weir_rows *rows;
    size_t count = 0;
    while ((status = weir_cursor_fetch(cursor, 0, WEIR_FOREVER, &rows)) == WEIR_OK) {
        for (size_t row = 0; row < weir_row_count(rows); row++, count++) {
            for (uint32_t i = 0; i < fields->count; i++) {
                const char *text = weir_get_text(rows, row, i);
                text_table_add_cell(table, slice_of(text ? text : ""));
                if (part->rates && i == SHARD_EVENTS)
                    text_table_add_cell(table,
                                        slice_of(rate_text(self, part->rates, rows, row, now_us)));
            }
        }
    }
    if (count > 0 || !part->is_optional)
        buffer_printf(&self->out, "%s%s%s\n", self->out.size ? "\n" : "", part->title,
                      count ? "" : ": none");
    if (count > 0)
        text_table_draw(table, &self->out);
    text_table_destroy(&table);
    weir_cursor_close(&cursor);
    return status == WEIR_DONE;
}

static int run(const void *given, operands rest)
{
    (void)rest;
    const status_settings *settings = given;
    if (settings->interval_seconds > MAX_INTERVAL_SECONDS)
        return command_misused("--interval is at most %d seconds", MAX_INTERVAL_SECONDS);
    survey self = {.client = connection_open(settings->url), .memory = arena_new()};
    bool is_well = self.client && take_sample(&self);
    if (is_well)
        poll(&(struct pollfd){stop_descriptor(), POLLIN, 0}, 1,
             (int)(settings->interval_seconds * 1000));
    for (size_t i = 0; is_well && i < COUNT_OF(sections); i++)
        is_well = draw_section(&self, &sections[i]);

    int status = is_well ? EXIT_DONE : command_error(client_error());
    if (is_well && output_write(&self.out) == OUTPUT_FAILED)
        status = EXIT_FAILED;
    buffer_free(&self.out);
    arena_destroy(&self.memory);
    connection_close(&self.client);
    return status;
}

const command command_status = {
    .name = "status",
    .summary = "show agents, topics, rates and lag",
    .usage = "[OPTION...]",
    .details = "Programs can query the tables in the schema weir for the same figures.\n",
    .options = options,
    .defaults = &(const status_settings){.url = DEFAULT_URL, .interval_seconds = 0.5},
    .settings_bytes = sizeof(status_settings),
    .run = run,
};
