-- Rows that wait for a slack or a watermark, keys that are true, and silences that are not complete.
CREATE STREAM heat (room text, degrees int, ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '1 minute');
CREATE STREAM visits (room text, who text, ts timestamp, WATERMARK FOR ts AS ts);
CREATE STREAM sorted AS SELECT * FROM BSORT(heat PARTITION BY room, ts, 1);
CREATE STREAM sorted_minutes AS
  SELECT window_start, count(*) FROM TUMBLE(BSORT(heat, ts, 2), ts, INTERVAL '1 minute') GROUP BY 1;
CREATE STREAM hot AS SELECT * FROM ON_CHANGE(heat PARTITION BY room, degrees > 30);
CREATE STREAM hot_in_order AS
  SELECT * FROM ON_CHANGE(heat PARTITION BY room, degrees > 30, order => ts);
CREATE STREAM quiet AS SELECT * FROM ON_SILENCE(heat PARTITION BY room, ts, INTERVAL '3 minutes');
CREATE STREAM felt AS
  SELECT * FROM RESAMPLE(visits PARTITION BY room, heat PARTITION BY room, ts, ts, '2 minutes',
                         degrees => interpolate(degrees), readings => count(*));
INSERT INTO heat VALUES ('the long gallery', 35, '2025-01-01 10:00:30'), ('hall', 20, '2025-01-01 10:00');
INSERT INTO heat VALUES ('the long gallery', 36, '2025-01-01 10:00');
INSERT INTO visits VALUES ('the long gallery', 'ann', '2025-01-01 10:01'), ('hall', 'bo', '2025-01-01 10:02');
INSERT INTO heat VALUES ('the long gallery', 32, '2025-01-01 10:02');
INSERT INTO heat VALUES ('the long gallery', 20, '2025-01-01 10:04'), ('hall', 33, '2025-01-01 10:03:30');
INSERT INTO heat VALUES ('hall', 10, '2025-01-01 10:01');
INSERT INTO visits VALUES ('hall', 'cy', '2025-01-01 10:05');
INSERT INTO heat VALUES ('hall', 34, '2025-01-01 10:06'), ('the long gallery', 31, '2025-01-01 10:09');
INSERT INTO heat VALUES ('the long gallery', 38, '2025-01-01 10:08:30');
ALTER STREAM visits ADVANCE WATERMARK TO '2025-01-01 11:00';
ALTER STREAM heat ADVANCE WATERMARK TO '2025-01-01 11:00';
ALTER STREAM heat CLOSE WINDOWS;
INSERT INTO heat VALUES ('hall', 35, '2025-01-01 12:00'), ('hall', 36, '2025-01-01 12:01');
