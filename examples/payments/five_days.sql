-- New payments since the start of each of the last five days, by the end of each hour.
SELECT to_char(_valid_from, 'HH24:MI') AS hour,
       max(payments) FILTER (WHERE _valid_from::date = current_date - 4) AS "4 days ago",
       max(payments) FILTER (WHERE _valid_from::date = current_date - 3) AS "3 days ago",
       max(payments) FILTER (WHERE _valid_from::date = current_date - 2) AS "2 days ago",
       max(payments) FILTER (WHERE _valid_from::date = current_date - 1) AS yesterday,
       max(payments) FILTER (WHERE _valid_from::date = current_date) AS today
FROM since_midnight FOR VALID_TIME FROM current_date - 4 TO current_date + 1
GROUP BY hour
ORDER BY hour;
