/* Reads shapes from GeoJSON (RFC 7946) and from well-known text. */
#include <math.h>

#include "base/json.h"
#include "base/number_text.h"
#include "base/scan.h"
#include "sql/expr/shape.h"

typedef struct {
    VECTOR(polygon) polygons;
    scanner text; /* of WKT */
    arena *memory;
    error *err;
} reader;

/* What both notations share. Each step adds to the latest polygon, or its latest ring. */

static polygon *last_polygon(reader *self)
{
    return &self->polygons.items[self->polygons.count - 1];
}

static ring *last_ring(reader *self)
{
    return &last_polygon(self)->items[last_polygon(self)->count - 1];
}

static void start_polygon(reader *self)
{
    ARENA_PUSH(self->memory, self->polygons, (polygon){0});
}

static void start_ring(reader *self)
{
    polygon *rings = last_polygon(self);
    ARENA_PUSH(self->memory, *rings, (ring){0});
}

static bool add_position(reader *self, slice lon, slice lat)
{
    position at;
    if (!float_parse(TYPE_DOUBLE, lon, &at.lon, self->err) ||
        !float_parse(TYPE_DOUBLE, lat, &at.lat, self->err))
        return false;
    if (fabs(at.lat) > 90 || fabs(at.lon) > 360)
        return error_set(self->err, SQLSTATE_OUT_OF_RANGE,
                         "longitude %g, latitude %g is not on Earth; a shape has degrees, with the "
                         "longitude first",
                         at.lon, at.lat);
    ring *positions = last_ring(self);
    ARENA_PUSH(self->memory, *positions, at);
    return true;
}

static bool end_ring(reader *self)
{
    const ring *positions = last_ring(self);
    if (positions->count < 4)
        return error_set(
            self->err, SQLSTATE_BAD_TEXT,
            "a ring has %zu positions; it needs three corners, and then the first again",
            positions->count);
    const position first = positions->items[0], last = positions->items[positions->count - 1];
    if (first.lon != last.lon || first.lat != last.lat)
        return error_set(self->err, SQLSTATE_BAD_TEXT,
                         "a ring is not closed; repeat its first position (%.10g %.10g) at its end",
                         first.lon, first.lat);
    return true;
}

static bool fail_kind(reader *self, slice kind)
{
    return error_quoting(self->err, SQLSTATE_BAD_TEXT, "", kind,
                         " is not an area; give a Polygon or a MultiPolygon");
}

/* GeoJSON. */

typedef bool node_reader(reader *self, const json_node *node);

static bool each_element(reader *self, const json_node *array, const char *what, node_reader *read)
{
    if (!array || array->kind != JSON_ARRAY)
        return error_set(self->err, SQLSTATE_BAD_TEXT, "GeoJSON needs an array for %s", what);
    for (const json_node *each = array->first; each; each = each->next)
        if (!read(self, each))
            return false;
    return true;
}

static bool json_position(reader *self, const json_node *node)
{
    if (node->kind != JSON_ARRAY || node->count < 2 || node->first->kind != JSON_NUMBER ||
        node->first->next->kind != JSON_NUMBER)
        return error_set(self->err, SQLSTATE_BAD_TEXT,
                         "a position is not two numbers; a Polygon's coordinates are "
                         "[[[longitude, latitude], ...]], and a MultiPolygon's an array of those");
    return add_position(self, node->first->text, node->first->next->text);
}

static bool json_ring(reader *self, const json_node *node)
{
    start_ring(self);
    return each_element(self, node, "a ring", json_position) && end_ring(self);
}

static bool json_polygon(reader *self, const json_node *node)
{
    start_polygon(self);
    return each_element(self, node, "\"coordinates\"", json_ring);
}

static const json_node *member(const json_node *object, const char *key)
{
    return object->kind == JSON_OBJECT ? json_member(object, slice_of(key)) : NULL;
}

/* The JSON parser bounds the depth. */
static bool json_object(reader *self, const json_node *node)
{
    const json_node *type = member(node, "type"), *coordinates = member(node, "coordinates");
    if (!type || type->kind != JSON_STRING)
        return error_set(self->err, SQLSTATE_BAD_TEXT,
                         "GeoJSON needs an object with a \"type\", such as \"Polygon\"");
    if (slice_is_word(type->text, "Polygon"))
        return json_polygon(self, coordinates);
    if (slice_is_word(type->text, "MultiPolygon"))
        return each_element(self, coordinates, "\"coordinates\"", json_polygon);
    if (slice_is_word(type->text, "GeometryCollection"))
        return each_element(self, member(node, "geometries"), "\"geometries\"", json_object);
    if (slice_is_word(type->text, "FeatureCollection"))
        return each_element(self, member(node, "features"), "\"features\"", json_object);
    if (!slice_is_word(type->text, "Feature"))
        return fail_kind(self, type->text);
    const json_node *geometry = member(node, "geometry");
    if (!geometry)
        return error_set(self->err, SQLSTATE_BAD_TEXT, "a Feature has no \"geometry\"");
    return geometry->kind == JSON_NULL || json_object(self, geometry);
}

