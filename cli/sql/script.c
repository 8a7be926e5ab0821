#include "cli/sql/script.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/time_text.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "cli/sql/statement_text.h"
#include "client/batches.h"
#include "sql/parse/lexer.h"
#include "sql/parse/parser.h"
#include "topics/input/source.h"

/* How much of a long line is shown on either side of a fault. */
#define EXCERPT_BYTES 60

static void append_excerpt(slice line, size_t fault, buffer *out)
{
    size_t from = fault - MIN(fault, EXCERPT_BYTES), to = MIN(line.size, fault + EXCERPT_BYTES);
    while (from > 0 && continues_character(line.data[from]))
        from--;
    while (to < line.size && continues_character(line.data[to]))
        to++;
    char *plain = memcpy(memory_alloc(to - from + 1), line.data + from, to - from);
    for (size_t i = 0; i < to - from; i++)
        if (plain[i] == '\t' || plain[i] == '\r')
            plain[i] = ' ';

    const char *lead = from > 0 ? "  ..." : "  ";
    buffer_append_string(out, lead);
    size_t width = strlen(lead) + terminal_escape((slice){plain, fault - from}, out);
    terminal_escape((slice){plain + fault - from, to - fault}, out);
    buffer_printf(out, "%s\n%*s^\n", to < line.size ? "..." : "", (int)width, "");
    free(plain);
}

static void report(const script *self, const statement_text *failed, const char *severity,
                   const error *cause)
{
    slice text = buffer_slice(&self->text);
    ASSERT(text.data);
    size_t within = cause->position > 0 ? (size_t)cause->position - 1 : failed->first_token;
    size_t fault = MIN(self->done_bytes + within, text.size), line_start = 0, place = 1;
    uint64_t line = self->done_lines + 1;
    for (size_t i = 0; i < fault; i++) {
        place += !continues_character(text.data[i]);
        if (text.data[i] == '\n') {
            line++;
            line_start = i + 1;
            place = 1;
        }
    }
    const char *line_end = memchr(text.data + fault, '\n', text.size - fault);
    size_t line_size = (line_end ? (size_t)(line_end - text.data) : text.size) - line_start;

    buffer out = {0};
    buffer_printf(&out, "%s: ", severity);
    terminal_escape(slice_of(cause->message), &out);
    buffer_printf(&out, " (SQLSTATE %s)\n  at line %" PRIu64, cause->code, line);
    if (cause->position > 0)
        buffer_printf(&out, ", column %zu", place);
    if (self->file_name) {
        buffer_append_string(&out, " of ");
        terminal_escape(slice_of(self->file_name), &out);
    }
    buffer_append_char(&out, '\n');
    const slice faulty = {text.data + line_start, line_size};
    if (cause->position > 0 && !sql_may_hold_password(faulty) &&
        !sql_may_hold_password(slice_of(failed->sql)))
        append_excerpt(faulty, fault - line_start, &out);
    fputs(buffer_string(&out), stderr);
    buffer_free(&out);
}

static script_status fail(const script *self, const statement_text *failed)
{
    report(self, failed, "ERROR", client_error());
    if (stop_requested() && failed->may_write)
        terminal_say("The agent goes on with the statement, which may still take effect.");
    return SCRIPT_FAILED;
}

static script_status print_rows(const script *self, const statement_text *query,
                                weir_cursor *cursor, printer *out)
{
    bool is_endless = weir_cursor_is_endless(cursor);
    if (is_endless && !self->is_quiet)
        fputs("waiting for events; Ctrl-C stops\n", stderr);
    /* A table's heading waits for the first rows, which give its columns their widths. */
    output_status written =
        is_endless && !print_format_is_aligned(self->format) ? printer_flush(out) : OUTPUT_WRITTEN;
    weir_status status = WEIR_OK;
    uint64_t count = 0;
    while (written == OUTPUT_WRITTEN && status == WEIR_OK) {
        weir_rows *rows;
        do
            status = weir_cursor_fetch(cursor, 0, OUTPUT_CHECK_MS, &rows);
        while (status == WEIR_TIMEOUT && !output_is_closed());
        if (status == WEIR_TIMEOUT)
            return SCRIPT_ENDED;
        if (status != WEIR_OK)
            break;
        count += weir_row_count(rows);
        written = printer_add(out, client_batch(rows), client_batch(rows)->rows);
        if (is_endless && written == OUTPUT_WRITTEN)
            written = printer_flush(out);
    }
    if (written == OUTPUT_WRITTEN && (status == WEIR_DONE || count > 0))
        written = printer_flush(out);

    if (written == OUTPUT_CLOSED && stop_requested() && !is_endless) {
        terminal_say("interrupted");
        return SCRIPT_FAILED;
    }
    if (written != OUTPUT_WRITTEN)
        return written == OUTPUT_CLOSED ? SCRIPT_ENDED : SCRIPT_FAILED;
    if (status != WEIR_DONE && !(status == WEIR_INTERRUPTED && is_endless))
        return fail(self, query);
    if (print_format_is_aligned(self->format) && !self->is_quiet)
        fprintf(stderr, "(%" PRIu64 " row%s)\n", count, count == 1 ? "" : "s");
    return status == WEIR_DONE ? SCRIPT_GOES_ON : SCRIPT_ENDED;
}

