-- What if Alder Freight had paid nobody yesterday? Both analyses follow, and nothing is stored.
SUPPOSE (
    DELETE FROM payments FOR PORTION OF VALID_TIME FROM current_date - 1 TO current_date
    WHERE payer = 'Alder Freight'
)
SELECT payments, amount FROM since_midnight FOR VALID_TIME AS OF current_date - INTERVAL '1 hour';
