#include "base/scan.h"
#include "topics/input/reader.h"

struct input {
    reader shared;
    const format_reader *format; /* NULL until the first bytes are seen */
    void *state;
};

static const format_reader *const formats[] = {
    [INPUT_CSV] = &csv_reader, [INPUT_JSON] = &json_reader, [INPUT_MSGPACK] = &msgpack_reader};

static const struct {
    const char *extension;
    input_format format;
} extensions[] = {{".csv", INPUT_CSV},    {".tsv", INPUT_CSV},     {".json", INPUT_JSON},
                  {".jsonl", INPUT_JSON}, {".ndjson", INPUT_JSON}, {".msgpack", INPUT_MSGPACK},
                  {".mpk", INPUT_MSGPACK}};

/* Files that are often given by mistake, by their first bytes. */
static const struct {
    const char *mark, *name;
} foreign[] = {{"PK\3\4", "a zip archive or a spreadsheet"},
               {"\xd0\xcf\x11\xe0", "a spreadsheet"},
               {"PAR1\x15", "a Parquet file"},
               {"\x28\xb5\x2f\xfd", "compressed with zstd"},
               {"\xfd"
                "7zXZ",
                "compressed with xz"},
               {"BZh91AY", "compressed with bzip2"}};

static input *input_new(source *bytes, const char *name, const input_options *options)
{
    input *self = NEW(input);
    self->shared =
        (reader){.options = options, .name = name, .source = bytes, .memory = arena_new()};
    source_limit(bytes, options->max_input_bytes);
    return self;
}

input *input_open(const char *path, const input_options *options, error *err)
{
    source *bytes = source_open(path, options->stop_descriptor, err);
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    return bytes ? input_new(bytes, name, options) : NULL;
}

input *input_open_bytes(slice bytes, const char *name, const input_options *options)
{
    return input_new(source_open_bytes(bytes), name, options);
}

void input_close(input **self)
{
    if (!*self)
        return;
    if ((*self)->format)
        (*self)->format->finish((*self)->state);
    source_close(&(*self)->shared.source);
    arena_destroy(&(*self)->shared.memory);
    free(*self);
    *self = NULL;
}

static bool cut_suffix(slice *text, const char *suffix)
{
    size_t size = strlen(suffix);
    bool found =
        text->size >= size && slice_is_word((slice){text->data + text->size - size, size}, suffix);
    text->size -= found ? size : 0;
    return found;
}

static input_format format_of_name(const char *path)
{
    slice name = slice_of(path);
    cut_suffix(&name, ".gz");
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (cut_suffix(&name, extensions[i].extension))
            return extensions[i].format;
    return INPUT_DETECT;
}

/* A short map or array cannot start UTF-8, and a longer one has a small count after its mark. */
static bool looks_like_msgpack(slice window)
{
    uint8_t first = (uint8_t)window.data[0];
    return (first >= 0x80 && first <= 0x9f) ||
           (first >= 0xdc && first <= 0xdf && (uint8_t)window.data[1] < 8);
}

static bool detect_text_format(reader *from, input_format *format, error *err)
{
    for (;;) {
        slice window = source_window(from->source), text = slice_trim(window);
        if (text.size > 0 || source_ended(from->source) || reader_gives_up(from, window.size)) {
            *format =
                text.size > 0 && (*text.data == '{' || *text.data == '[') ? INPUT_JSON : INPUT_CSV;
            return true;
        }
        if (!source_fill(from->source, err))
            return false;
    }
}

static bool start(input *self, error *err)
{
    reader *from = &self->shared;
    if (!source_fill(from->source, err))
        return false;
    slice window = source_window(from->source);
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        if (strncmp(window.data, foreign[i].mark, strlen(foreign[i].mark)) == 0)
            return error_set(err, SQLSTATE_UNSUPPORTED,
                             "this is %s; give CSV, JSON or msgpack, plain or with gzip",
                             foreign[i].name);

    input_format format =
        from->options->format ? from->options->format : format_of_name(from->name);
    if (format == INPUT_DETECT && looks_like_msgpack(window))
        format = INPUT_MSGPACK;
    if (format != INPUT_MSGPACK && !source_expect_text(from->source, err))
        return false;
    if (format == INPUT_DETECT && !detect_text_format(from, &format, err))
        return false;
    self->format = formats[format];
    self->state = self->format->start(from);
    return true;
}

static void skip_rest_of_line(reader *from)
{
    slice window = source_window(from->source);
    size_t size = 0;
    while (size < window.size && window.data[size] != '\n' && window.data[size] != '\r')
        size++;
    source_consume(from->source, size);
    from->skipping_line = size == window.size && !source_ended(from->source);
}

static bool read_part(input *self, clock_source *clock, error *err)
{
    reader *from = &self->shared;
    for (;;) {
        arena_reset(from->memory);
        from->part = (input_part){.rows = batch_new(from->options->fields, 0, from->memory),
                                  .now_us = clock_wall_us(clock)};
        size_t before = source_window(from->source).size;
        if (from->skipping_line)
            skip_rest_of_line(from);
        if (!from->skipping_line && !self->format->read(self->state, err))
            return false;
        if (input_part_events(&from->part) > 0)
            return true;
        if (source_window(from->source).size < before)
            continue;
        if (source_ended(from->source))
            return true;
        if (!source_fill(from->source, err))
            return false;
    }
}

bool input_next(input *self, clock_source *clock, input_part *out, error *err)
{
    if ((!self->format && !start(self, err)) || !read_part(self, clock, err))
        return error_context(err, "%s", self->shared.name);
    *out = self->shared.part;
    return true;
}

uint64_t input_bytes_read(const input *self)
{
    return source_bytes_read(self->shared.source);
}
