#include "base/scan.h"
#include "topics/input/values.h"

/* How long a pipe may be quiet before a profile makes do with the rows that have come. */
#define PROFILE_PATIENCE_MS 2000

struct input {
    reader shared;
    reader ahead; /* of input_survey(); without a source at other times */
    column_habit *habits;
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
    reader_free(&(*self)->ahead);
    reader_free(&(*self)->shared);
    free((*self)->habits);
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

static bool detect_text_format(reader *from, input_format *format, error *err)
{
    for (;;) {
        slice window = source_window(from->source), text = slice_trim(window);
        if (text.size > 0 || source_ended(from->source) || reader_gives_up(from, window.size)) {
            *format = json_is_likely(text) ? INPUT_JSON : INPUT_CSV;
            return true;
        }
        if (!source_fill(from->source, err))
            return false;
    }
}

static bool start(reader *from, error *err)
{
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
    if (format == INPUT_DETECT && msgpack_is_likely(window))
        format = INPUT_MSGPACK;
    if (format != INPUT_MSGPACK && !source_expect_text(from->source, err))
        return false;
    if (format == INPUT_DETECT && !detect_text_format(from, &format, err))
        return false;
    from->format = formats[format];
    from->state = from->format->start(from, NULL);
    return true;
}

static bool read_part(reader *from, clock_source *clock, error *err)
{
    for (bool is_starved; reader_read(from, clock_wall_us(clock), &is_starved, err);) {
        if (input_part_events(&from->part) > 0 || (is_starved && source_ended(from->source)))
            return true;
        if (is_starved && !source_fill(from->source, err))
            return false;
    }
    return false;
}

static column_habit *habits_of(input *self)
{
    if (!self->habits)
        self->habits =
            memory_zeroed((self->shared.options->fields->count + 1) * sizeof *self->habits);
    return self->habits;
}

bool input_survey(input *self, clock_source *clock)
{
    ASSERT(!self->shared.format);
    reader *ahead = &self->ahead;
    error ignored; /* the load itself meets it later */
    bool goes_on = true, is_starved = false;
    if (!ahead->source) {
        *ahead = reader_fork(&self->shared);
        ahead->survey = SURVEY_FAR;
        ahead->habits = habits_of(self);
        goes_on = start(ahead, &ignored);
    }
    goes_on = goes_on && reader_read(ahead, clock_wall_us(clock), &is_starved, &ignored) &&
              (is_starved ? !source_ended(ahead->source) && source_fill(ahead->source, &ignored)
                          : values_are_in_doubt(ahead));
    if (!goes_on) {
        reader_free(ahead);
        *ahead = (reader){0};
    }
    return goes_on;
}

bool input_next(input *self, clock_source *clock, input_part *out, error *err)
{
    reader *from = &self->shared;
    from->habits = habits_of(self);
    if ((!from->format && !start(from, err)) || !read_part(from, clock, err))
        return error_context(err, "%s", from->name);
    *out = from->part;
    return true;
}

/* Damage after the first rows is left for the load to meet and report. */
static bool read_profile(reader *from, bool *is_whole, error *err)
{
    const uint64_t rows_before = profile_rows(from->profile);
    source_set_patience(from->source, PROFILE_PATIENCE_MS);
    for (bool is_starved; reader_read(from, 0, &is_starved, err);) {
        if (!is_starved)
            continue;
        if (source_ended(from->source))
            return true;
        if (source_is_paused(from->source) && profile_rows(from->profile) > rows_before) {
            *is_whole = false;
            return true;
        }
        const bool is_spent =
            source_is_paused(from->source) && source_bytes_read(from->source) >= MAX_AHEAD_BYTES;
        if (!source_fill(from->source, err) && (is_spent || !source_is_paused(from->source)))
            break;
    }
    return error_is(err, SQLSTATE_DATA) && profile_rows(from->profile) > rows_before;
}

bool input_profile(input *self, profile *into, bool *is_whole, error *err)
{
    ASSERT(!self->shared.format);
    input_options options = *self->shared.options;
    options.fields = &(schema){0};
    reader ahead = reader_fork(&self->shared);
    ahead.options = &options;
    ahead.profile = into;
    *is_whole = true;
    const bool ok = start(&ahead, err) && read_profile(&ahead, is_whole, err);
    reader_free(&ahead);
    return ok || error_context(err, "%s", self->shared.name);
}

uint64_t input_bytes_read(const input *self)
{
    return source_bytes_read(self->shared.source);
}