/* Well-known text. */

static bool is_in_number(char c)
{
    return is_digit(c) || c == '.' || c == '-' || c == '+' || c == 'e' || c == 'E';
}

static slice take_token(reader *self, bool (*belongs)(char))
{
    scan_while(&self->text, is_space);
    return scan_while(&self->text, belongs);
}

static bool take_sign(reader *self, char sign)
{
    scan_while(&self->text, is_space);
    return scan_take(&self->text, sign);
}

static bool take_word(reader *self, const char *word)
{
    const scanner before = self->text;
    const bool is_there = slice_is_word(take_token(self, is_letter), word);
    if (!is_there)
        self->text = before;
    return is_there;
}

static bool fail_expecting(reader *self, const char *what)
{
    const slice rest = {self->text.at, (size_t)(self->text.end - self->text.at)};
    if (!rest.size)
        return error_set(self->err, SQLSTATE_BAD_TEXT, "expected %s at the end of the WKT", what);
    return error_set(self->err, SQLSTATE_BAD_TEXT, "expected %s in the WKT at \"%s\"", what,
                     slice_printable(rest, 30, self->memory));
}

static bool wkt_list(reader *self, bool (*read)(reader *))
{
    if (take_word(self, "EMPTY"))
        return true;
    if (!take_sign(self, '('))
        return fail_expecting(self, "\"(\"");
    do {
        if (!read(self))
            return false;
    } while (take_sign(self, ','));
    return take_sign(self, ')') || fail_expecting(self, "\",\" or \")\"");
}

static bool wkt_position(reader *self)
{
    const slice lon = take_token(self, is_in_number), lat = take_token(self, is_in_number);
    if (!lat.size)
        return fail_expecting(self, "a longitude, a space and a latitude");
    take_token(self, is_in_number); /* a height */
    take_token(self, is_in_number); /* a measure */
    return add_position(self, lon, lat);
}

static bool wkt_ring(reader *self)
{
    start_ring(self);
    return wkt_list(self, wkt_position) && end_ring(self);
}

static bool wkt_polygon(reader *self)
{
    start_polygon(self);
    return wkt_list(self, wkt_ring);
}

static void skip_dimensions(reader *self)
{
    if (!take_word(self, "Z") && !take_word(self, "M"))
        take_word(self, "ZM");
}

static bool wkt_area(reader *self)
{
    const slice kind = take_token(self, is_letter);
    if (!kind.size)
        return fail_expecting(self, "POLYGON or MULTIPOLYGON");
    skip_dimensions(self);
    if (slice_is_word(kind, "POLYGON"))
        return wkt_polygon(self);
    return slice_is_word(kind, "MULTIPOLYGON") ? wkt_list(self, wkt_polygon)
                                               : fail_kind(self, kind);
}

/* PostGIS puts SRID=4326; before the text. */
static bool wkt_reference_system(reader *self)
{
    if (!take_word(self, "SRID"))
        return true;
    if (take_sign(self, '=') && slice_is(take_token(self, is_digit), "4326") &&
        take_sign(self, ';'))
        return true;
    return error_set(self->err, SQLSTATE_BAD_TEXT,
                     "the only SRID is 4326; convert the shape with ST_Transform");
}

static bool wkt_whole(reader *self)
{
    if (scan_peek(&self->text, 0) == '0')
        return error_set(self->err, SQLSTATE_BAD_TEXT,
                         "it is neither GeoJSON nor WKT; keep a PostGIS geometry as text, with "
                         "ST_AsText or ST_AsGeoJSON");
    if (!wkt_reference_system(self))
        return false;
    const bool is_collection = take_word(self, "GEOMETRYCOLLECTION");
    if (is_collection)
        skip_dimensions(self);
    return (is_collection ? wkt_list(self, wkt_area) : wkt_area(self)) &&
           (scan_done(&self->text) || fail_expecting(self, "nothing more"));
}

shape *shape_parse(slice text, arena *memory, error *err)
{
    reader self = {.text = scan_start(text), .memory = arena_new(), .err = err};
    bool ok;
    if (scan_peek(&self.text, 0) == '{' || scan_peek(&self.text, 0) == '[') {
        const json_node *root = json_parse(text, self.memory, err);
        ok = root && json_object(&self, root);
    } else {
        ok = wkt_whole(&self);
    }
    shape *made = ok ? shape_new(self.polygons.items, self.polygons.count, memory) : NULL;
    if (!ok)
        error_prepend(err, "invalid shape");
    arena_destroy(&self.memory);
    return made;
}
