#include <inttypes.h>

#include "topics/input/names.h"
#include "topics/input/reader.h"

typedef struct {
    reader *from;
    uint64_t events; /* before this part */
} msgpack_state;

typedef enum { MEASURED, UNFINISHED, NOT_MSGPACK } measurement;

/* For the marks from 0xc0 to 0xdf: the bytes of a length, and what follows it. */
static const struct {
    uint8_t length_bytes, fixed_bytes, items_each;
} marks[32] = {
    [0x04] = {1, 0, 0},  [0x05] = {2, 0, 0}, [0x06] = {4, 0, 0},                     /* bin */
    [0x07] = {1, 1, 0},  [0x08] = {2, 1, 0}, [0x09] = {4, 1, 0},                     /* ext */
    [0x0a] = {0, 4, 0},  [0x0b] = {0, 8, 0},                                         /* float */
    [0x0c] = {0, 1, 0},  [0x0d] = {0, 2, 0}, [0x0e] = {0, 4, 0}, [0x0f] = {0, 8, 0}, /* uint */
    [0x10] = {0, 1, 0},  [0x11] = {0, 2, 0}, [0x12] = {0, 4, 0}, [0x13] = {0, 8, 0}, /* int */
    [0x14] = {0, 2, 0},  [0x15] = {0, 3, 0}, [0x16] = {0, 5, 0}, [0x17] = {0, 9, 0},
    [0x18] = {0, 17, 0},                                         /* fixext */
    [0x19] = {1, 0, 0},  [0x1a] = {2, 0, 0}, [0x1b] = {4, 0, 0}, /* str */
    [0x1c] = {2, 0, 1},  [0x1d] = {4, 0, 1},                     /* array */
    [0x1e] = {2, 0, 2},  [0x1f] = {4, 0, 2},                     /* map */
};

/* Finds an object's end without believing its counts, which the library would allocate for. */
static measurement measure(slice bytes, size_t *size)
{
    const uint8_t *data = (const uint8_t *)bytes.data;
    uint64_t at = 0;
    for (uint64_t pending = 1; pending > 0; pending--) {
        if (at + pending > bytes.size)
            return UNFINISHED;
        uint8_t mark = data[at++];
        if (mark == 0xc1)
            return NOT_MSGPACK;
        if (mark >= 0x80 && mark < 0xa0) {
            pending += (mark & 15U) * (mark < 0x90 ? 2 : 1);
        } else if (mark >= 0xa0 && mark < 0xc0) {
            at += mark & 31U;
        } else if (mark >= 0xc0 && mark < 0xe0) {
            uint64_t length = 0;
            for (int i = 0; i < marks[mark & 31].length_bytes; i++)
                length = length << 8 | data[at++];
            pending += length * marks[mark & 31].items_each;
            at += marks[mark & 31].items_each ? 0 : length + marks[mark & 31].fixed_bytes;
        }
    }
    *size = at;
    return at <= bytes.size ? MEASURED : UNFINISHED;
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
    size_t size;
    return measure(start, &size) != MEASURED || data[size] < '\t' || data[size] >= 0x7f;
}

static void *start(reader *from, const void *origin)
{
    ASSERT(!origin); /* its values have one reading each, so there is no survey */
    msgpack_state *self = NEW(msgpack_state);
    self->from = from;
    return self;
}

/* Unpacks events while they are good, and returns why the next is not, or NULL. */
static const char *unpack_objects(reader *from, msgpack_zone *zone, msgpack_object_array *events,
                                  size_t *used, size_t *next_size)
{
    slice window = source_window(from->source);
    while (events->size < BATCH_ROWS &&
           measure((slice){window.data + *used, window.size - *used}, next_size) == MEASURED) {
        size_t offset = 0;
        if (*next_size > from->options->max_event_bytes)
            return reader_too_large(from);
        if (msgpack_unpack(window.data + *used, *next_size, &offset, zone,
                           &events->ptr[events->size]) != MSGPACK_UNPACK_SUCCESS)
            return "the event is nested too deeply";
        events->size++;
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
    if (measure(window, &size) == NOT_MSGPACK)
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
    msgpack_zone zone;
    if (!msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE))
        return error_set(err, SQLSTATE_LIMIT, "out of memory");
    size_t used = 0, next_size = 0;
    const char *cause = unpack_objects(from, &zone, &events, &used, &next_size);
    rejection_list rejected = {0};
    const bool is_taken = take_events(from, events, &rejected, err);
    msgpack_zone_destroy(&zone);
    if (!is_taken)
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
