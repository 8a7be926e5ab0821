/* Times one view's operators on one thread, over events that are already in memory.
 *
 *     operators SCRIPT.sql DATA_DIRECTORY REPETITIONS RESULT [PARTITION_BY]
 *
 * The script's last statement creates the view. Each relation that it reads has a NAME.csv, with a
 * header line and plain fields in the order of its columns. A stream's output is copied, and a
 * CTable's is written to its table. RESULT gets the answer as CSV.
 *
 * With PARTITION_BY, every run writes and syncs its output as a file sink does, to a directory
 * under RESULT that has the run's number, from 0. */
#include <errno.h>
#include <stdio.h>
#include <time.h>

#include "agent/operators/pipeline.h"
#include "base/limits.h"
#include "base/value_text.h"
#include "replication/files/file_writer.h"
#include "sql/ddl.h"
#include "sql/plan/planner.h"

typedef VECTOR(batch *) batch_list;

typedef struct {
    uint32_t input;
    size_t number;
    const batch *rows;
} push;

typedef struct {
    arena *memory;
    catalog *relations;
    const relation *view;
    const plan *plan;
    input_binding *bindings;
    VECTOR(push) pushes;
    const file_layout *layout; /* or NULL */
} workload;

typedef struct {
    arena *copies;
    ctable *table; /* or NULL */
    uint64_t commit;
    FILE *csv;          /* or NULL */
    file_writer *files; /* or NULL */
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

/* Gives the batches the watermarks and marks that a stream's shard would. They arrive at their
 * watermark's time. */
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
        rows->header.watermark_us = rows->header.commit_time_us = watermark_us;
    }
}

static void load_input(workload *self, uint32_t index, const char *directory)
{
    const plan_input *input = &self->plan->inputs.items[index];
    const relation *source = input->relation;
    batch_list rows = read_csv(arena_printf(self->memory, "%s/%s.csv", directory, source->name),
                               &source->schema, self->memory);
    if (input->mode == INPUT_LOOKUP) {
        ctable *table = self->bindings[index].table = ctable_new(source);
        ctable_begin(table, 1, 1);
        VECTOR_EACH (each, rows)
            ctable_apply(table, *each);
        ctable_commit(table);
        return;
    }
    if (input->mode != INPUT_EVENTS)
        die(source->name, "the view must read streams, and may look rows up in CTables");
    mark_times(&rows, source, self->memory);
    ARENA_PUSH(self->memory, rows, batch_new(&source->schema, 0, self->memory));
    rows.items[rows.count - 1]->header.watermark_us = TIME_MAX;
    VECTOR_EACH (each, rows)
        ARENA_PUSH(
            self->memory, self->pushes,
            (push){index, self->pushes.count, batch_conform(*each, &input->schema, self->memory)});
}

static int compare_pushes(const void *a, const void *b)
{
    const push *left = a, *right = b;
    const int64_t left_us = left->rows->header.watermark_us;
    const int64_t right_us = right->rows->header.watermark_us;
    if (left_us != right_us)
        return left_us < right_us ? -1 : 1;
    return left->number < right->number ? -1 : 1;
}

static void write_rows(const batch *rows, FILE *csv)
{
    buffer text = {0};
    for (uint32_t row = 0; row < rows->rows; row++) {
        for (uint32_t i = 0; i < rows->schema->count; i++) {
            value item = column_get(&rows->columns[i], row);
            if (!item.is_null)
                value_format(rows->columns[i].type, &item, &text);
            buffer_append_char(&text, i + 1 < rows->schema->count ? ',' : '\n');
        }
    }
    (void)fwrite(text.data, 1, text.size, csv);
    buffer_free(&text);
}

static bool commit_files(sink *self, error *err)
{
    return file_writer_commit(self->files, &(position_set){1, {{1, ++self->commit}}}, err);
}

static bool take_rows(void *context, const batch *rows, error *err)
{
    sink *self = context;
    if (self->files)
        return file_writer_add(self->files, rows, err) &&
               (!file_writer_is_full(self->files) || commit_files(self, err));
    if (self->table) {
        write_result result;
        self->commit++;
        ctable_begin(self->table, self->commit, self->commit);
        const bool ok =
            ctable_write(self->table, rows, (write_rules){.on_conflict = CONFLICT_REPLACE},
                         self->copies, &result, err);
        ctable_commit(self->table);
        return ok;
    }
    rows = batch_copy(rows, self->copies);
    if (self->csv)
        write_rows(rows, self->csv);
    return true;
}

