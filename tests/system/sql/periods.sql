CREATE CTABLE stays (guest text PRIMARY KEY, room int, arrives date, leaves date);
INSERT INTO stays VALUES ('Ada', 1, '2025-01-01', '2025-01-04'), ('Bo', 1, '2025-01-04', '2025-01-06'),
  ('Cy', 2, '2025-01-03', NULL), ('Di', 1, '2025-01-08', '2025-01-09'), ('Ed', 1, '2025-01-02', '2025-01-02');

-- A NULL end is open, and an empty period holds no instant.
SELECT guest FROM stays WHERE PERIOD(arrives, leaves) CONTAINS '2025-01-04';
--= Bo
--= Cy
SELECT guest FROM stays WHERE NOT PERIOD(arrives, leaves) DURING PERIOD(NULL, NULL);
--= Ed
SELECT PERIOD(DATE '2025-01-01', '2025-01-02') CONTAINS TIMESTAMP '2025-01-01 23:59', PERIOD(NULL, NULL) CONTAINS NULL;
--= t,
SELECT (TIME '10:00', INTERVAL '1 hour') OVERLAPS (TIME '10:30', TIME '09:00');
--= t

-- Equal neighbours are one step, and a gap has none.
SELECT room, arrives, leaves, count(*) FROM stays GROUP BY room, PERIOD(arrives, leaves) ORDER BY room, arrives;
--= 1,2025-01-01,2025-01-06,1
--= 1,2025-01-08,2025-01-09,1
--= 2,2025-01-03,,1
SELECT arrives, leaves FROM stays GROUP BY PERIOD(arrives, leaves);
--= 2025-01-01,
SELECT arrives, leaves - arrives, first(guest, arrives), rank() OVER (ORDER BY arrives DESC) FROM stays GROUP BY PERIOD(arrives, leaves) HAVING count(*) = 2;
--= 2025-01-03,1,Ada,3
--= 2025-01-04,2,Cy,2
--= 2025-01-08,1,Cy,1
SELECT guest, (SELECT count(*) FROM TUMBLE(stays, PERIOD(arrives, leaves), INTERVAL '1 day') t WHERE t.guest = s.guest AND t.room = 1) FROM stays s WHERE guest < 'C';
--= Ada,3
--= Bo,2

-- A value that a range cannot work out fails no row that the condition would not.
SELECT a.guest, b.guest FROM stays a LEFT JOIN stays b ON a.room <> 1 AND 1 / (a.room - 1) < b.room WHERE a.guest < 'D';
--= Ada,
--= Bo,
--= Cy,Cy
SELECT count(*) FROM stays a JOIN stays b ON 1 / (a.room - 1) < b.room;
--! 22012 division by zero

-- None of the new words is reserved.
CREATE CTABLE period (valid_time int PRIMARY KEY, system_time int, contains int, during int, period int);
INSERT INTO period VALUES (1, 2, 3, 4, 5);
SELECT valid_time during, system_time equals, contains precedes, period FROM period ends GROUP BY valid_time;
--= 1,2,3,5
SELECT room AS valid_time, count(*) FROM stays GROUP BY valid_time;
--= 1,4
--= 2,1

