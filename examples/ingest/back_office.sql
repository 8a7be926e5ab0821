-- The brokerage's own database, in PostgreSQL. Weir mirrors this table.
CREATE TABLE accounts (number text PRIMARY KEY, client_id int NOT NULL, is_open boolean NOT NULL);
INSERT INTO accounts SELECT 'AC-' || 1000 + n, n / 2, n < 50 FROM generate_series(1, 50) n;
