/* in_polygon. A constant shape is parsed with the query. Those from a column are kept from batch to
 * batch in a cache of the thread's own, by their text, so a changed row can never hit a stale one.
 */
#include <math.h>
#include <pthread.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "sql/expr/function.h"
#include "sql/expr/shape.h"

#define MAX_CACHE_BYTES ((size_t)64 << 20) /* past which it starts afresh */
#define CACHE_BUCKETS 16384
#define RECENT_BITS 8

typedef struct known_shape {
    const struct known_shape *next;
    uint64_t hash;
    slice text;
    const shape *parsed; /* or else: */
    const error *fault;
} known_shape;

typedef struct {
    arena *memory;
    const known_shape *buckets[CACHE_BUCKETS];
} shape_cache;

/* For one batch. Rows that joined to the same row share its bytes, which are then not read again.
 */
typedef struct {
    struct {
        slice text;
        const known_shape *known;
    } slots[1 << RECENT_BITS];
} recent_shapes;

static pthread_key_t cache_key;

static void free_cache(void *cache)
{
    arena_destroy(&((shape_cache *)cache)->memory);
    free(cache);
}

static void make_cache_key(void)
{
    const int failure = pthread_key_create(&cache_key, free_cache);
    ASSERT(!failure);
}

static shape_cache *thread_cache(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_cache_key);
    shape_cache *cache = pthread_getspecific(cache_key);
    if (!cache) {
        cache = NEW(shape_cache);
        cache->memory = arena_new();
        pthread_setspecific(cache_key, cache);
    }
    return cache;
}

static const known_shape *find_or_parse(slice text, recent_shapes *recent)
{
    shape_cache *cache = thread_cache();
    const uint64_t hash = XXH3_64bits(text.data, text.size);
    const known_shape **bucket = &cache->buckets[hash % CACHE_BUCKETS];
    for (const known_shape *each = *bucket; each; each = each->next)
        if (each->hash == hash && slice_equal(each->text, text))
            return each;

    if (arena_bytes(cache->memory) > MAX_CACHE_BYTES) {
        arena_reset(cache->memory);
        memset(cache->buckets, 0, sizeof cache->buckets);
        memset(recent, 0, sizeof *recent);
    }
    error fault;
    known_shape made = {.next = *bucket,
                        .hash = hash,
                        .text = {arena_copy(cache->memory, text.data, text.size), text.size},
                        .parsed = shape_parse(text, cache->memory, &fault)};
    if (!made.parsed)
        made.fault = arena_copy(cache->memory, &fault, sizeof fault);
    return *bucket = arena_copy(cache->memory, &made, sizeof made);
}

static const shape *shape_of(call *self, uint32_t row)
{
    if (self->node->prepared)
        return self->node->prepared;
    recent_shapes *recent = self->state;
    const slice text = arg_text(self, 2, row);
    const size_t at = (uintptr_t)text.data * UINT64_C(0x9E3779B97F4A7C15) >> (64 - RECENT_BITS);
    if (recent->slots[at].text.data != text.data || recent->slots[at].text.size != text.size) {
        recent->slots[at].known = find_or_parse(text, recent);
        recent->slots[at].text = text;
    }
    const known_shape *known = recent->slots[at].known;
    if (known->fault)
        *self->err = *known->fault;
    return known->parsed;
}

static inline bool in_polygon_row(call *self, uint32_t row)
{
    const position point = {.lat = arg_float(self, 0, row), .lon = arg_float(self, 1, row)};
    if (!(fabs(point.lat) <= 90 && fabs(point.lon) <= 360))
        return error_set(self->err, SQLSTATE_OUT_OF_RANGE,
                         "latitude %g, longitude %g is not on Earth; in_polygon takes "
                         "(lat, lon, shape) in degrees",
                         point.lat, point.lon);
    const shape *area = shape_of(self, row);
    return area && put_bool(self, row, shape_covers(area, point));
}

static void in_polygon(call *self)
{
    recent_shapes recent = {0};
    self->state = &recent;
    each_row(self, in_polygon_row);
    self->state = NULL;
}

static bool prepare_shape(expr *node, arena *memory, error *err)
{
    const value *text = constant_argument(node, 2);
    if (text)
        node->prepared = shape_parse(string_slice(&text->as_string), memory, err);
    return !text || node->prepared;
}

const function geography_functions[] = {
    {"in_polygon", BOOL, {FLOAT8, FLOAT8, TEXT}, .run = in_polygon, .prepare = prepare_shape},
    {"in_polygon", BOOL, {FLOAT8, FLOAT8, JSONB}, .run = in_polygon, .prepare = prepare_shape},
    {0},
};
