"""in_polygon: its notations, its rules, and agreement with PostgreSQL's own polygons."""

import json
import math
import random

import pytest

from harness import RequestError, Up

OUTLINE = [[0, 0], [10, 0], [10, 8], [0, 8], [0, 0]]
HOLE = [[2, 2], [4, 2], [4, 4], [2, 4], [2, 2]]
ISLAND = [[20, 0], [24, 0], [20, 4], [20, 0]]
MULTI = {"type": "MultiPolygon", "coordinates": [[OUTLINE, HOLE], [ISLAND]]}


def wkt(rings, extra=""):
    return "(" + ", ".join("(" + ", ".join(f"{lon} {lat}{extra}" for lon, lat in ring) + ")"
                           for ring in rings) + ")"


def polygon(*rings):
    return {"type": "Polygon", "coordinates": rings}


def feature(geometry):
    return {"type": "Feature", "properties": {"type": "Point"}, "geometry": geometry}


@pytest.fixture(scope="module")
def requests(module_deploy):
    return module_deploy(Up).start().requests()


def covers(requests, shape, lon, lat):
    text = shape if isinstance(shape, str) else json.dumps(shape)
    return requests.query("SELECT in_polygon($1, $2, $3)", lat, lon, text)[0][0]


@pytest.mark.parametrize("shape", [
    MULTI,
    feature(MULTI),
    {"type": "FeatureCollection", "features": [
        feature(polygon(OUTLINE[::-1], HOLE)), feature(None),
        feature(polygon([[*position, 120.5] for position in ISLAND]))]},
    {"type": "GeometryCollection", "geometries": [MULTI, polygon(ISLAND), polygon()]},
    f"MULTIPOLYGON({wkt([OUTLINE, HOLE])}, {wkt([ISLAND])})",
    f" SRID=4326;MultiPolygon Z (\n{wkt([OUTLINE, HOLE], ' 1e2')},EMPTY,{wkt([ISLAND], ' -3')})\n",
    f"GEOMETRYCOLLECTION(POLYGON{wkt([OUTLINE, HOLE])}, polygon {wkt([ISLAND])})",
], ids=range(7))
def test_every_notation_has_its_holes_and_includes_its_boundary(requests, shape):
    inside = [(9, 1), (1, 2), (1, 4), (21, 1), (0, 0), (10, 8), (5, 8), (10, 3), (2, 3), (22, 2)]
    outside = [(1, 9), (3, 3), (15, 0), (-1, 8), (23, 3), (22, 4), (10.000001, 3)]
    assert [at for at in inside + outside if covers(requests, shape, *at)] == inside


@pytest.mark.parametrize("shape", [
    "POLYGON((170 0, 190 0, 190 9, 170 9, 170 0))",
    "POLYGON((-190 0, -170 0, -170 9, -190 9, -190 0))",
    "MULTIPOLYGON(((170 0, 180 0, 180 9, 170 9, 170 0)),"
    "((-180 0, -170 0, -170 9, -180 9, -180 0)))",
], ids=["east", "west", "cut"])
def test_a_shape_crosses_the_antimeridian_by_running_past_it_or_by_being_cut(requests, shape):
    found = [lon for lon in (0, 169, 175, 180, -180, -175, 185, -169)
             if covers(requests, shape, lon, 5)]
    assert found == [175, 180, -180, -175, 185]


def test_an_edge_never_wraps_around_by_itself(requests):
    wide = "POLYGON((170 0, -170 0, -170 9, 170 9, 170 0))"
    assert covers(requests, wide, 0, 5) and not covers(requests, wide, 175, 5)


def test_null_gives_null_and_an_empty_shape_holds_nothing(requests):
    assert requests.query("""SELECT in_polygon(NULL, 1, 'POLYGON EMPTY'), in_polygon(1, 1, NULL),
                                    in_polygon(1, 1, 'POLYGON EMPTY')""") == [(None, None, False)]


