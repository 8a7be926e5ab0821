-- What was in process at noon yesterday?
SELECT payer, count(*) AS payments, sum(amount) AS amount
FROM payments FOR VALID_TIME AS OF current_date - INTERVAL '12 hours'
GROUP BY payer
ORDER BY payer;
