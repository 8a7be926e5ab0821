"""transport = 'multicast' over real epgm://, on hosts of a private network."""

import contextlib
import json
import socket

import pytest
import zmq

from harness import wait_until
from harness.hosts import MULTICAST
from harness.multicast import GROUP, MulticastCluster

RATE_BYTES = 4 << 20
WINDOW_MS = 250
WINDOW_BYTES = RATE_BYTES * WINDOW_MS // 1000


@pytest.fixture(scope="module")
def running(module_network):
    made = MulticastCluster(
        module_network, flags=("--multicast-rate", RATE_BYTES, "--multicast-window-ms", WINDOW_MS))
    made.readers = [module_network.add(f"reader{number}") for number in range(8)]
    made.second = module_network.add("second")
    made.add_agent("a2", made.second)
    made.add_agent("slow", made.first, "--multicast-rate", "512k", port=7420)
    return made


@pytest.fixture
def site(running):
    """The module's cluster. What a test starts and breaks ends with it."""
    before = len(running.network.processes)
    yield running
    for host in (running.first, running.second, *running.readers):
        host.heal()
    for process in running.network.processes[before:]:
        process.kill()


def group_socket(host, kind, address):
    opened = host.zmq.socket(kind)
    opened.linger, opened.rate = 0, 100_000
    with host.inside():
        opened.connect(f"epgm://{host.address};{address}")
    return contextlib.closing(opened)


def bytes_to_reach(site, transport, count):
    notes = site.stream(f"transport = '{transport}'")
    subscribers = [notes.subscribe(host) for host in site.readers[:count]]
    if transport == "multicast":
        notes.await_states(*["multicast"] * count)
    before = site.first.bytes_sent
    notes.publish(1000, size=2000)
    notes.check(*subscribers)
    sent = site.first.bytes_sent - before
    for subscriber in subscribers:
        subscriber.stop()
    return sent


def test_eight_subscribers_cost_the_sender_what_one_does_and_over_tcp_eight_times_that(site):
    sent = {(transport, count): bytes_to_reach(site, transport, count)
            for transport in ("multicast", "tcp") for count in (1, 8)}
    assert sent["multicast", 8] < 1.3 * sent["multicast", 1]
    assert sent["multicast", 1] < 1.3 * sent["tcp", 1]
    assert sent["tcp", 8] > 6 * sent["tcp", 1]


def test_loss_and_an_outage_beyond_the_window_lose_and_repeat_nothing(site):
    notes = site.stream()
    site.sql(f"CREATE STREAM relayed WITH (agent = 'a2') AS SELECT * FROM {notes.name}")
    subscribers = [notes.subscribe(host) for host in site.readers]
    hosts = [site.second, *site.readers]
    notes.await_states(*["multicast"] * len(hosts))

    for host in (site.first, *hosts):
        host.lose(5)
    for _ in range(5):
        notes.publish(100, size=500)
    notes.check(*subscribers)

    site.first.cut_off()
    before = int(notes.figure("sent_bytes"))
    notes.publish(1000, size=2000)
    wait_until(lambda: int(notes.figure("sent_bytes")) - before > 1.5 * WINDOW_BYTES)
    site.first.heal()
    site.first.lose(5)
    for _ in range(5):
        notes.publish(100, size=500)
    notes.check(*subscribers)
    site.sql("FLUSH")
    assert site.rows("SELECT n FROM retained(relayed)") == [
        (str(event["n"]),) for event in notes.sent]


