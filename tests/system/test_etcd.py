"""Brokers that stand by, with the catalog in a real etcd."""

import json
import ssl
import subprocess
import threading

import pytest

from harness import Requests, Up, run, wait_until
from harness.etcd import Brokers, Etcd, Relay, encode

SECRET = "correct horse battery staple, and some more\n"


@pytest.fixture(scope="module")
def etcd(module_deploy):
    return module_deploy(Etcd).start()


@pytest.fixture
def weir(deploy):
    return deploy(Brokers)


@pytest.fixture
def relay(weir, etcd):
    return weir.closing(Relay(etcd.url))


def tables(weir):
    return sorted(name for name, in weir.rows(
        "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"))


def table(name):
    return f"CREATE CTABLE IF NOT EXISTS {name} (id int PRIMARY KEY)"


def head(weir, etcd):
    return json.loads(etcd.pairs(weir.prefix)[f"{weir.prefix}/head"])


def stored_names(weir, broker):
    reply = weir.ask(broker, op="backup_catalog")
    return {each["name"] for each in reply["catalog"]["relations"]}


def writes_catalog(weir, body):
    return b"request_put" in body and encode(f"{weir.prefix}/piece.")[:-4].encode() in body


def test_a_standby_takes_over_from_a_broker_that_is_killed_and_all_roles_follow(weir, etcd):
    first, second = weir.add_broker(etcd.url), weir.add_broker(etcd.url)
    assert first.lines[0].endswith("leading") and second.lines[0].endswith("standing by")
    refusal = weir.ask(second, op="ddl", sql=table("t"))["error"]
    assert refusal["code"] == "57P03" and weir.broker_urls[0] in refusal["message"]
    weir.add_agent("a1")
    replicator = weir.process("r1", "replicate", "--name", "r1", "--broker", weir.broker_url)
    replicator.start().wait_ready()
    weir.sql(f"{table('before')}; INSERT INTO before VALUES (1)")

    first.kill()
    weir.sql("INSERT INTO before VALUES (2)")
    weir.define(table("after"))
    weir.add_agent("a2")
    weir.sql(f"CREATE SINK out FROM before INTO FILES '{weir.directory}/out'; FLUSH")
    assert tables(weir.at("a2")) == ["after", "before"]
    assert weir.rows("SELECT state FROM weir.sinks") == [("running",)]
    assert first.start().wait_ready().lines[0].endswith("standing by")


def test_a_paused_leader_is_replaced_and_changes_nothing_when_it_wakes(weir, etcd):
    first, second = weir.add_broker(etcd.url), weir.add_broker(etcd.url)
    weir.add_agent("a1")
    waiting = weir.closing(Requests(weir.broker_urls[0]))
    assert waiting.call("leader")["leads"]
    first.pause()
    waiting.send({"op": "ddl", "sql": table("stale")})
    weir.define(table("fresh"))
    first.resume()
    assert waiting.receive()["error"]["code"] == "57P03"
    first.wait_for_stderr(f"stands by for {weir.broker_urls[1]}")
    second.stop()
    weir.define(table("last"))
    assert tables(weir) == ["fresh", "last"]


def test_a_write_that_arrives_after_its_broker_was_replaced_is_refused(weir, etcd, relay):
    first, second = weir.add_broker(relay.url), weir.add_broker(etcd.url)
    weir.add_agent("a1")
    late = []

    def cut_off_at_the_write(body, forward):
        if writes_catalog(weir, body):
            late.append(forward)
        return None if late else forward()
    relay.rule = cut_off_at_the_write
    asked = weir.spawn("sql", "-c", table("lost"))
    weir.wait_to_lead(second)
    # The head is still the one that the write expects, so only the lease can refuse it.
    before = etcd.pairs(weir.prefix)
    assert "succeeded" not in json.loads(late[0]()[1])
    assert etcd.pairs(weir.prefix) == before
    asked.wait(status=1)

    assert not weir.leads(first)
    weir.define(table("kept"))
    assert tables(weir) == ["kept"]
    relay.mend()
    first.wait_for_stderr("has lost the lead")


