"""Several agents and a broker: placement, cached copies, outages and damage."""

import pytest

from harness import RequestError, wait_until

SHOP = """
CREATE CTABLE items (id int PRIMARY KEY, name text) WITH (agent = 'a1');
CREATE STREAM sales (item int, units int) WITH (agent = 'a2');
CREATE STREAM named AS SELECT name, units FROM sales JOIN items ON id = item;
CREATE CTABLE totals WITH (agent = 'a1') AS SELECT name, sum(units) AS units FROM named GROUP BY 1;
INSERT INTO items VALUES (1, 'tea'), (2, 'jam');
FLUSH;
"""


@pytest.fixture
def shop(cluster):
    weir = cluster("a1", "a2")
    weir.sql(SHOP)
    return weir


def totals(weir):
    return dict(weir.rows("SELECT name, units FROM totals"))


def test_a_view_goes_with_its_input_and_joins_to_a_copy_that_follows_the_table(shop):
    assert dict(shop.rows("SELECT topic, agent FROM weir.shards")) == {
        "items": "a1", "sales": "a2", "named": "a2", "totals": "a1"}
    shop.sql("""INSERT INTO sales VALUES (1, 2), (3, 1); FLUSH;
                UPDATE items SET name = 'chai' WHERE id = 1; DELETE FROM items WHERE id = 2; FLUSH;
                INSERT INTO sales VALUES (1, 5), (2, 1); FLUSH""")
    assert totals(shop) == totals(shop.at("a2")) == {"tea": "2", "chai": "5"}
    assert shop.value("SELECT unmatched_events FROM weir.views WHERE name = 'named'") == 2


def test_a_query_or_a_write_may_read_relations_of_several_agents(shop):
    shop.sql("INSERT INTO sales VALUES (1, 2), (2, 3), (1, 4)")
    joined = "SELECT name, sum(units) FROM retained(sales) JOIN items ON id = item GROUP BY 1"
    for agent in "a1", "a2":
        assert dict(shop.at(agent).rows(joined)) == {"tea": "6", "jam": "3"}
    shop.sql("""CREATE CTABLE labels (name text PRIMARY KEY, label text) WITH (agent = 'a2');
                INSERT INTO labels SELECT name, upper(name) FROM items""")
    assert shop.rows("""SELECT units, label FROM sales JOIN items ON id = item
                        JOIN labels USING (name) SINCE START LIMIT 2""") == [("2", "TEA"),
                                                                             ("3", "JAM")]


def test_events_flow_and_agents_restart_while_the_broker_is_down(shop):
    shop.broker.kill()
    for agent in shop.agents.values():
        agent.restart()
    shop.sql("INSERT INTO sales VALUES (2, 7); FLUSH")
    assert totals(shop) == {"jam": "7"}
    assert "broker" in shop.error("CREATE STREAM more (n int)")
    shop.broker.restart()
    shop.sql("CREATE STREAM more (n int); INSERT INTO more VALUES (1)")


def test_an_agent_that_is_down_is_named_and_catches_up_later(shop):
    shop.agents["a1"].kill()
    other = shop.at("a2")
    other.sql("INSERT INTO sales VALUES (1, 1)")
    assert other.rows("SELECT name FROM retained(named)") == [("tea",)]
    assert dict(other.rows("SELECT name, state FROM weir.agents")) == {"a1": "down", "a2": "up"}
    assert dict(other.rows("SELECT name, state FROM weir.views")) == {
        "totals": "down", "named": "running"}
    assert "a1" in other.error("FLUSH")
    assert "a1" in other.error("SELECT * FROM totals")

    other.sql("CREATE CTABLE count_sales WITH (agent = 'a1') AS SELECT count(*) AS n FROM sales")
    shop.agents["a1"].restart()
    shop.sql("FLUSH")
    assert totals(shop) == {"tea": "1"}
    assert shop.value("SELECT n FROM count_sales") == 1


def test_a_join_waits_for_a_copy_that_cannot_be_loaded_yet(cluster):
    weir = cluster("a1", "a2")
    weir.sql("""CREATE CTABLE items (id int PRIMARY KEY, name text) WITH (agent = 'a2');
                INSERT INTO items VALUES (1, 'tea'); CREATE STREAM sales (item int)""")
    weir.agents["a2"].kill()
    weir.sql("""CREATE STREAM named AS SELECT name FROM sales JOIN items ON id = item;
                INSERT INTO sales VALUES (1), (1)""")
    assert weir.rows("SELECT state, lag_events FROM weir.views") == [("waiting", "2")]
    weir.agents["a2"].restart()
    weir.sql("FLUSH")
    assert weir.rows("SELECT name FROM retained(named)") == [("tea",), ("tea",)]


