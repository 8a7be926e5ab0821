-- For Weir, once it has the sources `supervision` and `offices`.
CREATE CTABLE districts FROM SOURCE supervision TABLE public.districts;
CREATE CTABLE wearers   FROM SOURCE supervision TABLE public.wearers;
CREATE CTABLE duties    FROM SOURCE offices     TABLE public.duties;

-- A monitor reports once a minute. With idle_timeout, a silence shows even if all of them stop.
CREATE STREAM locations (
    monitor integer NOT NULL,
    ts      timestamptz NOT NULL,
    lat     double precision NOT NULL,
    lon     double precision NOT NULL,
    WATERMARK FOR ts AS ts - INTERVAL '10 seconds'
) WITH (idle_timeout = '2 minutes');

-- One event for each departure, however long it lasts.
CREATE STREAM departures AS
  SELECT monitor, ts, lat, lon
  FROM ON_CHANGE((SELECT * FROM locations JOIN wearers USING (monitor) JOIN districts USING (district))
                 AS placed PARTITION BY monitor, NOT in_polygon(lat, lon, shape));

CREATE STREAM silences AS
  SELECT monitor, silent_at, ts AS last_heard, lat, lon
  FROM ON_SILENCE(locations PARTITION BY monitor, ts, INTERVAL '5 minutes');

-- The output topic. A district with no office on duty still gets its alerts.
CREATE STREAM alerts AS
  SELECT ts, kind, monitor, wearer, district, lat, lon, office, phone
  FROM (SELECT 'outside' AS kind, monitor, ts, lat, lon FROM departures
        UNION ALL
        SELECT 'silent', monitor, silent_at, lat, lon FROM silences) AS raised
  JOIN wearers USING (monitor) LEFT JOIN duties USING (district);

CREATE CTABLE last_locations AS
  SELECT DISTINCT ON (monitor) * FROM locations ORDER BY monitor, ts DESC;
CREATE CTABLE last_silences PRIMARY KEY (monitor) AS
  SELECT monitor, last_heard FROM silences;

-- What needs attention now. It joins only CTables, so it follows a change in either database at
-- once, without waiting for a monitor's next report.
CREATE CTABLE open_alerts PRIMARY KEY (monitor) AS
  SELECT monitor, CASE WHEN last_heard = ts THEN 'silent' ELSE 'outside' END AS kind,
         wearer, district, office, phone
  FROM last_locations JOIN wearers USING (monitor) JOIN districts USING (district)
  LEFT JOIN last_silences USING (monitor) LEFT JOIN duties USING (district)
  WHERE last_heard = ts OR NOT in_polygon(lat, lon, shape);
