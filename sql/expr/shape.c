/* A point is inside a polygon if a ray from it to the east crosses an odd number of edges. Edges
 * are filed by bands of latitude, so that a point meets few of them. */
#include "sql/expr/shape.h"

#include <math.h>

#define EDGES_PER_BAND 4
/* A tall edge is in many bands. There are fewer bands where the average would pass this. */
#define MAX_COPIES 4

typedef struct {
    position south, north;
} edge;

typedef struct {
    position low, high; /* the corners of the bounding box */
    size_t band_count;
    double bands_per_degree;
    size_t *band_starts; /* in `edges`, with one more for the end */
    edge *edges;
} part;

struct shape {
    part *parts;
    size_t count;
};

static size_t band_of(const part *self, double lat)
{
    const double band = (lat - self->low.lat) * self->bands_per_degree;
    return band < (double)self->band_count ? (size_t)band : self->band_count - 1;
}

/* South end first, so that neighbours round alike along a shared border and leave no gap. */
static edge edge_between(position a, position b)
{
    return a.lat <= b.lat ? (edge){a, b} : (edge){b, a};
}

/* Returns how many edges there are in all bands together. */
static size_t choose_bands(part *self, const edge *edges, size_t count)
{
    const double height = self->high.lat - self->low.lat;
    for (self->band_count = count / EDGES_PER_BAND + 1;; self->band_count /= 2) {
        self->bands_per_degree = height > 0 ? (double)self->band_count / height : 0;
        size_t copies = 0;
        for (const edge *each = edges; each < edges + count; each++)
            copies += band_of(self, each->north.lat) - band_of(self, each->south.lat) + 1;
        if (copies <= count * MAX_COPIES)
            return copies;
    }
}

static void file_edges(part *self, const edge *edges, size_t count, arena *memory)
{
    self->edges = ARENA_ARRAY(memory, edge, choose_bands(self, edges, count));
    size_t *starts = arena_zeroed(memory, (self->band_count + 1) * sizeof *starts);
    for (const edge *each = edges; each < edges + count; each++)
        for (size_t at = band_of(self, each->south.lat); at <= band_of(self, each->north.lat); at++)
            starts[at]++;
    for (size_t at = 1; at <= self->band_count; at++)
        starts[at] += starts[at - 1];
    for (const edge *each = edges; each < edges + count; each++)
        for (size_t at = band_of(self, each->south.lat); at <= band_of(self, each->north.lat); at++)
            self->edges[--starts[at]] = *each;
    self->band_starts = starts;
}

static part make_part(const polygon *rings, arena *memory)
{
    part made = {.low = {INFINITY, INFINITY}, .high = {-INFINITY, -INFINITY}};
    VECTOR(edge) edges = {0};
    VECTOR_EACH (each, *rings) {
        for (size_t i = 1; i < each->count; i++) {
            const position at = each->items[i];
            made.low = (position){MIN(made.low.lon, at.lon), MIN(made.low.lat, at.lat)};
            made.high = (position){MAX(made.high.lon, at.lon), MAX(made.high.lat, at.lat)};
            VECTOR_PUSH(edges, edge_between(each->items[i - 1], at));
        }
    }
    if (edges.count)
        file_edges(&made, edges.items, edges.count, memory);
    VECTOR_FREE(edges);
    return made;
}

shape *shape_new(const polygon *polygons, size_t count, arena *memory)
{
    shape *self = ARENA_NEW(memory, shape);
    self->parts = ARENA_ARRAY(memory, part, count);
    for (; self->count < count; self->count++)
        self->parts[self->count] = make_part(&polygons[self->count], memory);
    return self;
}

static bool part_covers(const part *self, position point)
{
    if (point.lon < self->low.lon || point.lon > self->high.lon)
        return false;
    const size_t band = band_of(self, point.lat);
    bool is_inside = false;
    for (size_t i = self->band_starts[band]; i < self->band_starts[band + 1]; i++) {
        const position south = self->edges[i].south, north = self->edges[i].north;
        if (point.lat < south.lat || point.lat > north.lat)
            continue;
        const double west_of_edge = (north.lon - south.lon) * (point.lat - south.lat) -
                                    (north.lat - south.lat) * (point.lon - south.lon);
        if (west_of_edge == 0 && point.lon >= MIN(south.lon, north.lon) &&
            point.lon <= MAX(south.lon, north.lon))
            return true;
        /* Without its north end, so that a ray through a corner counts once. */
        is_inside ^= west_of_edge > 0 && point.lat < north.lat;
    }
    return is_inside;
}

bool shape_covers(const shape *self, position point)
{
    const position west = {point.lon - 360, point.lat}, east = {point.lon + 360, point.lat};
    for (const part *each = self->parts; each < self->parts + self->count; each++)
        if (point.lat >= each->low.lat && point.lat <= each->high.lat &&
            (part_covers(each, point) || part_covers(each, west) || part_covers(each, east)))
            return true;
    return false;
}
