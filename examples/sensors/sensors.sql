-- One road sensor reports speed and occupancy separately, at irregular times and with long gaps.

CREATE STREAM speed     (timestamp timestamp, value double precision,
                         WATERMARK FOR timestamp AS timestamp);
CREATE STREAM occupancy (timestamp timestamp, value double precision,
                         WATERMARK FOR timestamp AS timestamp);

-- Each occupancy reading, with the speed at that moment and around it.
CREATE STREAM road AS
  SELECT timestamp AS at, value AS occupancy, speed, mean_speed, readings
  FROM RESAMPLE(occupancy, speed, timestamp, timestamp, INTERVAL '15 minutes',
                speed => interpolate(value), mean_speed => avg(value), readings => count(*));

-- The start of each spell of slow traffic.
CREATE STREAM jams AS
  SELECT * FROM ON_CHANGE(road, mean_speed < 45);

-- Each time that the sensor has said nothing for an hour.
CREATE STREAM outages AS
  SELECT timestamp AS last_heard, silent_at FROM ON_SILENCE(speed, timestamp, INTERVAL '1 hour');
