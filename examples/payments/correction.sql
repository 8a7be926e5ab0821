-- A bank reports a payment a day late. Yesterday's figures are revised, and the old ones stay.
INSERT INTO payments (id, payer, payee, amount, sent, _valid_from, _valid_to)
SELECT 0, 'Alder Freight', 'Elm Energy', 2500000, sent, sent, sent + INTERVAL '1 hour'
FROM (SELECT current_date - 1 + INTERVAL '9 hours 20 minutes' AS sent) AS late;

FLUSH;

SELECT payments, amount, _system_from AS believed_from, _system_to AS believed_until
FROM since_midnight FOR SYSTEM_TIME ALL FOR VALID_TIME AS OF current_date - INTERVAL '1 hour'
ORDER BY believed_from;