def test_a_fall_back_is_reported_loses_nothing_and_is_undone(site):
    notes = site.stream()
    site.sql(f"CREATE CTABLE counted WITH (agent = 'a2') AS SELECT count(*) FROM {notes.name}")
    deaf, other, local = map(notes.subscribe, (*site.readers[:2], site.first))
    notes.await_states("multicast", "multicast", "multicast", "local")
    for host in (site.readers[0], site.second):
        host.lose(100, MULTICAST)
    notes.publish(10)

    reason = f"nothing arrives from {site.first.address} at the group {notes.figure('address')}"
    deaf.wait_for_stderr(f"falling back to tcp: {reason}")
    site.agents["a2"].wait_for_stderr(f'"{notes.name}" falls back to tcp: {reason}')
    notes.await_states("fallback", "fallback", "multicast", "local")
    assert notes.figure("fallen_back") == "2"
    assert reason in site.run("status", "--interval", "0.01").stdout.split("Fallen back")[1]
    notes.publish(10)
    notes.check(deaf, other, local)

    for host in (site.readers[0], site.second):
        host.heal()
    notes.await_states("multicast", "multicast", "multicast", "local")
    site.agents["a2"].wait_for_stderr(f'"{notes.name}" comes by multicast again')
    notes.publish(10)
    notes.check(deaf, other, local)
    assert deaf.stderr.split(reason)[1].strip() == "weir sub: receiving by multicast"
    assert "multicast" not in local.stderr
    assert site.rows("FLUSH; SELECT * FROM counted") == [("30",)]


def test_without_the_key_no_text_is_seen_and_no_frame_is_accepted(network):
    # Two clusters share a group, a port and a topic's id, and not their keys.
    ours, theirs = MulticastCluster(network), MulticastCluster(network, "other")
    reader, stranger = network.add("reader"), network.add("stranger")
    notes, forged = ours.stream(), theirs.stream()
    address = notes.figure("address")
    assert forged.figure("address") == address
    subscriber, witness = notes.subscribe(reader), forged.subscribe(network.operator)
    notes.await_states("multicast")
    forged.await_states("multicast")

    def overhear(listener, least_bytes):
        heard = []
        while sum(map(len, heard)) < least_bytes:
            assert listener.poll(60_000)
            heard += [piece for piece in [listener.recv()] if len(piece) > 1000]
        return heard

    with group_socket(stranger, zmq.SUB, address) as listener, \
            group_socket(stranger, zmq.PUB, address) as sender:
        listener.subscribe(b"")
        assert listener.poll(60_000)
        notes.publish(20, size=2000)
        genuine = overhear(listener, 20 * 2000)
        assert not any(event["note"][:20].encode() in b"".join(genuine) for event in notes.sent)

        # These have the very numbers that our subscriber expects next.
        forged.publish(20, size=1)
        forged.publish(20, size=3000)
        foreign = overhear(listener, 20 * 3000)
        forged.check(witness)
        key_id, later = genuine[0][9:17], (1 << 40).to_bytes(8, "big")
        for piece in genuine + foreign:
            for altered in (piece, piece[:9] + key_id + later + piece[25:], piece[:50], piece * 3):
                sender.send(altered)
        with group_socket(network.operator, zmq.SUB, address) as echo:
            echo.subscribe(b"end")
            wait_until(lambda: sender.send(b"end") or echo.poll(20))

    notes.publish(30)
    notes.check(subscriber)
    assert notes.listeners("state, fallbacks") == [("multicast", "0")]


def test_a_lost_right_or_a_new_password_changes_the_key_and_other_readers_go_on(site):
    notes = site.stream()
    site.sql(f"""CREATE USER ann PASSWORD 'hers'; CREATE USER bob PASSWORD 'his';
                 GRANT READ ON {notes.name} TO ann, bob""")

    def login(user, password):
        return site.env | {"WEIR_USER": user, "WEIR_PASSWORD": password}

    ann = notes.subscribe(site.readers[0], login("ann", "hers"))
    bob = notes.subscribe(site.readers[1], login("bob", "his"))
    operator = notes.subscribe(site.readers[2])
    notes.await_states("multicast", "multicast", "multicast")
    notes.publish(10)
    notes.check(ann, bob, operator)
    assert notes.figure("key_changes") == "0"

    site.sql(f"REVOKE READ ON {notes.name} FROM ann")
    notes.publish(10)
    notes.check(bob, operator)
    ann.wait(status=1)
    assert "42501" in ann.stderr and len(ann.lines) == 10
    assert notes.figure("key_changes") == "1"

    site.sql("ALTER USER bob PASSWORD 'another'")
    notes.publish(10)
    notes.check(operator)
    assert notes.figure("key_changes") == "2" and len(bob.lines) == 20
    assert "tcp" not in operator.stderr


