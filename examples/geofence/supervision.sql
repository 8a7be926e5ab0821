-- For PostgreSQL: who may be where. The people and the districts are made up.
CREATE TABLE districts (
    district text PRIMARY KEY,
    shape    jsonb NOT NULL
);
CREATE TABLE wearers (
    monitor  integer PRIMARY KEY,
    wearer   text NOT NULL,
    district text NOT NULL REFERENCES districts
);

-- Riverside has a hole: a school's grounds.
INSERT INTO districts VALUES
    ('Riverside', '{"type": "Polygon", "coordinates": [
        [[-97.76, 30.24], [-97.72, 30.24], [-97.71, 30.26], [-97.72, 30.28], [-97.76, 30.28], [-97.76, 30.24]],
        [[-97.75, 30.27], [-97.74, 30.27], [-97.74, 30.275], [-97.75, 30.275], [-97.75, 30.27]]]}'),
    ('Hillcrest', '{"type": "Polygon", "coordinates": [
        [[-97.76, 30.30], [-97.72, 30.30], [-97.72, 30.34], [-97.76, 30.34], [-97.76, 30.30]]]}');

INSERT INTO wearers VALUES
    (1, 'Alex', 'Riverside'), (2, 'Blake', 'Riverside'), (3, 'Casey', 'Riverside'),
    (4, 'Drew', 'Hillcrest'), (5, 'Ellis', 'Hillcrest');
