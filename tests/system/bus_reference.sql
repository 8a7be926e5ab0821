-- What examples/bus should compute, for PostgreSQL, and by other means where there are any.

CREATE TABLE stops (stop_id int PRIMARY KEY, stop_name text, stop_lat float8, stop_lon float8);
CREATE TABLE schedule (trip_id int, arrival_time interval, stop_id int, sunday bool, monday bool,
                       tuesday bool, wednesday bool, thursday bool, friday bool, saturday bool);
CREATE INDEX ON schedule (trip_id);
CREATE TABLE positions (vehicle_id int, timestamp timestamptz, speed float8, route_id int,
                        trip_id int, latitude float8, longitude float8, trip_headsign text);

CREATE VIEW latest_positions AS
SELECT DISTINCT * FROM positions
WHERE (vehicle_id, timestamp) IN (SELECT vehicle_id, max(timestamp) FROM positions GROUP BY 1);

CREATE VIEW route_speeds AS
SELECT route_id, window_start, window_start + '15 minutes' AS window_end,
       count(*) AS reports, avg(speed) AS mean_speed, max(speed) AS top_speed
FROM positions, generate_series(0, 2) back,
     LATERAL (SELECT date_bin('5 minutes', timestamp, 'epoch') - back * INTERVAL '5 minutes'
                     AS window_start) w
GROUP BY route_id, window_start;

-- Tries today's and yesterday's timetable, instead of working out which day is meant.
CREATE MATERIALIZED VIEW sightings AS
SELECT p.trip_id, service_day, day_start, arrival_time, c.stop_id, vehicle_id, route_id,
       trip_headsign, timestamp AS seen_at, timestamp - (day_start + arrival_time) AS delay
FROM positions p
JOIN schedule c USING (trip_id)
JOIN stops s ON s.stop_id = c.stop_id
 AND abs(stop_lat - latitude) < 0.002
 AND 2 * 6371008.8 * asin(sqrt(sind((stop_lat - latitude) / 2) ^ 2
         + cosd(latitude) * cosd(stop_lat) * sind((stop_lon - longitude) / 2) ^ 2)) < 100,
     generate_series(0, 1) back,
     LATERAL (SELECT timezone('America/Chicago', timestamp)::date - back AS service_day) d,
     LATERAL (SELECT (service_day || ' 12:00 America/Chicago')::timestamptz - INTERVAL '12 hours'
                     AS day_start) t
WHERE extract(epoch FROM timestamp - day_start) - extract(epoch FROM arrival_time)
      BETWEEN -600 AND 3600
  AND (ARRAY[monday, tuesday, wednesday, thursday, friday, saturday, sunday])
      [extract(isodow FROM service_day)];

CREATE VIEW stop_passages AS
SELECT trip_id, service_day, arrival_time, stop_id, vehicle_id, seen_at, delay
FROM (SELECT *, row_number() OVER (PARTITION BY trip_id, service_day, arrival_time, stop_id
                                   ORDER BY abs(extract(epoch FROM delay)), seen_at, vehicle_id) n
      FROM sightings) ranked
WHERE n = 1;

CREATE VIEW trip_delays AS
SELECT DISTINCT ON (trip_id, service_day) * FROM sightings
ORDER BY trip_id, service_day, seen_at DESC, abs(extract(epoch FROM delay)), arrival_time, stop_id,
         vehicle_id;

CREATE VIEW late_buses AS
SELECT date_bin('5 minutes', seen_at, 'epoch') + '5 minutes' AS at, route_id, vehicle_id, trip_id,
       min(delay) AS delay
FROM sightings GROUP BY 1, 2, 3, 4 HAVING bool_and(delay > '5 minutes');

CREATE MATERIALIZED VIEW arrivals AS
SELECT c.stop_id, t.trip_id, route_id, trip_headsign, expected,
       timezone('America/Chicago', expected) AS local,
       floor(extract(epoch FROM expected - now) / 60)::int AS in_minutes,
       floor(late_seconds / 60)::int AS late_minutes
FROM trip_delays t
JOIN schedule c ON c.trip_id = t.trip_id AND c.arrival_time > t.arrival_time,
     (SELECT max(timestamp) - INTERVAL '1 minute' AS now FROM positions) clock,
     LATERAL (SELECT greatest(extract(epoch FROM delay), 0) AS late_seconds) l,
     LATERAL (SELECT to_timestamp(extract(epoch FROM day_start)
                                  + extract(epoch FROM c.arrival_time) + late_seconds) AS expected) e
WHERE expected >= now;

CREATE PROCEDURE refresh() LANGUAGE sql AS $$
    ANALYZE;
    REFRESH MATERIALIZED VIEW sightings;
    REFRESH MATERIALIZED VIEW arrivals;
$$;