def test_shards_on_several_threads_agents_and_hosts_each_send_on_a_port_of_their_own(site):
    notes = site.stream("transport = 'multicast', shards = 4, shard_by = 'n'")
    subscriber = notes.subscribe(site.readers[0])
    notes.await_states(*["multicast"] * 4)
    notes.publish(400)
    events = [json.loads(line) for line in subscriber.wait_for_lines(400)]
    assert sorted(events, key=lambda event: event["n"]) == notes.sent
    senders = site.rows("SELECT agent, address, sent_bytes FROM weir.multicast"
                        f" WHERE topic = '{notes.name}'")
    assert {agent for agent, _, _ in senders} == set(site.agents)
    assert len({address for _, address, _ in senders}) == 4
    assert sum(int(sent) for _, _, sent in senders) > 400 * 100


def test_a_partition_that_moves_to_a_subscribers_host_and_back_is_followed(site):
    notes = site.stream("transport = 'multicast', agent = 'slow'")
    subscribers = [notes.subscribe(host) for host in (site.second, site.readers[0])]
    for agent, state in (("a2", "local"), ("slow", "multicast")):
        notes.publish(50)
        site.sql(f"ALTER PARTITION slow MOVE TO {agent}")
        notes.publish(50)
        wait_until(lambda: site.rows(
            f"SELECT agent FROM weir.multicast WHERE topic = '{notes.name}'") == [(agent,)])
        notes.await_states("multicast", state)
    notes.publish(50)
    notes.check(*subscribers)


def test_after_a_failover_subscribers_follow_the_new_owner_by_multicast(network):
    cluster = MulticastCluster(network)
    doomed, third = network.add("doomed"), network.add("third")
    cluster.add_agent("a2", doomed)
    cluster.add_agent("a3", third)
    notes = cluster.stream("transport = 'multicast', agent = 'a2', replicas = 3")
    subscribers = [notes.subscribe(host) for host in (network.operator, cluster.first, third)]
    wait_until(lambda: cluster.rows(
        "SELECT in_sync FROM weir.partitions WHERE name = 'a2'") == [("3",)])
    notes.await_states("multicast", "multicast", "multicast")
    notes.publish(100)
    doomed.kill()
    notes.publish(100)
    notes.await_states("multicast", "multicast", "local")
    notes.publish(100, size=1000)
    notes.check(*subscribers)
    assert int(notes.figure("sent_bytes")) > 100 * 1000


def test_large_frames_and_a_burst_far_over_the_rate_arrive_and_what_is_skipped_is_counted(site):
    notes = site.stream("transport = 'multicast', agent = 'slow'")
    subscribers = [notes.subscribe(host) for host in site.readers[:2]]
    notes.await_states("multicast", "multicast")
    notes.publish(1, size=300_000)
    notes.check(*subscribers)
    assert int(notes.figure("sent_bytes")) > 300_000
    assert notes.figure("skipped_bytes") == "0"

    notes.publish(100, size=50_000)
    notes.check(*subscribers)
    assert int(notes.figure("skipped_bytes")) > 0
    assert notes.listeners("state, fallbacks") == [("multicast", "0")] * 2


