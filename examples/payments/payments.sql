-- A payment is valid while it is in process: from when it is sent until it is settled.
CREATE CTABLE payments (
    id     bigint PRIMARY KEY,
    payer  text NOT NULL,
    payee  text NOT NULL,
    amount numeric(12, 2) NOT NULL,
    sent   timestamptz NOT NULL
) WITH (history = true);

CREATE CTABLE forecast (model text PRIMARY KEY, payments integer) WITH (history = true);
