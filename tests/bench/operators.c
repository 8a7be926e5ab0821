/* Times one view's operators on one thread, over bids that are already in memory.
 *
 *     operators QUERY.sql SCHEMA.sql bid.csv dim.csv [RESULT.csv]
 *
 * The CSV files have a header line, and plain fields in the order of their relation's columns. */
#include <errno.h>
#include <stdio.h>
#include <time.h>

#include "agent/operators/pipeline.h"
#include "base/limits.h"
#include "base/value_text.h"
#include "sql/ddl.h"
#include "sql/plan/planner.h"

#define REPETITIONS 5

typedef VECTOR(batch *) batch_list;

typedef struct {
    arena *memory;
    catalog *relations;
    const plan *plan;
    input_binding *bindings;
    uint32_t pushed_input;
    batch_list bids;
} workload;

typedef struct {
    arena *copies;
    uint64_t rows;
    FILE *csv; /* or NULL */
} sink;

static _Noreturn void die(const char *subject, const char *message)
{
    (void)fprintf(stderr, "operators: %s: %s\n", subject, message);
    exit(1);
}

static FILE *open_file(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    if (!file)
        die(path, strerror(errno));
    return file;
}

static void apply_file(workload *self, const char *path)
{
    FILE *file = open_file(path, "r");
    buffer text = {0}, notice = {0};
    for (int c; (c = getc(file)) != EOF;)
        buffer_append_char(&text, (char)c);
    (void)fclose(file);
    for (slice rest = buffer_slice(&text); !sql_is_blank(rest);) {
        error err;
        size_t size = sql_statement_size(rest);
        size = size > 0 ? size : rest.size;
        statement *parsed = sql_parse((slice){rest.data, size}, (int)LIMITS_DEFAULT.max_nesting,
                                      self->memory, &err);
        if (parsed && parsed->kind != STATEMENT_DDL)
            die(path, "only statements that define relations can be run here");
        catalog *next = parsed ? ddl_apply(parsed, self->relations, &notice, &err) : NULL;
        if (!next)
            die(path, err.message);
        catalog_destroy(&self->relations);
        self->relations = next;
        rest = (slice){rest.data + size, rest.size - size};
    }
    buffer_free(&text);
    buffer_free(&notice);
}

static void parse_line(const char *path, char *line, batch *rows, arena *memory)
{
    line[strcspn(line, "\r\n")] = '\0';
    for (uint32_t i = 0; i < rows->schema->count; i++) {
        const char *text = strsep(&line, ",");
        if (!text)
            die(path, "a line has too few fields");
        error err;
        value item = VALUE_NULL;
        if (*text &&
            !value_parse(rows->schema->fields[i].type, slice_of(text), memory, &item, &err))
            die(path, err.message);
        if (!item.is_null && type_layout(rows->columns[i].type) == LAYOUT_STRING)
            item.as_string =
                string_copy(string_slice(&item.as_string).data, item.as_string.size, memory);
        column_set(&rows->columns[i], rows->rows, &item, BATCH_ROWS, memory);
    }
    rows->rows++;
}

static batch_list read_csv(const char *path, const schema *fields, arena *memory)
{
    FILE *file = open_file(path, "r");
    batch_list result = {0};
    batch *rows = NULL;
    char *line = NULL;
    size_t capacity = 0;
    for (bool is_header = true; getline(&line, &capacity, file) > 0; is_header = false) {
        if (is_header)
            continue;
        if (!rows || rows->rows == BATCH_ROWS) {
            rows = batch_new(fields, BATCH_ROWS, memory);
            rows->rows = 0;
            ARENA_PUSH(memory, result, rows);
        }
        parse_line(path, line, rows, memory);
    }
    free(line);
    (void)fclose(file);
    return result;
}

/* Gives the batches the watermarks and marks that a stream's shard would. */
static void mark_times(const batch_list *batches, const relation *stream, arena *memory)
{
    int time_column = schema_find_id(&stream->schema, stream->watermark_column);
    int64_t watermark_us = WATERMARK_NONE;
    for (size_t i = 0; time_column >= 0 && i < batches->count; i++) {
        batch *rows = batches->items[i];
        const column *times = &rows->columns[time_column];
        for (uint32_t row = 0; row < rows->rows; row++) {
            if (column_is_null(times, row))
                continue;
            if (times->ints[row] < watermark_us) {
                if (!rows->behind)
                    rows->behind = column_repeat(TYPE_BIGINT, &(value){.as_int = WATERMARK_NONE},
                                                 rows->rows, memory)
                                       .ints;
                rows->behind[row] = watermark_us;
            }
            watermark_us = MAX(watermark_us, times->ints[row] - stream->watermark_delay_us);
        }
        rows->header.watermark_us = watermark_us;
    }
}