def test_alter_moves_running_subscribers_copies_and_sinks_to_multicast_and_back(site):
    site.start(site.readers[1], "replicate", "--name", "r1", "--broker", site.broker_url)
    site.sql(f"""
        CREATE CTABLE prices (id int PRIMARY KEY, price int);
        CREATE STREAM orders (id int) WITH (agent = 'a2');
        CREATE STREAM priced AS SELECT id, price FROM orders JOIN prices USING (id);
        CREATE SINK archive FROM prices INTO FILES '{site.readers[1].disk}/archive'""")
    subscriber = site.readers[0].process("sub", "sub", "prices", env=site.env).start()
    subscriber.wait_for_stderr("subscribed")

    def order(number):
        site.sql(f"INSERT INTO prices VALUES ({number}, {number * 10}); FLUSH;"
                 f"INSERT INTO orders VALUES ({number}); FLUSH")

    def listening():
        return site.rows("SELECT split_part(name, ' ', 1) FROM weir.listeners"
                         " WHERE topic = 'prices' AND state = 'multicast' ORDER BY 1")

    order(1)
    site.sql("ALTER CTABLE prices SET (transport = 'multicast')")
    assert "transport = 'multicast'" in site.sql("SHOW CREATE prices").stdout
    wait_until(lambda: listening() == [("a2",), ("process",), ("sink",)], listening)
    order(2)
    site.sql("ALTER CTABLE prices RESET (transport)")
    order(3)
    subscriber.wait_for_stderr("receiving by tcp")
    assert site.rows("SELECT * FROM weir.multicast WHERE topic = 'prices'") == []
    assert site.rows("SELECT price FROM retained(priced)") == [("10",), ("20",), ("30",)]
    assert subscriber.wait_for_lines(3) == [
        f'{{"_op":"insert","id":{number},"price":{number * 10}}}' for number in (1, 2, 3)]


def test_a_port_that_another_program_has_is_a_fall_back_and_not_an_abort(site):
    notes = site.stream()
    port = int(notes.figure("address").split(":")[1])

    def occupy(host):
        with host.inside():
            taken = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        taken.bind(("", port))
        return taken

    with occupy(site.readers[0]):
        with occupy(site.first):
            subscriber = notes.subscribe(site.readers[0])
            subscriber.wait_for_stderr(f"agent cannot send: cannot use UDP port {port}")
            assert f"UDP port {port}" in notes.figure("error")
        wait_until(lambda: notes.listeners("reason")[0][0].startswith("cannot use UDP port"))
        notes.publish(10)
        notes.check(subscriber)
    assert notes.figure("error") is None


@pytest.mark.parametrize("flags, status, message", [
    (f"--multicast-group {GROUP}", 2, "needs both"),
    ("--multicast-interface eth0", 2, "needs both"),
    ("--multicast-interface eth0 --multicast-group 10.0.0.1", 2, "not a multicast group"),
    ("--multicast-interface eth0 --multicast-group 224.0.0.1", 2, "not a multicast group"),
    ("--multicast-interface eth0 --multicast-group group", 2, "takes an IPv4 address"),
    (f"--multicast-interface eth0 --multicast-group {GROUP}:65500", 2, "from 1024 to 65280"),
    (f"--multicast-interface eth0 --multicast-group {GROUP} --multicast-rate 10", 2, "rate"),
    (f"--multicast-interface eth0 --multicast-group {GROUP} --multicast-window-ms 60000", 2,
     "over 1 GiB"),
    (f"--multicast-interface eth0 --multicast-group {GROUP} --listen 127.0.0.1", 2, "other hosts"),
    (f"--multicast-interface eth7 --multicast-group {GROUP}", 1, "names no interface"),
    (f"--multicast-interface 10.78.0.0/16 --multicast-group {GROUP}", 1, "names no interface"),
    (f"--multicast-interface lo --multicast-group {GROUP}", 1, "does not carry multicast"),
])
def test_settings_that_cannot_work_are_refused_at_the_start(running, flags, status, message):
    host = running.readers[0]
    refused = host.run("up", "--dir", "never", "--listen", host.address, *flags.split(),
                       env=running.env, status=status)
    assert message in refused.stderr
    assert not (host.disk / "never").exists()


def test_the_option_is_refused_in_a_cluster_that_names_no_group(weir):
    weir.sql("CREATE STREAM plain (n int) WITH (transport = 'tcp')")
    for statement in ("CREATE STREAM s (n int) WITH (transport = 'multicast')",
                      "ALTER STREAM plain SET (transport = 'multicast')"):
        assert "start its agents with --multicast-interface" in weir.error(statement)
    assert "is 'tcp' or 'multicast'" in weir.error("ALTER STREAM plain SET (transport = 'udp')")