static script_status run_query(const script *self, const statement_text *query)
{
    weir_cursor *cursor = weir_cursor_open(self->client, query->sql, NULL, 0);
    if (!cursor)
        return fail(self, query);
    const schema *fields = client_schema(weir_cursor_columns(cursor));
    script_status status = SCRIPT_GOES_ON;
    if (fields->count > 0 || !query->may_write) {
        printer *out = printer_new(self->format, fields, false);
        status = print_rows(self, query, cursor, out);
        printer_destroy(&out);
    } else if (!self->is_quiet) { /* a CALL that gives nothing */
        terminal_say("%s", query->tag);
    }
    weir_cursor_close(&cursor);
    return status;
}

/* A taken key or column name counts only after a relation has shown that this is a second run. */
static bool was_done_before(script *self, const statement_text *failed, const error *cause)
{
    if (failed->kind == VERB_DEFINE && (error_is(cause, SQLSTATE_DUPLICATE_RELATION) ||
                                        error_is(cause, SQLSTATE_DUPLICATE_OBJECT) ||
                                        error_is(cause, SQLSTATE_DUPLICATE_FUNCTION)))
        return self->has_repeated = true;
    return self->has_repeated &&
           (error_is(cause, SQLSTATE_UNIQUE) ||
            (error_is(cause, SQLSTATE_DUPLICATE_COLUMN) && strncmp(failed->tag, "ALTER", 5) == 0));
}

static void report_write(const script *self, const statement_text *order, int64_t count)
{
    buffer when = {0};
    if (weir_system_time(self->client)) {
        buffer_append_string(&when, ", at system time ");
        datetime_format(TYPE_TIMESTAMPTZ, weir_system_time(self->client), false, &when);
    }
    fprintf(stderr, "%s %" PRId64 "%s\n", order->tag, count, buffer_string(&when));
    buffer_free(&when);
}

static script_status run_command(script *self, const statement_text *order)
{
    const bool commits = weir_in_transaction(self->client) &&
                         (strcmp(order->tag, "COMMIT") == 0 || strcmp(order->tag, "END") == 0);
    int64_t count = 0;
    if (weir_exec(self->client, order->sql, NULL, 0, &count) != WEIR_OK) {
        error cause = *client_error();
        if (!self->may_repeat || !was_done_before(self, order, &cause))
            return fail(self, order);
        cause.position = 0;
        report(self, order, "SKIPPED", &cause);
        return SCRIPT_GOES_ON;
    }
    if (weir_notice(self->client))
        terminal_say("NOTICE: %s", weir_notice(self->client));
    if (!self->is_quiet && order->kind == VERB_WRITE)
        report_write(self, order, count);
    else if (!self->is_quiet) /* a commit has a notice only if it was a rollback */
        terminal_say("%s", commits && weir_notice(self->client) ? "ROLLBACK" : order->tag);
    return SCRIPT_GOES_ON;
}

static void print_raised(void *context, const char *level, const char *code, const char *message)
{
    (void)context;
    (void)code;
    terminal_say("%s: %s", level, message);
}

static script_status run_timed(script *self, const statement_text *next)
{
    weir_on_raise(self->client, print_raised, NULL);
    const int64_t started_us = clock_steady_us(clock_system());
    const script_status status =
        next->kind == VERB_QUERY ? run_query(self, next) : run_command(self, next);
    /* In a transaction that has failed, only a statement that mends or ends it succeeds. The agent
     * does not hear of Ctrl-C. */
    if (!stop_requested())
        self->is_aborted = status == SCRIPT_FAILED && weir_in_transaction(self->client);
    if (self->is_timed)
        fprintf(stderr, "Time: %.3f ms\n",
                (double)(clock_steady_us(clock_system()) - started_us) / MILLISECOND_US);
    return status;
}

static bool may_send(slice sql, error *err)
{
    if (stop_requested())
        return error_set(err, SQLSTATE_CANCELED, "interrupted");
    /* libweir would take a zero byte for the end, and run what stands before it. */
    return lexer_check_encoding(sql, err);
}

