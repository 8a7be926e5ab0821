"""The sensors example on the two real road-sensor files, against PostgreSQL."""

from harness import ROOT

EXAMPLE = ROOT / "examples" / "sensors" / "sensors.sql"

# Of readings with one time, the last to arrive counts.
REFERENCE = """
CREATE TABLE road AS
SELECT o.arrival, o.timestamp AS at, o.value AS occupancy, band.mean_speed, band.readings,
       CASE WHEN a.timestamp = o.timestamp THEN a.value
            ELSE a.value + (b.value - a.value)
                           * (date_part('epoch', o.timestamp - a.timestamp)
                              / date_part('epoch', b.timestamp - a.timestamp)) END AS speed
FROM occupancy o
CROSS JOIN LATERAL (SELECT o.timestamp - INTERVAL '15 minutes' AS low,
                           o.timestamp + INTERVAL '15 minutes' AS high) edges
CROSS JOIN LATERAL (SELECT avg(value) AS mean_speed, count(*) AS readings FROM speed
                    WHERE timestamp BETWEEN low AND high) band
LEFT JOIN LATERAL (SELECT * FROM speed WHERE timestamp BETWEEN low AND o.timestamp
                   ORDER BY timestamp DESC, arrival DESC LIMIT 1) a ON true
LEFT JOIN LATERAL (SELECT * FROM speed WHERE timestamp > o.timestamp AND timestamp <= high
                   ORDER BY timestamp, arrival DESC LIMIT 1) b ON true
"""
COLUMNS = "at, occupancy, speed, mean_speed, readings"
EXPECTED = {
    "road": f"SELECT {COLUMNS} FROM road ORDER BY at, arrival",
    "jams": f"""SELECT {COLUMNS}
                FROM (SELECT *, lag(mean_speed < 45) OVER (ORDER BY at, arrival) AS was FROM road) r
                WHERE mean_speed < 45 AND was IS NOT TRUE ORDER BY at, arrival""",
    "outages": """SELECT timestamp, timestamp + INTERVAL '1 hour'
                  FROM (SELECT *, lead(timestamp) OVER (ORDER BY timestamp, arrival) AS next
                        FROM speed) s
                  WHERE next IS NULL OR next >= timestamp + INTERVAL '1 hour' ORDER BY 1""",
}
FINITE = {
    "road": """SELECT timestamp, value, speed, mean_speed, readings
               FROM RESAMPLE(retained(occupancy), retained(speed), timestamp, timestamp,
                             '15 minutes', speed => interpolate(value), mean_speed => avg(value),
                             readings => count(*))""",
    "jams": "SELECT * FROM ON_CHANGE(retained(road), mean_speed < 45, order => at)",
    "outages": "SELECT timestamp, silent_at FROM ON_SILENCE(retained(speed), timestamp, '1 hour')",
}


def test_views_and_finite_queries_agree_with_postgres(up, postgres, shared):
    weir = up("-f", EXAMPLE)
    for name in "speed", "occupancy":
        path = shared / "data" / "sensors" / f"{name}_t4013.csv"
        weir.pub(name, path, "--close-windows")
        postgres.sql(f"""CREATE TABLE {name} (arrival serial, timestamp timestamp, value float8);
                         CREATE INDEX ON {name} (timestamp)""")
        with open(path) as file:
            postgres.load(f"{name} (timestamp, value)", file)
    weir.sql("FLUSH")
    postgres.sql(REFERENCE)

    for name, query in EXPECTED.items():
        expected = postgres.rows(query)
        assert len(expected) > 1
        assert weir.rows(f"SELECT * FROM retained({name})") == expected, name
        assert weir.rows(FINITE[name]) == expected, name
    assert weir.rows("SELECT * FROM retained(weir.rejected)") == []
