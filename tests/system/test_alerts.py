"""The stream operators that go by the clock, on a stream that sends nothing more."""

from harness import wait_until


def test_silences_and_time_outs_come_without_further_events_and_only_once(weir):
    weir.sql("""CREATE STREAM beats (k text, n int);
                CREATE STREAM missing AS
                  SELECT k, n, silent_at - _arrived AS after
                  FROM ON_SILENCE(beats PARTITION BY k, _arrived, INTERVAL '0.1 seconds');
                CREATE STREAM sorted AS
                  SELECT n FROM BSORT(beats PARTITION BY k, n, 5, timeout => '0.1 seconds');
                INSERT INTO beats VALUES ('a', 3), ('b', 9), ('a', 1), ('a', 2)""")

    def check(missing, numbers):
        wait_until(lambda: len(weir.rows("SELECT * FROM retained(missing)")) >= len(missing)
                   and len(weir.rows("SELECT * FROM retained(sorted)")) >= len(numbers),
                   lambda: "the time-outs")
        assert weir.rows("SELECT * FROM retained(missing)") == [
            (k, n, "00:00:00.1") for k, n in missing]
        assert weir.rows("SELECT * FROM retained(sorted)") == [(n,) for n in numbers]

    check([("b", "9"), ("a", "2")], "9123")
    weir.server.kill()
    weir.start()
    weir.sql("INSERT INTO beats VALUES ('b', 4)")
    check([("b", "9"), ("a", "2"), ("b", "4")], "91234")
