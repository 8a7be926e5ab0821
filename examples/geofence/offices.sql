-- For another PostgreSQL: which office is responsible.
CREATE TABLE duties (
    district text PRIMARY KEY,
    office   text NOT NULL,
    phone    text NOT NULL
);

INSERT INTO duties VALUES
    ('Riverside', 'South office', '555-0101'), ('Hillcrest', 'North office', '555-0102');