@pytest.mark.parametrize("shape, words", [
    ("", "expected POLYGON"),
    ("POINT(1 1)", '"POINT" is not an area'),
    ("POLYGON(0 0, 1 1, 1 0, 0 0)", 'expected "(" in the WKT at "0 0'),
    ("POLYGON((0 0, 1 1, 1 0, 0 0)", "at the end"),
    ("POLYGON((0 0, 1 1, 1 0, 0 0)) x", "nothing more"),
    ("POLYGON((0,0, 1,1, 1,0, 0,0))", "a longitude, a space and a latitude"),
    ("POLYGON((0 0, 1 1.2.3, 1 0, 0 0))", "1.2.3"),
    ("POLYGON((0 0, 1 1, 1 0, 2 2))", "not closed"),
    ("POLYGON((0 0, 1 1, 0 0))", "three corners"),
    ("POLYGON((30 -97, 31 -97, 31 -98, 30 -97))", "longitude first"),
    ("SRID=3857;POLYGON((0 0, 1 1, 1 0, 0 0))", "ST_Transform"),
    ("0103000020E6100000", "ST_AsText"),
    ('{"type": "Polygon"', "json"),
    ([OUTLINE], '"type"'),
    ({"type": "Polygon"}, "coordinates"),
    ({"type": "Feature"}, "geometry"),
    ({"type": "LineString", "coordinates": OUTLINE}, '"LineString" is not an area'),
    (polygon(*OUTLINE), "[[[longitude, latitude], ...]]"),
])
def test_a_bad_shape_is_explained(requests, shape, words):
    with pytest.raises(RequestError, match="invalid shape") as raised:
        covers(requests, shape, 0, 0)
    assert words in raised.value.message


@pytest.mark.parametrize("lon, lat", [(30, -97), (400, 0), (math.nan, 0), (0, math.inf)])
def test_a_point_that_is_not_on_earth_is_refused(requests, lon, lat):
    with pytest.raises(RequestError, match=r"22003.*\(lat, lon, shape\)"):
        covers(requests, MULTI, lon, lat)


def test_a_view_follows_a_joined_shape_and_rejects_events_that_meet_a_bad_one(weir):
    weir.sql(f"""
        CREATE CTABLE zones (id int PRIMARY KEY, shape jsonb);
        CREATE STREAM fixes (zone int, lat real, lon numeric);
        CREATE STREAM checked AS
          SELECT zone, in_polygon(lat, lon, shape) FROM fixes JOIN zones ON id = zone;
        INSERT INTO zones VALUES (1, '{json.dumps(polygon(OUTLINE))}'), (2, '{{}}');
        INSERT INTO fixes VALUES (1, 3, 3), (2, 3, 3); FLUSH;
        UPDATE zones SET shape = '{json.dumps(MULTI)}' WHERE id = 1;
        INSERT INTO fixes VALUES (1, 3, 3); FLUSH""")
    assert weir.rows("SELECT * FROM retained(checked)") == [("1", "t"), ("1", "f")]
    assert "invalid shape" in weir.value("SELECT reason FROM retained(weir.rejected)")


def jagged_ring(chance, corners):
    radii = [chance.uniform(chance.choice([1, 30]), 40) for _ in range(corners)]
    ring = [(radius * math.cos(at * math.tau / corners), radius * math.sin(at * math.tau / corners))
            for at, radius in enumerate(radii)]
    return [*ring, ring[0]]


def test_jagged_polygons_agree_with_postgres(weir, postgres):
    chance = random.Random(1)
    rings = [jagged_ring(chance, corners) for corners in [*range(3, 300), 5000]]
    points = ", ".join(f"({at}, {chance.uniform(-41, 41)}, {chance.uniform(-41, 41)})"
                       for at in range(200))
    for system, kind, form in (weir, "text", lambda ring: f"POLYGON{wkt([ring])}"), \
                              (postgres, "polygon", lambda ring: str(tuple(ring))):
        shapes = ", ".join(f"({at}, '{form(ring)}')" for at, ring in enumerate(rings))
        system.sql(f"""CREATE TABLE shapes (s int PRIMARY KEY, shape {kind});
                       CREATE TABLE points (p int PRIMARY KEY, lat float8, lon float8);
                       INSERT INTO shapes VALUES {shapes}; INSERT INTO points VALUES {points}""")
    query = "SELECT s, p FROM shapes, points WHERE {} ORDER BY s, p"
    expected = postgres.rows(query.format("shape @> point(lon, lat)"))
    assert len(expected) > 10000
    assert weir.rows(query.format("in_polygon(lat, lon, shape)")) == expected