static void write_table(const workload *self, const sink *out)
{
    ctable_snapshot *snapshot = ctable_snapshot_new(out->table);
    for (const batch *rows;
         (rows = ctable_snapshot_next(snapshot, &self->view->schema, out->copies));) {
        write_rows(rows, out->csv);
        arena_reset(out->copies);
    }
    ctable_snapshot_destroy(&snapshot);
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Returns its CPU seconds. Not inlined, so that a profiler can be aimed at it. */
__attribute__((noinline)) static double run_once(const workload *self, FILE *csv,
                                                 const char *directory)
{
    const double started = cpu_seconds();
    error err;
    sink out = {.copies = arena_new(), .csv = csv};
    if (directory)
        out.files = file_writer_open(disk_shared(), directory, "bench", self->layout, &err);
    if (directory && !out.files)
        die(directory, err.message);
    out.table = self->view->kind == RELATION_CTABLE ? ctable_new(self->view) : NULL;
    pipeline_call call = {.memory = arena_new(), .err = &err};
    pipeline *running =
        pipeline_new(self->plan, self->bindings, (pipeline_host){&out, take_rows, NULL});
    bool ok = pipeline_start(running, call);
    VECTOR_EACH (next, self->pushes) {
        ok = ok && pipeline_push(running, next->input, next->rows, call);
        arena_reset(call.memory);
        arena_reset(out.copies);
    }
    while (ok && pipeline_wake_time(running) != TIME_MAX)
        ok = pipeline_tick(running, pipeline_wake_time(running), call);
    if (!ok || (out.files && !commit_files(&out, &err)))
        die("the view stopped", err.message);
    file_writer_close(&out.files);
    const double seconds = cpu_seconds() - started;

    if (out.table && csv)
        write_table(self, &out);
    if (out.table)
        ctable_destroy(&out.table);
    pipeline_destroy(&running);
    arena_destroy(&call.memory);
    arena_destroy(&out.copies);
    return seconds;
}

static void write_csv(const workload *self, const char *path)
{
    const schema *fields = &self->view->schema;
    FILE *csv = open_file(path, "w");
    for (uint32_t i = 0; i < fields->count; i++)
        (void)fprintf(csv, "%s%c", fields->fields[i].name, i + 1 < fields->count ? ',' : '\n');
    run_once(self, csv, NULL);
    if (ferror(csv) || fclose(csv) != 0)
        die(path, "could not be written");
}

static const file_layout *lay_out_files(const workload *self, const char *partition_by)
{
    error err;
    relation *files = relation_new();
    ARENA_PUSH(files->memory, files->inputs, relation_retain(self->view));
    ARENA_PUSH(files->memory, files->outside.options,
               (outside_option){"partition_by", partition_by});
    const file_layout *layout = file_layout_new(files, self->memory, &err);
    if (!layout)
        die(partition_by, err.message);
    relation_release(&files);
    return layout;
}

static void measure(const workload *self, long repetitions, const char *result)
{
    if (self->layout)
        run_once(self, NULL, arena_printf(self->memory, "%s/0", result));
    else
        write_csv(self, result);
    printf("{\"cpu_seconds\": [");
    for (long run = 1; run <= repetitions; run++) {
        const char *directory =
            self->layout ? arena_printf(self->memory, "%s/%ld", result, run) : NULL;
        printf("%.6f%s", run_once(self, NULL, directory), run < repetitions ? ", " : "");
    }
    printf("]}\n");
}

int main(int argc, char **argv)
{
    if (argc != 5 && argc != 6) {
        (void)fputs(
            "usage: operators SCRIPT.sql DATA_DIRECTORY REPETITIONS RESULT [PARTITION_BY]\n",
            stderr);
        return 2;
    }
    memory_tune_for_batches();
    workload self = {.memory = arena_new(), .relations = catalog_new()};
    catalog_put_member(self.relations, &(member){.name = "a1"});
    apply_file(&self, argv[1]);
    self.view = self.relations->relations.items[self.relations->relations.count - 1];
    if (!self.view->query)
        die(argv[1], "its last statement must create a view");
    error err;
    self.plan = plan_view(self.view, self.memory, &err);
    if (!self.plan)
        die(argv[1], err.message);
    self.bindings = arena_zeroed(self.memory, self.plan->inputs.count * sizeof(input_binding));
    for (uint32_t i = 0; i < self.plan->inputs.count; i++)
        load_input(&self, i, argv[2]);
    if (self.pushes.count > 0)
        qsort(self.pushes.items, self.pushes.count, sizeof(push), compare_pushes);

    self.layout = argc == 6 ? lay_out_files(&self, argv[5]) : NULL;
    measure(&self, strtol(argv[3], NULL, 10), argv[4]);

    for (size_t i = 0; i < self.plan->inputs.count; i++)
        if (self.bindings[i].table)
            ctable_destroy(&self.bindings[i].table);
    catalog_destroy(&self.relations);
    arena_destroy(&self.memory);
    return 0;
}
