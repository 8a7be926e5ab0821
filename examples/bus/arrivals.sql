-- The next buses at stop $1: trips under way that have yet to call there. An early bus waits for
-- its time. "Now" is the stream's own time, so the board also works on a replay.
SELECT route_id, trip_headsign,
       expected AT TIME ZONE 'America/Chicago' AS expected,
       floor(extract(epoch FROM expected - watermark('positions')) / 60)::integer AS in_minutes,
       floor(extract(epoch FROM late) / 60)::integer AS late_minutes
FROM (
    SELECT t.trip_id, t.route_id, t.trip_headsign, greatest(t.delay, INTERVAL '0') AS late,
           t.day_start + c.arrival_time + greatest(t.delay, INTERVAL '0') AS expected
    FROM schedule c
    JOIN trip_delays t ON t.trip_id = c.trip_id
    WHERE c.stop_id = $1 AND c.arrival_time > t.arrival_time
) coming
WHERE expected >= watermark('positions')
ORDER BY coming.expected, trip_id
LIMIT 6
