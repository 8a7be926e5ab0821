#include "agent/gateway/reports/totals.h"

static slice text_of(const msgpack_object *item)
{
    return item && item->type == MSGPACK_OBJECT_STR ? (slice){item->via.str.ptr, item->via.str.size}
                                                    : slice_of("");
}

static int compare_field(const msgpack_object *a, const msgpack_object *b, const char *key)
{
    const slice left = text_of(map_find(a, key)), right = text_of(map_find(b, key));
    const int order = memcmp(left.data, right.data, MIN(left.size, right.size));
    return order ? order : (left.size > right.size) - (left.size < right.size);
}

static int compare_rows(const void *a, const void *b)
{
    const int order = compare_field(a, b, "name");
    return order ? order : compare_field(a, b, "agent");
}

static size_t gravity(const msgpack_object *state)
{
    static const char *const worse[] = {"waiting", "paused", "down", "failed"};
    for (size_t at = 0; at < COUNT_OF(worse); at++)
        if (slice_is(text_of(state), worse[at]))
            return at + 1;
    return 0;
}

static msgpack_object list_agents(msgpack_object_array parts, arena *memory)
{
    const char *list = "";
    for (uint32_t at = 0; at < parts.size; at++)
        if (at == 0 || compare_field(&parts.ptr[at - 1], &parts.ptr[at], "agent") != 0)
            list = arena_printf(memory, "%s%s%.*s", list, at > 0 ? ", " : "",
                                SLICE_ARGS(text_of(map_find(&parts.ptr[at], "agent"))));
    return (msgpack_object){MSGPACK_OBJECT_STR, {.str = {(uint32_t)strlen(list), list}}};
}

/* `first` is the first value that a part gives. */
static msgpack_object merge_field(msgpack_object_array parts, const char *key, msgpack_object first,
                                  arena *memory)
{
    if (strcmp(key, "agent") == 0)
        return list_agents(parts, memory);
    const bool is_count = first.type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    msgpack_object merged = first;
    if (is_count)
        merged.via.u64 = 0;
    for (uint32_t at = 0; at < parts.size; at++) {
        const msgpack_object *given = map_find(&parts.ptr[at], key);
        int64_t given_us, merged_us;
        if (is_count && (!given || given->type != first.type))
            return (msgpack_object){.type = MSGPACK_OBJECT_NIL};
        if (is_count)
            merged.via.u64 += given->via.u64;
        else if (given && (strcmp(key, "state") == 0
                               ? gravity(given) > gravity(&merged)
                               : object_time(given, &given_us) &&
                                     object_time(&merged, &merged_us) && given_us > merged_us))
            merged = *given;
    }
    return merged;
}

static msgpack_object merge(msgpack_object_array parts, arena *memory)
{
    VECTOR(msgpack_object_kv) pairs = {0};
    for (const msgpack_object *part = parts.ptr; part < parts.ptr + parts.size; part++) {
        for (uint32_t at = 0; part->type == MSGPACK_OBJECT_MAP && at < part->via.map.size; at++) {
            msgpack_object_kv pair = part->via.map.ptr[at];
            const slice key = text_of(&pair.key);
            bool is_new = pair.val.type != MSGPACK_OBJECT_NIL;
            VECTOR_EACH (known, pairs)
                is_new = is_new && !slice_equal(text_of(&known->key), key);
            if (!is_new)
                continue;
            pair.val =
                merge_field(parts, arena_strndup(memory, key.data, key.size), pair.val, memory);
            ARENA_PUSH(memory, pairs, pair);
        }
    }
    return (msgpack_object){MSGPACK_OBJECT_MAP, {.map = {(uint32_t)pairs.count, pairs.items}}};
}

msgpack_object_array report_add_up(msgpack_object_array rows, arena *memory)
{
    if (rows.size > 1)
        qsort(rows.ptr, rows.size, sizeof *rows.ptr, compare_rows);
    msgpack_object_array merged = {0, ARENA_ARRAY(memory, msgpack_object, rows.size)};
    for (uint32_t first = 0, end = 0; first < rows.size; first = end) {
        while (end < rows.size && compare_field(&rows.ptr[first], &rows.ptr[end], "name") == 0)
            end++;
        merged.ptr[merged.size++] =
            end - first == 1 ? rows.ptr[first]
                             : merge((msgpack_object_array){end - first, rows.ptr + first}, memory);
    }
    return merged;
}