SELECT PERIOD(arrives, leaves) FROM stays;
--! 42804 a period is not a value
SELECT * FROM stays WHERE PERIOD(arrives) CONTAINS now();
--! 42601 PERIOD(start, end)
SELECT * FROM stays WHERE PERIOD(room, room + 1) CONTAINS 1;
--! 42804 dates or timestamps, not integer
SELECT * FROM stays WHERE PERIOD(arrives, leaves) CONTAINS 'soon';
--! 22007 soon
SELECT * FROM stays WHERE PERIOD(arrives, leaves) PRECEDES arrives;
--! 42804 a period must stand here
SELECT * FROM stays WHERE arrives OVERLAPS leaves;
--! 42804 a period must stand here
SELECT * FROM stays WHERE VALID_TIME CONTAINS now();
--! 42703 takes a table with history
SELECT * FROM stays WHERE (arrives, leaves, leaves) OVERLAPS (arrives, leaves);
--! 42601 a start and an end
SELECT count(*) FROM stays GROUP BY PERIOD(arrives, NULL);
--! 42803 must be two columns
SELECT count(*) FROM stays GROUP BY PERIOD(arrives, leaves), PERIOD(leaves, arrives);
--! 42803 only one period
SELECT count(*) FROM TUMBLE(stays, PERIOD(arrives, leaves), INTERVAL '1 day');
--! 22023 an open end is in endlessly many windows
SELECT count(*) FROM TUMBLE(stays, PERIOD(arrives, coalesce(leaves, '2026-01-01')), INTERVAL '1 second');
--! 54000 more than 1000000 windows
SELECT * FROM SESSION(stays, PERIOD(arrives, leaves), INTERVAL '1 day');
--! 0A000 GROUP BY the period
CREATE CTABLE occupied AS SELECT arrives, leaves, count(*) FROM stays GROUP BY PERIOD(arrives, leaves);
--! 0A000 RHYTHM

CREATE CTABLE rents (flat int PRIMARY KEY, rent int) WITH (history = true);
UPSERT INTO rents (flat, rent, _valid_from, _valid_to) VALUES (1, 500, '2024-01-01', '2024-03-01'),
  (1, 600, '2024-03-01', NULL), (2, 400, '2024-02-01', '2024-03-01'), (3, 300, '2024-03-01', '2024-04-01');
SELECT _valid_from::date, _valid_to::date, sum(rent) FROM rents FOR VALID_TIME ALL GROUP BY VALID_TIME ORDER BY 1;
--= 2024-01-01,2024-02-01,500
--= 2024-02-01,2024-04-01,900
--= 2024-04-01,,600
SELECT r._valid_from::date, r._valid_to, max(rent) FROM rents FOR VALID_TIME BETWEEN '2024-02-15' AND '2024-03-01' r GROUP BY r.VALID_TIME;
--= 2024-02-15,2024-03-01 00:00:00+00,500
--= 2024-03-01,2024-03-01 00:00:00.000001+00,600
SELECT window_start::date, count(*) FROM TUMBLE(rents FOR VALID_TIME FROM '2024-02-01' TO '2024-05-01', VALID_TIME, INTERVAL '1 month') GROUP BY window_start;
--= 2024-02-01,2
--= 2024-03-01,2
--= 2024-04-01,1
SELECT rent FROM rents WHERE VALID_TIME CONTAINS '2024-03-15' AND SYSTEM_TIME CONTAINS now();
--= 600
SELECT rent FROM rents FOR VALID_TIME ALL WHERE VALID_TIME CONTAINS '2024-03-15';
--= 600
--= 300
DELETE FROM rents FOR PORTION OF VALID_TIME FROM NULL TO NULL WHERE flat = 3;
SELECT count(*) FROM rents FOR SYSTEM_TIME ALL FOR VALID_TIME ALL GROUP BY SYSTEM_TIME ORDER BY _system_from;
--= 4
--= 3

-- A row that an outer join pads has no period, and not one without ends.
SELECT count(*) FROM stays LEFT JOIN rents FOR VALID_TIME ALL ON flat = 9 WHERE VALID_TIME ENDS DURING PERIOD(NULL, NULL);
--= 0

SELECT VALID_TIME FROM rents;
--! 42804 use its _valid_from and _valid_to
SELECT * FROM rents a, rents b WHERE VALID_TIME CONTAINS now();
--! 42702 ambiguous
SELECT sum(rent) FROM rents GROUP BY VALID_TIME;
--! 22023 read at one instant
SELECT count(*) FROM TUMBLE(rents FOR VALID_TIME ALL, VALID_TIME, INTERVAL '1 day');
--! 22023 FOR VALID_TIME FROM a TO b
CREATE CTABLE daily AS SELECT window_start, count(*) FROM TUMBLE(rents FOR VALID_TIME ALL, VALID_TIME, INTERVAL '1 day') GROUP BY window_start;
--! 0A000 RHYTHM