def test_a_write_whose_answer_is_lost_is_made_once(weir, etcd, relay):
    broker = weir.add_broker(relay.url)
    weir.add_agent("a1")
    seen = {}

    def lose_each_first_answer(body, forward):
        answer = forward()
        if not writes_catalog(weir, body) or body in seen:
            return answer
        seen[body] = forward
        return None
    relay.rule = lose_each_first_answer
    version = head(weir, etcd)["version"]
    weir.define(table("one"))
    weir.define(table("two"))
    assert len(seen) == 2 and head(weir, etcd)["version"] == version + 2
    assert not any("succeeded" in json.loads(repeat()[1]) for repeat in list(seen.values()))
    assert "lost the lead" not in broker.stderr
    assert {"one", "two"} <= stored_names(weir, broker.restart())


def test_heartbeats_go_on_and_tell_of_no_change_while_etcd_holds_a_write(weir, etcd, relay):
    broker = weir.add_broker(relay.url)
    weir.add_agent("a1")
    held, released = threading.Event(), threading.Event()

    def hold_writes(body, forward):
        if writes_catalog(weir, body):
            held.set()
            released.wait()
        return forward()
    relay.rule = hold_writes
    asked = weir.spawn("sql", "-c", table("slow"))
    wait_until(held.is_set, "the write")
    assert "slow" not in stored_names(weir, broker)
    assert tables(weir) == [] and asked.is_running
    released.set()
    asked.wait()
    assert tables(weir) == ["slow"]


def test_without_etcd_events_flow_and_ddl_says_why_it_fails(weir, etcd, relay):
    weir.broker_url = weir.broker_urls[0]
    broker = weir.add_broker(relay.url)
    weir.add_agent("a1")
    weir.sql(table("t"))
    relay.rule = lambda body, forward: None
    wait_until(lambda: not weir.leads(broker), "the lease to be in doubt")
    assert f"nothing changed: etcd at {relay.url}" in weir.error(table("u"))
    weir.sql("INSERT INTO t VALUES (1); FLUSH")
    assert broker.restart().lines[0].endswith("without etcd")
    relay.mend()
    weir.define(table("v"))
    assert tables(weir) == ["t", "v"]


def test_a_catalog_outgrows_etcds_limits_and_survives_compaction(weir, etcd):
    first, second = weir.add_broker(etcd.url), weir.add_broker(etcd.url)
    weir.add_agent("a1")
    wide = "w" * 2_000_000
    weir.sql(f"CREATE CTABLE wide (id int PRIMARY KEY, t text DEFAULT '{wide}')")
    names = [f"t{number}" for number in range(140)]
    weir.sql(";".join(map(table, names)))
    kept = head(weir, etcd)
    assert len(etcd.pairs(weir.prefix)) == kept["end"] - kept["first"] + 2 < len(names)
    etcd.call("kv/compaction", revision=etcd.call("kv/range", key="AA==")["header"]["revision"])
    first.stop()
    weir.wait_to_lead(second)
    weir.add_agent("a2")
    assert tables(weir.at("a2")) == sorted(names + ["wide"])
    assert "event of 2000008 bytes" in weir.at("a2").error("INSERT INTO wide (id) VALUES (1)")


def test_writes_resume_when_etcds_leader_the_broker_and_an_owner_vanish_together(weir, deploy):
    etcd = deploy(Etcd).start(members=3)
    lost = etcd.leading_member()
    lost_first = ",".join(etcd.urls[lost:] + etcd.urls[:lost])
    first, second = weir.add_broker(lost_first), weir.add_broker(lost_first)
    for name in ("a1", "a2", "a3"):
        weir.add_agent(name)
    other = weir.at("a2")
    other.sql("CREATE CTABLE t (id int PRIMARY KEY) WITH (replicas = 3); INSERT INTO t VALUES (1)")
    standing = "SELECT agent, epoch, in_sync FROM weir.partitions WHERE name = 'a1'"
    wait_until(lambda: other.rows(standing) == [("a1", "1", "3")], "the replicas")
    for process in (etcd.members[lost], first, weir.agents["a1"]):
        process.pause()
    other.pub("t", text="id\n2\n")
    assert weir.leads(second) and other.rows("SELECT id FROM t ORDER BY id") == [("1",), ("2",)]

    # The new owner and its epoch are in etcd, and not only in that broker.
    second.restart()
    (entry,) = [each for each in weir.ask(second, op="backup_catalog")["catalog"]["partitions"]
                if each["name"] == "a1"]
    assert entry["agent"] != "a1" and entry["epoch"] == 2


