#include <inttypes.h>

#include "topics/input/names.h"
#include "topics/input/reader.h"
#include "topics/message.h"

typedef struct {
    reader *from;
    uint64_t events; /* before this part */
} msgpack_state;

/* Of the object at the start; 0 if it is unfinished, or is no msgpack. */
static size_t measure(slice bytes)
{
    size_t size;
    error ignored;
    return message_measure(bytes, &size, &ignored) ? size : 0;
}

/* A short map or array, or a longer one with a small count after its mark. */
static bool starts_event(const uint8_t *at)
{
    return (at[0] >= 0x80 && at[0] <= 0x9f) || (at[0] >= 0xdc && at[0] <= 0xdf && at[1] < 8);
}

/* No UTF-8 starts like an event, but Windows-1252 may, with a euro sign or a curly quote. Its
 * letters then read as a key that is a number, or stand where the next event would. */
bool msgpack_is_likely(slice start)
{
    const uint8_t *data = (const uint8_t *)start.data;
    if (!starts_event(data) || (data[0] < 0x90 && data[1] >= ' ' && data[1] < 0x7f))
        return false;
    const size_t size = measure(start);
    return size == 0 || data[size] < '\t' || data[size] >= 0x7f;
}

static void *start(reader *from, const void *origin)
{
    ASSERT(!origin); /* its values have one reading each, so there is no survey */
    msgpack_state *self = NEW(msgpack_state);
    self->from = from;
    return self;
}

/* Unpacks events while they are good, and returns why the next is not, or NULL. */
static const char *unpack_objects(reader *from, msgpack_object_array *events, size_t *used,
                                  size_t *next_size)
{
    const slice window = source_window(from->source);
    while (events->size < BATCH_ROWS &&
           (*next_size = measure((slice){window.data + *used, window.size - *used})) > 0) {
        if (*next_size > from->options->max_event_bytes)
            return reader_too_large(from);
        error err;
        const msgpack_object *event =
            message_parse((slice){window.data + *used, *next_size}, from->memory, &err);
        if (!event)
            return arena_printf(from->memory, "%s", err.message);
        events->ptr[events->size++] = *event;
        *used += *next_size;
    }
    return NULL;
}

/* There is no way to find the next event after one whose end is unknown. */
static bool check_rest(msgpack_state *self, error *err)
{
    reader *from = self->from;
    slice window = source_window(from->source);
    size_t size;
    if (!message_measure(window, &size, err))
        error_fill(err, SQLSTATE_DATA, "this is not msgpack");
    else if (window.size > 0 && source_ended(from->source))
        error_fill(err, SQLSTATE_DATA, "the input ends in the middle of it");
    else if (reader_gives_up(from, window.size))
        error_fill(err, SQLSTATE_LIMIT, "%s", reader_too_large(from));
    else
        return true;
    return error_context(err, "event %" PRIu64, self->events + 1);
}

static slice text_of(const msgpack_object *string)
{
    return (slice){string->via.str.ptr, string->via.str.size};
}

static msgpack_object string_of(slice text)
{
    return (msgpack_object){MSGPACK_OBJECT_STR, {.str = {(uint32_t)text.size, text.data}}};
}

static bool has_key(msgpack_object_map event, const char *name)
{
    for (uint32_t i = 0; i < event.size; i++)
        if (event.ptr[i].key.type == MSGPACK_OBJECT_STR &&
            slice_is(text_of(&event.ptr[i].key), name))
            return true;
    return false;
}

/* Gives each key the name of its column, so that keys match as they do in the other formats. */
static void match_keys(reader *from, msgpack_object_map event)
{
    const schema *fields = from->options->fields;
    for (uint32_t i = 0; i < event.size; i++) {
        msgpack_object *key = &event.ptr[i].key;
        if (key->type != MSGPACK_OBJECT_STR ||
            (i < fields->count && slice_is(text_of(key), fields->fields[i].name)))
            continue;
        const int target = reader_find_target(from, text_of(key));
        if (target == TARGET_NONE && !(from->noticed >> NOTICE_EXTRA & 1))
            reader_notice(from, NOTICE_EXTRA, "ignoring keys that the topic lacks, such as \"%s\"",
                          slice_printable(text_of(key), MAX_NAME_BYTES, from->memory));
        if (target >= 0 && !has_key(event, fields->fields[target].name))
            *key = string_of(slice_of(fields->fields[target].name));
    }
}

static bool profile_event(reader *from, const msgpack_object *event, error *err)
{
    const bool is_map = event->type == MSGPACK_OBJECT_MAP;
    if (!is_map && event->type != MSGPACK_OBJECT_ARRAY)
        return true;
    profile_next_row(from->profile);
    for (uint32_t i = 0; i < (is_map ? event->via.map.size : event->via.array.size); i++) {
        if (is_map && event->via.map.ptr[i].key.type != MSGPACK_OBJECT_STR)
            continue;
        const slice name =
            is_map ? text_of(&event->via.map.ptr[i].key) : name_of_position(i, from->memory);
        const int key = profile_key(from->profile, name, err);
        if (key < 0)
            return false;
        profile_see_msgpack(from->profile, key,
                            is_map ? &event->via.map.ptr[i].val : &event->via.array.ptr[i]);
    }
    return true;
}

static bool take_events(reader *from, msgpack_object_array events, rejection_list *rejected,
                        error *err)
{
    for (uint32_t i = 0; i < events.size; i++) {
        if (from->profile && !profile_event(from, &events.ptr[i], err))
            return false;
        if (!from->profile && events.ptr[i].type == MSGPACK_OBJECT_MAP)
            match_keys(from, events.ptr[i].via.map);
    }
    if (!from->profile)
        from->part.rows = unpack_events(events, from->options->fields, from->options->allow_deletes,
                                        from->part.now_us, from->memory, rejected);
    return true;
}

static bool read_events(void *state, error *err)
{
    msgpack_state *self = state;
    reader *from = self->from;
    input_part *part = &from->part;
    msgpack_object_array events = {0, ARENA_ARRAY(from->memory, msgpack_object, BATCH_ROWS)};
    size_t used = 0, next_size = 0;
    const char *cause = unpack_objects(from, &events, &used, &next_size);
    rejection_list rejected = {0};
    if (!take_events(from, events, &rejected, err))
        return false;
    if (cause) {
        ARENA_PUSH(from->memory, rejected, (rejection){events.size, cause, ""});
        used += next_size;
    }
    VECTOR_EACH (item, rejected)
        item->reason = arena_printf(from->memory, "%s, event %" PRIu64 ": %s", from->name,
                                    self->events + item->index + 1, item->reason);
    part->rejected = rejected;
    self->events += events.size + (cause != NULL);
    source_consume(from->source, used);
    return used > 0 || check_rest(self, err);
}

const format_reader msgpack_reader = {start, read_events, free};