static script_status run_statement(script *self, size_t size)
{
    slice sql = {self->text.data + self->done_bytes, size};
    script_status status = SCRIPT_GOES_ON;
    if (!sql_is_blank(sql)) {
        arena *memory = arena_new();
        statement_text next = statement_text_read(sql, memory);
        error cause;
        if (!may_send(sql, &cause)) {
            report(self, &next, "ERROR", &cause);
            status = SCRIPT_FAILED;
        } else {
            status = run_timed(self, &next);
        }
        arena_destroy(&memory);
    }
    self->done_bytes += size;
    return status;
}

slice script_pending_text(const script *self)
{
    return (slice){self->text.data ? self->text.data + self->done_bytes : "",
                   self->text.size - self->done_bytes};
}

static void drop_finished_lines(script *self)
{
    size_t dropped = 0;
    for (size_t i = 0; i < self->done_bytes; i++) {
        if (self->text.data[i] == '\n') {
            self->done_lines++;
            dropped = i + 1;
        }
    }
    self->text.size -= dropped;
    self->done_bytes -= dropped;
    memmove(self->text.data, self->text.data + dropped, self->text.size);
}

/* Without it, a quote that is never closed would have all later input held, and searched again. */
static script_status check_pending_size(const script *self)
{
    const slice pending = script_pending_text(self);
    if (self->max_statement_bytes == 0 || pending.size <= self->max_statement_bytes)
        return SCRIPT_GOES_ON;
    arena *memory = arena_new();
    const statement_text next = statement_text_read(pending, memory);
    error cause;
    error_fill(&cause, SQLSTATE_LIMIT,
               "the statement has no end within max_statement_bytes (%zu); look for a quote that "
               "is not closed, or raise it with --max-statement-bytes, here and on the agent",
               self->max_statement_bytes);
    report(self, &next, "ERROR", &cause);
    arena_destroy(&memory);
    return SCRIPT_FAILED;
}

script_status script_feed(script *self, slice text)
{
    buffer_append(&self->text, text.data, text.size);
    if (text.size == 0 || !memchr(text.data, ';', text.size))
        return check_pending_size(self);

    script_status status = SCRIPT_GOES_ON;
    for (size_t size;
         status == SCRIPT_GOES_ON && (size = sql_statement_size(script_pending_text(self)));)
        status = run_statement(self, size);
    drop_finished_lines(self);
    return status == SCRIPT_GOES_ON ? check_pending_size(self) : status;
}

/* Runs a last statement that has no semicolon. */
static script_status finish(script *self)
{
    slice rest = script_pending_text(self);
    /* So that a fault at the end of the input is shown on the last line that has text. */
    while (rest.size > 0 && isspace((unsigned char)rest.data[rest.size - 1]))
        rest.size--;
    return rest.size > 0 ? run_statement(self, rest.size) : SCRIPT_GOES_ON;
}

static script_status run_source(script *self, source *bytes)
{
    error err;
    for (bool is_read = source_expect_text(bytes, &err); is_read;
         is_read = source_fill(bytes, &err)) {
        const script_status status = script_feed(self, source_window(bytes));
        source_consume(bytes, source_window(bytes).size);
        if (status != SCRIPT_GOES_ON)
            return status;
        if (source_ended(bytes))
            return finish(self);
    }
    command_note("%s: %s", self->file_name ? self->file_name : "standard input", err.message);
    return SCRIPT_FAILED;
}

script_status script_run_text(script *self, slice text)
{
    source *bytes = source_open_bytes(text);
    const script_status status = run_source(self, bytes);
    source_close(&bytes);
    return status;
}

script_status script_run_file(script *self)
{
    error err;
    source *bytes = source_open(self->file_name ? self->file_name : "-", stop_descriptor(), &err);
    if (!bytes) {
        command_note("%s", err.message);
        return SCRIPT_FAILED;
    }
    const script_status status = run_source(self, bytes);
    source_close(&bytes);
    return status;
}

bool script_is_pending(const script *self)
{
    return !sql_is_blank(script_pending_text(self));
}

script script_beside(const script *self, const char *file_name)
{
    return (script){.client = self->client,
                    .format = self->format,
                    .file_name = file_name,
                    .is_quiet = self->is_quiet,
                    .is_timed = self->is_timed,
                    .max_statement_bytes = self->max_statement_bytes,
                    .is_aborted = self->is_aborted};
}

void script_reset(script *self)
{
    self->text.size = self->done_bytes = self->done_lines = 0;
}

void script_free(script *self)
{
    buffer_free(&self->text);
}
