-- Today beside yesterday: the value sent in each hour.
SELECT to_char(t._valid_from, 'HH24:MI') AS hour, t.amount AS today, y.amount AS yesterday,
       round(100 * t.amount / y.amount) AS percent
FROM hourly FOR VALID_TIME FROM current_date TO current_date + 1 AS t
CROSS JOIN hourly FOR VALID_TIME AS OF t._valid_from - INTERVAL '1 day' AS y
ORDER BY hour;
