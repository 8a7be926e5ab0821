"""Key directories, and what roles and clients do with the right keys and the wrong ones."""

import shutil
import stat
import subprocess

import pytest

from harness import Cluster, Up, run

FILES = {"cluster.key", "cluster.pub", "ca.key", "ca.crt", "server.key", "server.crt"}


def make_keys(directory, *hosts):
    run("keys", directory, *hosts)
    return directory


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def is_valid_for(keys, *how):
    command = ["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile",
               keys / "ca.crt", *how, keys / "server.crt"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return make_keys(tmp_path_factory.mktemp("keys") / "cluster")


@pytest.fixture(scope="module")
def locked(module_deploy, keys):
    return module_deploy(Up).start("--keys", keys, agents=2)


def test_a_second_run_changes_nothing_and_a_new_host_only_the_certificate(tmp_path):
    keys = make_keys(tmp_path / "keys", "one.example", "192.0.2.1")
    before = contents(keys)
    assert set(before) == FILES
    assert contents(make_keys(keys, "192.0.2.1")) == before
    assert not is_valid_for(keys, "-verify_hostname", "two.example")

    after = contents(make_keys(keys, "two.example"))
    assert {name for name in FILES if after[name] != before[name]} == {"server.key", "server.crt"}
    for name in ("localhost", "one.example", "two.example"):
        assert is_valid_for(keys, "-verify_hostname", name)
    for address in ("127.0.0.1", "192.0.2.1"):
        assert is_valid_for(keys, "-verify_ip", address)


def test_an_operators_own_certificate_is_left_alone(tmp_path, keys):
    own = make_keys(tmp_path / "keys")
    for name in ("server.key", "server.crt"):
        shutil.copy(keys / name, own)
    before = contents(own)
    assert contents(make_keys(own, "new.example")) == before


def test_a_host_with_a_port_is_refused_before_anything_is_made(tmp_path):
    assert "without a port" in run("keys", tmp_path / "keys", "host:7400", status=1).stderr
    assert not (tmp_path / "keys").exists()


def test_roles_and_clients_with_the_keys_work_together(locked, keys, tmp_path):
    locked.sql("CREATE STREAM s (n int); CREATE CTABLE total WITH (agent = 'a2') AS "
               "SELECT sum(n) AS n FROM s", "--keys", keys)
    follower = locked.sub("s", "--keys", keys, "--format", "csv")
    run("pub", "s", "--format", "csv", input="n\n3\n4\n",
        env={"WEIR_URL": locked.url, "WEIR_KEYS": str(keys)})
    assert follower.wait_for_lines(3) == ["n", "3", "4"]
    answer = locked.sql("FLUSH; SELECT n FROM total", "--keys", keys, "--format", "csv")
    assert answer.stdout == "n\n7\n"
    locked.sql(f"CREATE SINK k FROM s INTO FILES '{tmp_path}'; FLUSH", "--keys", keys)
    assert any(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())


def test_keys_and_data_are_private_to_their_owner(locked, keys):
    paths = [keys, *keys.iterdir(), locked.data, *locked.data.rglob("*")]
    assert len(paths) > 15
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_client_is_told_what_is_wrong_with_its_keys(locked, keys, tmp_path, up):
    def complaint(server, *args):
        return server.sql("SELECT 1", *args, status=1).stderr

    assert "--keys" in complaint(locked)
    assert "another cluster's" in complaint(locked, "--keys", make_keys(tmp_path / "other"))
    run("keys", tmp_path / "stranger", "--user-of", keys)
    assert "does not accept this key" in complaint(locked, "--keys", tmp_path / "stranger")
    assert "--keys" in complaint(up(), "--keys", keys)
    assert "cluster.pub: No such file" in complaint(locked, "--keys", tmp_path)
    assert "needs the cluster's public key" in complaint(locked, "--user", "ann")


def test_a_role_with_other_keys_says_why_it_waits(locked, tmp_path):
    locked.process("stranger", "replicate", "--name", "r2", "--broker", locked.broker_url, "--keys",
                   make_keys(tmp_path / "other")).start().wait_for_stderr("another cluster's")


def test_a_role_that_was_refused_joins_once_the_broker_has_keys_too(deploy, keys):
    weir = deploy(Cluster)
    weir.broker.start().wait_ready()
    agent = weir.add_agent("a1", "--keys", keys, start=False).start().wait_for_stderr("--keys")
    weir.broker.stop()
    weir.broker.args += ["--keys", str(keys)]
    weir.broker.start()
    agent.wait_ready()


@pytest.mark.parametrize("command", [["sql"], ["up"], ["broker", "--dir", "d"]])
def test_a_secret_key_that_others_can_read_is_refused(keys, tmp_path, command):
    exposed = shutil.copytree(keys, tmp_path / "keys")
    (exposed / "cluster.key").chmod(0o640)
    assert "chmod 600" in run(*command, "--keys", exposed, status=1, cwd=tmp_path).stderr


def test_a_key_that_was_pasted_into_an_editor_is_read(locked, keys, tmp_path):
    pasted = shutil.copytree(keys, tmp_path / "keys")
    key = (keys / "cluster.pub").read_bytes().strip()
    (pasted / "cluster.pub").write_bytes(b"\xef\xbb\xbf " + key + b"\r\n\r\n")
    locked.sql("SELECT 1", "--keys", pasted)
    (pasted / "cluster.pub").write_bytes(key[:-1] + b"\xe9")
    assert "is not a CURVE key" in locked.sql("SELECT 1", "--keys", pasted, status=1).stderr
