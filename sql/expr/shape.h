/* Areas on the plane of longitude and latitude, prepared for testing many points. */
#pragma once

#include "base/buffer.h"

typedef struct shape shape;

typedef struct {
    double lon, lat;
} position;

/* Each ring ends where it starts. The first is the outline, and any others are holes. */
typedef VECTOR(position) ring;
typedef VECTOR(ring) polygon;

/* The union of the polygons. It borrows nothing from them. */
shape *shape_new(const polygon *polygons, size_t count, arena *memory);
/* From GeoJSON or WKT. */
shape *shape_parse(slice text, arena *memory, error *err);

/* The boundary is inside. Longitudes that differ by 360 degrees are the same. */
bool shape_covers(const shape *self, position point);