def test_a_leader_that_misses_an_election_of_etcds_is_unseated_before_its_lease_ends(weir, etcd):
    weir.add_broker(etcd.url).stop()
    lease = etcd.call("lease/grant", TTL=3600)["ID"]
    signature = json.dumps({"url": "tcp://gone:1", "raft_term": 1})
    etcd.call("kv/put", key=encode(f"{weir.prefix}/leader"), value=encode(signature), lease=lease)
    weir.wait_to_lead(weir.add_broker(etcd.url))


def test_a_full_etcd_is_named_and_the_change_is_made_once_it_has_room(weir, deploy):
    etcd = deploy(Etcd).start()
    broker = weir.add_broker(etcd.url)
    weir.add_agent("a1")
    member = etcd.call("maintenance/status")["header"]["member_id"]
    etcd.call("maintenance/alarm", action="ACTIVATE", memberID=member, alarm="NOSPACE")
    asked = weir.spawn("sql", "-c", table("waits"))
    broker.wait_for_stderr("database space exceeded")
    assert "disarm its alarm" in weir.error(table("refused"))
    etcd.call("maintenance/alarm", action="DEACTIVATE", memberID=member, alarm="NOSPACE")
    asked.wait()
    assert tables(weir) == ["waits"]


def test_a_catalog_moves_from_its_directory_into_an_empty_etcd_and_not_back(deploy, etcd):
    weir = deploy(Up).start()
    weir.sql(f"{table('old')}; INSERT INTO old VALUES (7)")
    weir.server.stop()
    for agents in (None, 1):
        weir.start("--etcd", etcd.url, "--etcd-prefix", "/moved/", agents=agents)
        weir.sql(table(f"new{agents or 0}"))
        weir.server.stop()
    assert not (weir.data / "broker" / "catalog").exists()
    assert "/moved/leader" not in etcd.pairs("/moved")

    def refusal(*args):
        return run("up", "--dir", weir.data, "--port", weir.port, *args, status=1).stderr
    assert "start the broker with --etcd" in refusal()
    assert "there is none, although" in refusal("--etcd", etcd.url, "--etcd-prefix", "/typo")
    assert etcd.pairs("/typo") == {}
    weir.start("--etcd", etcd.url, "--etcd-prefix", "/moved")
    assert tables(weir) == ["new0", "new1", "old"] and weir.value("SELECT id FROM old") == 7


def test_clusters_share_an_etcd_by_prefixes_and_are_not_mixed_up(weir, deploy, etcd):
    other = deploy(Brokers)
    other.prefix = f"{weir.prefix}/piece"
    for each, name in ((weir, "ours"), (other, "theirs")):
        each.add_broker(etcd.url)
        each.add_agent("a1")
        each.sql(table(name))
    weir.sql(table("more"))
    assert "theirs" in stored_names(other, other.brokers[0].restart())
    assert tables(weir) == ["more", "ours"]
    other.brokers[0].stop()
    intruder = weir.add_broker(etcd.url, directory=other.data / "b0", wait=False)
    intruder.wait(status=1)
    assert "it is of another cluster" in intruder.stderr


@pytest.mark.parametrize("harm, message", [
    (lambda etcd, key, value: etcd.delete(key), "is missing"),
    (lambda etcd, key, value: etcd.put(key, value[:-1] + b"?"), "its checksum is wrong")])