static void load_input(workload *self, uint32_t index, const char *bid_path, const char *dim_path)
{
    const plan_input *input = &self->plan->inputs.items[index];
    const relation *source = input->relation;
    if (input->mode == INPUT_LOOKUP) {
        ctable *table = self->bindings[index].table = ctable_new(source);
        batch_list rows = read_csv(dim_path, &source->schema, self->memory);
        ctable_begin(table, 1, 1);
        VECTOR_EACH (each, rows)
            ctable_apply(table, *each);
        ctable_commit(table);
        return;
    }
    if (input->mode != INPUT_EVENTS || self->bids.count > 0)
        die(source->name, "the view must read one stream, and may look rows up in one CTable");
    self->pushed_input = index;
    self->bids = read_csv(bid_path, &source->schema, self->memory);
    mark_times(&self->bids, source, self->memory);
    ARENA_PUSH(self->memory, self->bids, batch_new(&source->schema, 0, self->memory));
    self->bids.items[self->bids.count - 1]->header.watermark_us = TIME_MAX;
    VECTOR_EACH (each, self->bids)
        *each = batch_conform(*each, &input->schema, self->memory);
}

static bool take_rows(void *context, const batch *rows, error *err)
{
    (void)err;
    sink *self = context;
    rows = batch_copy(rows, self->copies);
    self->rows += rows->rows;
    if (!self->csv)
        return true;
    buffer text = {0};
    for (uint32_t row = 0; row < rows->rows; row++) {
        for (uint32_t i = 0; i < rows->schema->count; i++) {
            value item = column_get(&rows->columns[i], row);
            if (!item.is_null)
                value_format(rows->columns[i].type, &item, &text);
            buffer_append_char(&text, i + 1 < rows->schema->count ? ',' : '\n');
        }
    }
    (void)fwrite(text.data, 1, text.size, self->csv);
    buffer_free(&text);
    return true;
}

/* Returns the number of rows that came out. Not inlined, so that a profiler can be aimed at it. */
__attribute__((noinline)) static uint64_t run_once(const workload *self, FILE *csv)
{
    error err;
    sink out = {.copies = arena_new(), .csv = csv};
    pipeline_call call = {.memory = arena_new(), .err = &err};
    pipeline *running =
        pipeline_new(self->plan, self->bindings, (pipeline_host){&out, take_rows, NULL});
    bool ok = pipeline_start(running, call);
    for (size_t i = 0; ok && i < self->bids.count; i++) {
        ok = pipeline_push(running, self->pushed_input, self->bids.items[i], call);
        arena_reset(call.memory);
        arena_reset(out.copies);
    }
    if (!ok)
        die("the view stopped", err.message);
    pipeline_destroy(&running);
    arena_destroy(&call.memory);
    arena_destroy(&out.copies);
    return out.rows;
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void write_csv(const workload *self, const relation *view, const char *path)
{
    FILE *csv = open_file(path, "w");
    for (uint32_t i = 0; i < view->schema.count; i++)
        (void)fprintf(csv, "%s%c", view->schema.fields[i].name,
                      i + 1 < view->schema.count ? ',' : '\n');
    run_once(self, csv);
    if (ferror(csv) || fclose(csv) != 0)
        die(path, "could not be written");
}

int main(int argc, char **argv)
{
    if (argc != 5 && argc != 6) {
        (void)fputs("usage: operators QUERY.sql SCHEMA.sql bid.csv dim.csv [RESULT.csv]\n", stderr);
        return 2;
    }
    workload self = {.memory = arena_new(), .relations = catalog_new()};
    catalog_put_member(self.relations, &(member){.name = "a1"});
    apply_file(&self, argv[2]);
    apply_file(&self, argv[1]);
    const relation *view = self.relations->relations.items[self.relations->relations.count - 1];
    if (!view->query)
        die(argv[1], "its last statement must create a view");
    error err;
    self.plan = plan_view(view, self.memory, &err);
    if (!self.plan)
        die(argv[1], err.message);
    self.bindings = arena_zeroed(self.memory, self.plan->inputs.count * sizeof(input_binding));
    for (uint32_t i = 0; i < self.plan->inputs.count; i++)
        load_input(&self, i, argv[3], argv[4]);

    uint64_t events = 0, rows = 0;
    VECTOR_EACH (each, self.bids)
        events += (*each)->rows;
    printf("{\"cpu_seconds\": [");
    for (int i = 0; i < REPETITIONS; i++) {
        double started = cpu_seconds();
        rows = run_once(&self, NULL);
        printf("%s%.6f", i > 0 ? ", " : "", cpu_seconds() - started);
    }
    printf("], \"rows\": %llu, \"events\": %llu}\n", (unsigned long long)rows,
           (unsigned long long)events);
    if (argc == 6)
        write_csv(&self, view, argv[5]);

    for (size_t i = 0; i < self.plan->inputs.count; i++)
        if (self.bindings[i].table)
            ctable_destroy(&self.bindings[i].table);
    catalog_destroy(&self.relations);
    arena_destroy(&self.memory);
    return 0;
}
