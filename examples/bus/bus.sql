-- A bus arrival information system on two agents.
--
-- a1 takes the positions, holds the stops and the timetable, and keeps the fleet's state.
-- a2 matches positions to the timetable, through its own cached copies of those two tables.

CREATE CTABLE stops (
    stop_id   integer PRIMARY KEY,
    stop_name text,
    stop_lat  double precision,
    stop_lon  double precision
) WITH (agent = 'a1');

-- A call of a trip at a stop. As in GTFS, arrival_time counts from twelve hours before noon on the
-- service day, so it passes 24:00 at night and stays right when the clocks change.
CREATE CTABLE schedule (
    trip_id      integer,
    arrival_time interval,
    stop_id      integer,
    sunday boolean, monday boolean, tuesday boolean, wednesday boolean,
    thursday boolean, friday boolean, saturday boolean,
    PRIMARY KEY (trip_id, arrival_time, stop_id)
) WITH (agent = 'a1');
CREATE INDEX schedule_by_trip ON schedule (trip_id);
CREATE INDEX schedule_by_stop ON schedule (stop_id);

CREATE STREAM positions (
    vehicle_id    integer,
    timestamp     timestamptz,
    speed         double precision,
    route_id      integer,
    trip_id       integer,
    latitude      double precision,
    longitude     double precision,
    trip_headsign text,
    WATERMARK FOR timestamp AS timestamp - INTERVAL '1 minute'
) WITH (agent = 'a1');

-- Where each bus is.
CREATE CTABLE latest_positions WITH (agent = 'a1') AS
SELECT DISTINCT ON (vehicle_id) * FROM positions ORDER BY vehicle_id, timestamp DESC;

-- How fast each route moved in the last quarter of an hour, every five minutes.
CREATE STREAM route_speeds WITH (agent = 'a1') AS
SELECT route_id, window_start, window_end,
       count(*) AS reports, avg(speed) AS mean_speed, max(speed) AS top_speed
FROM HOP(positions, timestamp, INTERVAL '5 minutes', INTERVAL '15 minutes')
GROUP BY route_id, window_start, window_end;

-- A bus near a stop of its trip, at about the time it is due there. The service day is the one
-- that puts the call nearest to the position, which after midnight is yesterday.
CREATE STREAM sightings WITH (agent = 'a2') AS
SELECT trip_id, service_day, day_start, arrival_time, stop_id, vehicle_id, route_id, trip_headsign,
       seen_at, seen_at - (day_start + arrival_time) AS delay
FROM (
    SELECT *, (service_day + TIME '12:00') AT TIME ZONE 'America/Chicago' - INTERVAL '12 hours'
              AS day_start
    FROM (
        SELECT c.*, p.vehicle_id, p.route_id, p.trip_headsign, p.timestamp AS seen_at,
               (p.timestamp AT TIME ZONE 'America/Chicago' - c.arrival_time
                + INTERVAL '12 hours')::date AS service_day
        FROM positions p
        JOIN schedule c ON c.trip_id = p.trip_id
        JOIN stops s ON s.stop_id = c.stop_id
        WHERE distance_m(p.latitude, p.longitude, s.stop_lat, s.stop_lon) < 100
    ) near
) dated
WHERE seen_at - (day_start + arrival_time) BETWEEN INTERVAL '-10 minutes' AND INTERVAL '1 hour'
  AND CASE extract(dow FROM service_day)
          WHEN 0 THEN sunday WHEN 1 THEN monday WHEN 2 THEN tuesday WHEN 3 THEN wednesday
          WHEN 4 THEN thursday WHEN 5 THEN friday ELSE saturday
      END;

-- When each call was made. A bus may wait at a stop, or come by twice on one trip, so of several
-- sightings the one nearest to the timetable counts.
CREATE CTABLE stop_passages WITH (agent = 'a2') AS
SELECT DISTINCT ON (trip_id, service_day, arrival_time, stop_id)
       trip_id, service_day, arrival_time, stop_id, vehicle_id, seen_at, delay
FROM sightings
ORDER BY trip_id, service_day, arrival_time, stop_id, greatest(delay, -delay), seen_at, vehicle_id;

-- How late each trip was when it was last seen.
CREATE CTABLE trip_delays WITH (agent = 'a2') AS
SELECT DISTINCT ON (trip_id, service_day) *
FROM sightings
ORDER BY trip_id, service_day, seen_at DESC, greatest(delay, -delay), arrival_time, stop_id,
         vehicle_id;

-- Buses that were over five minutes late at every stop they passed in five minutes.
CREATE STREAM late_buses WITH (agent = 'a2') AS
SELECT window_end AS at, route_id, vehicle_id, trip_id, min(delay) AS delay
FROM TUMBLE(sightings, seen_at, INTERVAL '5 minutes')
GROUP BY route_id, vehicle_id, trip_id, window_start, window_end
HAVING min(delay) > INTERVAL '5 minutes';
