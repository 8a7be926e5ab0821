-- A forecast is rows that are valid in the future. Each is current when its hour comes.
UPSERT INTO forecast (model, payments, _valid_from, _valid_to)
SELECT 'mean of four days', avg(payments), hour, hour + INTERVAL '1 hour'
FROM (SELECT payments, current_date + 1 + (_valid_from - date_trunc('day', _valid_from)) AS hour
      FROM hourly FOR VALID_TIME FROM current_date - 4 TO current_date) AS past
GROUP BY hour;

SELECT _valid_from, payments
FROM forecast FOR VALID_TIME FROM now() TO NULL
ORDER BY _valid_from
LIMIT 12;
