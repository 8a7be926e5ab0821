-- Two analyses on a rhythm. They fill in the past, and then follow the facts.
CREATE CTABLE hourly RHYTHM INTERVAL '1 hour' AS
    SELECT count(*) AS payments, sum(amount) AS amount
    FROM payments FOR VALID_TIME FROM rhythm_start TO rhythm_end
    WHERE sent >= rhythm_start;

CREATE CTABLE since_midnight RHYTHM INTERVAL '1 hour' AS
    SELECT sum(payments) AS payments, sum(amount) AS amount
    FROM hourly FOR VALID_TIME FROM date_trunc('day', rhythm_start) TO rhythm_end;