def test_a_damaged_catalog_is_named_and_left_alone(weir, etcd, harm, message):
    broker = weir.add_broker(etcd.url)
    broker.stop()
    harm(etcd, *max(etcd.pairs(weir.prefix).items()))
    before = etcd.pairs(weir.prefix)
    broker.start().wait(status=1)
    assert message in broker.stderr and etcd.pairs(weir.prefix) == before


def test_a_secret_keeps_the_catalog_from_etcds_other_readers(weir, etcd, tmp_path):
    for name, text in (("one", SECRET), ("same", SECRET.strip() + "\r\n"), ("other", SECRET * 2)):
        (tmp_path / name).write_bytes(text.encode())
    first = weir.add_broker(etcd.url, "--etcd-secret", tmp_path / "one")
    weir.add_agent("a1")
    weir.sql(table("confidential"))
    assert not any(b"confidential" in value for value in etcd.pairs(weir.prefix).values())
    second = weir.add_broker(etcd.url, "--etcd-secret", tmp_path / "same")
    first.stop()
    weir.wait_to_lead(second)
    assert "confidential" in stored_names(weir, second)
    for args, message in (([], "needs --etcd-secret"),
                          (["--etcd-secret", tmp_path / "other"], "another --etcd-secret")):
        refused = weir.add_broker(etcd.url, *args, wait=False)
        refused.wait(status=1)
        assert message in weir.brokers.pop().stderr


def certify(folder, name):
    """A certificate that is its own authority."""
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
         "-nodes", "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1",
         "-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"],
        check=True, capture_output=True)
    return folder / f"{name}.crt", folder / f"{name}.key"


def test_https_checks_both_sides(weir, deploy, tmp_path):
    server, server_key = certify(tmp_path, "etcd")
    client, client_key = certify(tmp_path, "weir")
    (tmp_path / "trusted.crt").write_text(server.read_text() + client.read_text())
    tls = ssl.create_default_context(cafile=server)
    tls.load_cert_chain(client, client_key)
    etcd = deploy(Etcd).start("--cert-file", server, "--key-file", server_key, "--client-cert-auth",
                              "--trusted-ca-file", tmp_path / "trusted.crt", tls=tls)
    identity = ["--etcd-cert", client, "--etcd-key", client_key]
    distrusts = weir.add_broker(etcd.url, "--etcd-ca", client, *identity, wait=False)
    nameless = weir.add_broker(etcd.url, "--etcd-ca", server, wait=False)
    distrusts.wait_for_stderr("certificate")
    nameless.wait_for_stderr(f"waiting for etcd at {etcd.url}")
    assert etcd.pairs(weir.prefix) == {}
    assert weir.add_broker(etcd.url, "--etcd-ca", server, *identity).lines[0].endswith("leading")


@pytest.mark.parametrize("args, message", [
    (["--etcd", "127.0.0.1:{port}"], "is not the URL of an etcd member"),
    (["--etcd", "http://127.0.0.1:{port}/v3"], "is not the URL of an etcd member"),
    (["--etcd", ","], "--etcd needs a URL"),
    (["--etcd", "http://me:hidden@127.0.0.1:{port}"], "takes no user or password"),
    # Not loopback by its name, and yet only this machine if the check should fail.
    (["--etcd", "http://0.0.0.0:{port}"], "in the clear"),
    (["--etcd", "http://127.0.0.1:{port}", "--etcd-ca", "short"], "write https://"),
    (["--etcd", "https://127.0.0.1:{port}", "--etcd-ca", "absent"], "cannot read absent"),
    (["--etcd", "https://127.0.0.1:{port}", "--etcd-cert", "short"], "go together"),
    (["--etcd", "http://127.0.0.1:{port}", "--etcd-secret", "short"], "must have 32"),
    (["--etcd-prefix", "/p"], "need --etcd")])
def test_wrong_settings_are_refused_before_anything_is_sent(weir, args, message):
    (weir.directory / "short").write_text("short")
    done = run("broker", "--dir", "b", "--port", weir.port,
               *(each.format(port=weir.port + 1) for each in args), status=None, cwd=weir.directory)
    assert done.returncode in (1, 2) and message in done.stderr and "hidden" not in done.stderr