def test_a_copy_that_missed_expired_changes_is_loaded_again_and_passes_on_the_difference(cluster):
    weir = cluster("a1", "a2")
    weir.sql("""CREATE CTABLE t (id int PRIMARY KEY, v int) WITH (retention = '100 milliseconds');
                CREATE CTABLE doubled WITH (agent = 'a2') AS SELECT id, 2 * v AS v FROM t;
                INSERT INTO t VALUES (1, 1), (2, 2), (3, 3); FLUSH""")
    weir.agents["a2"].kill()
    weir.sql("UPDATE t SET v = 5 WHERE id = 1; DELETE FROM t WHERE id = 2")
    wait_until(lambda: weir.value("SELECT retained_events FROM weir.shards WHERE topic = 't'") == 0)
    for _ in range(2):
        weir.agents["a2"].restart()
        weir.sql("FLUSH")
        assert dict(weir.rows("SELECT * FROM doubled")) == {"1": "10", "3": "6"}
        assert weir.value("SELECT events FROM weir.shards WHERE topic = 'doubled'") == 3 + 2


@pytest.mark.parametrize("agent", ["a1", "a2"])
def test_a_new_view_starts_from_what_is_retained_unless_it_says_since_now(cluster, agent):
    weir = cluster("a1", "a2")
    weir.sql(f"""CREATE STREAM s (n int);
                 CREATE STREAM early WITH (agent = '{agent}') AS SELECT n FROM s;
                 INSERT INTO s VALUES (1); INSERT INTO s VALUES (2);
                 CREATE STREAM everything WITH (agent = '{agent}') AS SELECT n FROM s;
                 CREATE STREAM recent WITH (agent = '{agent}') AS SELECT n FROM s SINCE NOW;
                 INSERT INTO s VALUES (3); FLUSH""")
    for name, expected in ("early", "123"), ("everything", "123"), ("recent", "3"):
        assert "".join(n for n, in weir.rows(f"SELECT n FROM retained({name})")) == expected


@pytest.mark.parametrize("agent", ["a1", "a2"])
def test_an_event_sees_the_table_that_the_events_before_it_wrote_however_they_are_batched(
        cluster, agent):
    weir = cluster("a1", "a2")
    weir.sql(f"""CREATE STREAM s (k int, v int);
                 CREATE CTABLE seen PRIMARY KEY (k) WITH (agent = '{agent}') AS SELECT k, v FROM s;
                 CREATE STREAM steps WITH (agent = '{agent}') AS
                   SELECT s.v - seen.v AS step FROM s JOIN seen USING (k);
                 FLUSH; INSERT INTO s VALUES (1, 1), (1, 3), (2, 5), (1, 7); FLUSH""")
    weir.agents[agent].restart()
    weir.sql("INSERT INTO s VALUES (1, 15), (2, 6); FLUSH")
    assert weir.rows("SELECT step FROM retained(steps)") == [("2",), ("4",), ("8",), ("1",)]


def test_rows_rejected_on_any_agent_reach_one_stream(shop):
    shop.sql("""CREATE STREAM ratio AS SELECT 10 / units AS r FROM sales;
                CREATE CTABLE faults AS SELECT topic, count(*) AS n FROM weir.rejected GROUP BY 1;
                INSERT INTO sales VALUES (1, 0), (1, 5)""")
    shop.pub("items", text="id,name\nx,y\n", status=3)
    shop.sql("FLUSH")
    assert dict(shop.rows("SELECT * FROM faults")) == {"ratio": "1", "items": "1"}
    assert shop.rows("SELECT r FROM retained(ratio)") == [("2",)]


def test_altered_and_dropped_relations_come_back_the_same_after_a_crash(shop):
    shop.sql("""INSERT INTO sales VALUES (1, 1); FLUSH;
                ALTER TABLE items ADD COLUMN price int DEFAULT 3;
                ALTER TABLE items RENAME COLUMN name TO title; ALTER STREAM sales RENAME TO orders;
                INSERT INTO items VALUES (3, 'oil', 9); DROP CTABLE totals; FLUSH""")
    for cleanly in False, True:
        for agent in shop.agents.values():
            agent.restart(cleanly)
        assert shop.rows("SELECT title, price FROM items ORDER BY id") == [
            ("tea", "3"), ("jam", "3"), ("oil", "9")]
        shop.sql("INSERT INTO orders VALUES (3, 2)")
    assert shop.rows("SELECT name FROM retained(named)") == [("tea",), ("oil",), ("oil",)]


def test_a_failed_statement_changes_nothing(shop):
    assert "duplicate key" in shop.error("INSERT INTO items VALUES (3, 'oil'), (1, 'again')")
    assert "not-null" in shop.error("UPSERT INTO items VALUES (2, 'new'), (NULL, 'x')")
    shop.agents["a1"].restart()
    assert dict(shop.rows("SELECT * FROM items")) == {"1": "tea", "2": "jam"}


def test_system_tables_can_be_followed(shop):
    door = shop.requests()
    cursor = door.call("open", sql="SELECT name, state FROM weir.agents EMIT CHANGES")["cursor"]
    assert len(door.call("fetch", cursor=cursor, rows=2, timeout_ms=60_000)["rows"]) == 2
    shop.agents["a2"].kill()
    assert door.call("fetch", cursor=cursor, rows=1, timeout_ms=60_000)["rows"] == [
        ["update", "a2", "down"]]


