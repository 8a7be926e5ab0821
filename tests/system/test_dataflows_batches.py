"""An atomic batch is its writer's unit, whatever carries it."""

import pytest

from harness import wait_until
from harness.dataflows import lines

MANY = 10_000  # more rows than a frame has


def count_batches(source, agent="a1", since=""):
    return f"""CREATE STREAM @sizes (size bigint) WITH (agent = '{agent}');
               CREATE TRIGGER @count ON {source} FOR EACH BATCH {since}
                 INSERT INTO @sizes SELECT count(*) FROM {source};"""


def sizes(scene):
    return scene.column("SELECT size FROM retained(@sizes)")


def write_in_every_way(scene):
    """Returns the sizes of the batches."""
    scene.sql(f"""
        INSERT INTO @s VALUES (1), (2); INSERT INTO @s VALUES (3);
        BEGIN; INSERT INTO @s VALUES (1); INSERT INTO @s VALUES (2), (3); COMMIT;
        DO $$ BEGIN FOR n IN 1..4 LOOP INSERT INTO @s VALUES (n); END LOOP; END $$;
        INSERT INTO @s SELECT generate_series(1, {MANY});
        CREATE STREAM @orders (size int);
        CREATE TRIGGER @fill ON @orders FOR EACH ROW
          INSERT INTO @s SELECT generate_series(1, NEW.size);
        INSERT INTO @orders VALUES (1), (1), (2), (3), ({MANY}), (1); FLUSH""")
    scene.publish("@s", [[n] for n in range(5)])
    scene.pub("@s", lines("n", range(6)), "--atomic")
    scene.pub("@s", lines("n", range(3)))
    scene.pub("@s", lines("n", range(3 * MANY)), "--atomic")
    return [2, 1, 3, 4, MANY, 1, 1, 2, 3, MANY, 1, 5, 6, 1, 1, 1, 3 * MANY]


@pytest.mark.parametrize("is_late", [False, True], ids=["live", "from the past"])
@pytest.mark.parametrize("view_agent, agent", [(None, "a1"), (None, "a2"), ("a1", "a1"),
                                               ("a2", "a2"), ("a2", "a1")])
def test_a_batch_arrives_whole_by_every_way(scene, view_agent, agent, is_late):
    readers = count_batches("@v" if view_agent else "@s", agent, "SINCE START" * is_late)
    if view_agent:
        readers = f"CREATE STREAM @v WITH (agent = '{view_agent}') AS SELECT n FROM @s; {readers}"
    scene.sql("CREATE STREAM @s (n int);" + ("" if is_late else readers))
    written = write_in_every_way(scene)
    if is_late:
        scene.sql(readers)
    assert sizes(scene) == written


def test_a_view_keeps_a_batch_together_whose_last_frame_it_drops(scene):
    scene.sql(f"""
        CREATE STREAM @s (n int);
        CREATE STREAM @v WITH (agent = 'a2') AS SELECT n FROM @s WHERE n IN (1, 2, 5000);
        {count_batches("@v")} INSERT INTO @s SELECT generate_series(1, {MANY})""")
    assert sizes(scene) == [3]


@pytest.mark.parametrize("agent", ["a1", "a2"])
def test_a_batch_column_joins_requests_and_parts_them(scene, agent):
    scene.sql(f"""CREATE STREAM @s (lot text) WITH (batch_column = 'lot');
                  {count_batches("@s", agent)}""")
    for lots in [["a", "a"], ["a", "b", None, None], ["a"] * MANY, ["a", "c"]]:
        scene.publish("@s", [[lot] for lot in lots])
    assert sizes(scene) == [3, 1, 2, MANY + 1]


def test_close_windows_ends_the_last_batch(scene):
    scene.sql(f"""CREATE STREAM @s (lot int) WITH (batch_column = 'lot'); {count_batches("@s")}
                  INSERT INTO @s VALUES (1), (1); ALTER STREAM @s CLOSE WINDOWS""")
    scene.pub("@s", lines("lot", [1, 1, 1]), "--close-windows")
    assert sizes(scene) == [2, 3]


@pytest.mark.parametrize("agent", ["a1", "a2"])
def test_silence_ends_the_last_batch(scene, agent):
    scene.sql(f"""CREATE STREAM @s (lot int) WITH (batch_column = 'lot', idle_timeout = '50 ms');
                  {count_batches("@s", agent)} INSERT INTO @s VALUES (1), (2), (2)""")
    wait_until(lambda: sizes(scene) == [1, 2])


def test_an_abort_rejects_each_event_of_its_batch_and_no_other(scene):
    scene.sql("""
        CREATE STREAM @s (n int); CREATE CTABLE @t (n int PRIMARY KEY);
        CREATE TRIGGER @keep ON @s FOR EACH BATCH INSERT INTO @t SELECT n FROM @s;
        INSERT INTO @s VALUES (1), (2); INSERT INTO @s VALUES (3), (2);
        INSERT INTO @s VALUES (4)""")
    assert scene.column("SELECT n FROM @t ORDER BY n") == [1, 2, 4]
    assert [row["n"] for row, _ in scene.rejected("@s")] == [3, 2]
