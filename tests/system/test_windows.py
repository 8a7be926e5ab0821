"""Windows that the agent's clock closes. The others are tested by the scripts in sql/."""

import pytest


@pytest.mark.parametrize("window", [
    "TUMBLE(s, _arrived, INTERVAL '50 ms')",
    "SESSION(s, _arrived, INTERVAL '50 ms')",
    "TUMBLE(s, rows => 100, timeout => INTERVAL '50 ms')",
])
@pytest.mark.parametrize("as_view", [True, False], ids=["view", "push query"])
def test_the_clock_closes_the_window_of_a_quiet_stream(weir, window, as_view):
    query = f"SELECT count(*) AS n FROM {window} GROUP BY window_start"
    weir.sql("CREATE STREAM s (n int); INSERT INTO s VALUES (1), (2)")
    if as_view:
        weir.sql(f"CREATE STREAM v AS {query}")
        query = "SELECT n FROM v"
    assert weir.rows(f"{query} SINCE START LIMIT 1") == [("2",)]