def segments(weir, agent):
    return sorted(path for path in weir.files(agent).glob("log/*") if path.stat().st_size)


def flip_byte_of(path, text):
    damaged = bytearray(path.read_bytes())
    damaged[damaged.index(text)] ^= 1
    path.write_bytes(damaged)
    return damaged


def test_a_torn_tail_is_cut(shop):
    shop.agents["a1"].kill()
    with segments(shop, "a1")[-1].open("ab") as log:
        log.write(b"half a record that was never synced")
    assert "cut" in shop.agents["a1"].restart().stderr
    assert dict(shop.rows("SELECT * FROM items")) == {"1": "tea", "2": "jam"}


def test_damage_found_at_the_start_is_named_and_left_in_place(shop):
    shop.sql("INSERT INTO items VALUES (3, 'Qz7#kW'); INSERT INTO items VALUES (4, 'later')")
    shop.agents["a1"].kill()
    path = segments(shop, "a1")[-1]
    damaged = flip_byte_of(path, b"Qz7#kW")
    shop.agents["a1"].start().wait(status=1)
    assert path.name in shop.agents["a1"].stderr and "offset" in shop.agents["a1"].stderr
    assert path.read_bytes() == damaged
    shop.at("a2").sql("INSERT INTO sales VALUES (1, 1)")


def test_weir_up_goes_on_without_a_damaged_agent(up):
    weir = up(agents=2)
    weir.sql(SHOP + "INSERT INTO items VALUES (3, 'Qz7#kW'); INSERT INTO items VALUES (4, 'later')")
    weir.server.stop()
    path = segments(weir, "a1")[-1]
    flip_byte_of(path, b"Qz7#kW")

    weir.start(agents=2)
    assert path.name in weir.server.stderr and weir.at("a2").url in weir.server.lines[0]
    weir.at("a2").sql("INSERT INTO sales VALUES (1, 1)")
    weir.server.stop(status=1)
    assert weir.start(agents=1, wait=False).server.wait(status=1) and not weir.server.lines


def test_damage_found_by_a_reader_stops_that_agent_alone(cluster):
    weir = cluster("a1", "a2", args=["--segment-bytes", 4096])
    weir.sql("CREATE STREAM s (v text) WITH (agent = 'a2'); INSERT INTO s VALUES ('Qz7#kW');"
             + "INSERT INTO s VALUES ('filler');" * 100)
    weir.agents["a2"].stop()
    path = next(path for path in segments(weir, "a2") if b"Qz7#kW" in path.read_bytes())
    flip_byte_of(path, b"Qz7#kW")
    weir.agents["a2"].restart()

    with pytest.raises(RequestError, match=f"XX001.*{path.name}.*offset"):
        weir.requests().query("SELECT * FROM retained(s)")
    assert path.name in weir.error("INSERT INTO s VALUES ('more')")
    assert dict(weir.rows("SELECT name, state FROM weir.agents")) == {"a1": "up", "a2": "stopped"}
    weir.sql("CREATE STREAM other (n int); INSERT INTO other VALUES (1)")


def test_an_agent_does_not_take_the_directory_of_another(shop):
    shop.agents["a2"].stop()
    stranger = shop.run("agent", "--name", "a3", "--dir", shop.data / "a2", "--broker",
                        shop.broker_url, "--port", shop.at("a2").port, status=1)
    assert "directory of agent a2" in stranger.stderr


def test_views_and_queries_come_and_go_while_events_flow(cluster):
    weir = cluster("a1", "a2")
    weir.sql("""CREATE STREAM s (n int);
                CREATE STREAM steady WITH (agent = 'a2') AS SELECT n FROM s""")
    subscriber, door, sent = weir.sub("steady"), weir.requests(), 0
    publisher = weir.requests()

    def flow():
        """Leaves its events in flight."""
        nonlocal sent
        for _ in range(20):
            publisher.send({"op": "publish", "topic": "s",
                            "events": [[n] for n in range(sent, sent + 50)]})
            sent += 50

    cursors = []
    for turn in range(6):
        flow()
        door.call("exec", sql=f"""CREATE STREAM v{turn} WITH (agent = 'a{turn % 2 + 1}')
                                  AS SELECT n FROM s""")
        flow()
        cursors.append(door.call("open", sql=f"SELECT n FROM s SINCE START LIMIT {6 * 3000}"))
        flow()
        if turn >= 2:
            door.call("exec", sql=f"DROP STREAM v{turn - 2}")
    assert sum(publisher.receive()["accepted"] for _ in range(sent // 50)) == sent
    weir.sql("FLUSH")

    everything = [[n] for n in range(sent)]
    assert subscriber.wait_for_lines(sent) == [f'{{"n":{n}}}' for n in range(sent)]
    for name in "v4", "v5":
        assert door.query(f"SELECT n FROM retained({name})") == [(n,) for n in range(sent)]
    for opened in cursors:
        assert door.call("fetch", cursor=opened["cursor"], rows=sent + 1, timeout_ms=60_000) == {
            "rows": everything, "done": True}
