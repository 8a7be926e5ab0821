"""TLS and passwords at the PostgreSQL and HTTP ports, and the statements that manage users."""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import shutil
import socket
import ssl
import subprocess
import threading

import asyncpg
import psycopg
import pyodbc
import pytest

from harness import TIMEOUT_S, Cluster, Up, run, wait_until
from harness.drivers import HOST, PROGRAMS, environment, java, odbc
from harness.secured import Secured
from harness.terminal import Terminal
from harness.wire import TLS_REQUEST, Wire, failure, message, packet, query, startup


@pytest.fixture(scope="module")
def weir(module_deploy):
    made = module_deploy(Secured).start()
    made.sql("CREATE STREAM s (n int, note text)")
    return made


@pytest.fixture(scope="module")
def ann(weir):
    return weir.add_user("ann", "READ, WRITE ON s")


def who(connection):
    with connection:
        return connection.execute("SELECT current_user").fetchone()[0]


def refusal(visitor, **changes):
    with pytest.raises(psycopg.OperationalError) as refused:
        visitor.postgres(**changes)
    return str(refused.value)


def test_psql_logs_in_with_channel_binding(ann):
    address = psycopg.conninfo.make_conninfo(**ann.login)
    done = subprocess.run(["psql", "--no-psqlrc", "-At", address, "-c", "SELECT current_user", "-c",
                           r"\conninfo"], capture_output=True, text=True, env=environment(),
                          check=True)
    assert done.stdout.startswith("ann\n") and "TLSv1.3" in done.stdout


def test_psycopg_logs_in_with_and_without_channel_binding_and_with_tls_1_2(ann):
    for changes in ({}, {"channel_binding": "disable"}, {"ssl_max_protocol_version": "TLSv1.2"}):
        assert who(ann.postgres(**changes)) == "ann"


def test_asyncpg_logs_in(ann):
    async def ask(password):
        connection = await asyncpg.connect(
            host=HOST, port=ann.postgres_port, user="ann", password=password,
            ssl=ssl.create_default_context(cafile=ann.ca))
        try:
            return await connection.fetchval("SELECT current_user")
        finally:
            await connection.close()
    assert asyncio.run(ask(ann.password)) == "ann"
    with pytest.raises(asyncpg.InvalidPasswordError):
        asyncio.run(ask("guess"))


def test_jdbc_logs_in(ann):
    done = java(PROGRAMS / "Login.java", ann.postgres_port, ann.ca, ann.password, "guess",
                user="ann")
    assert done.stdout.split() == ["ann", "28P01"]


def test_odbc_logs_in(weir, ann):
    def connect(password):
        return odbc(ann.postgres_port, "otto", Pwd=password, SSLmode="verify-full",
                    pqopt=f"{{sslrootcert={ann.ca} channel_binding=require}}")
    weir.sql("CREATE USER otto PASSWORD 'plain'")
    with contextlib.closing(connect("plain")) as connection:
        assert connection.execute("SELECT current_user").fetchval() == "otto"
    with pytest.raises(pyodbc.Error, match="password authentication failed"):
        connect("guess")


def test_a_refusal_does_not_tell_whether_the_user_exists(weir, ann):
    weir.sql("CREATE USER bob")
    assert len({refusal(ann, user=name, password="guess").replace(name, "")
                for name in ("ann", "bob", "eve")}) == 1
    assert len({weir.visitor(name, "guess").post("/sql", "SELECT 1")
                for name in ("ann", "bob", "eve")}) == 1


def test_a_session_without_tls_is_refused_with_the_remedy(ann):
    assert "sslmode" in refusal(ann, sslmode="disable", channel_binding="disable")


def test_bytes_sent_before_the_tls_handshake_do_not_pass_for_encrypted(ann):
    with contextlib.closing(Wire(ann.postgres_port)) as wire:
        replies = wire.ask(packet(TLS_REQUEST) + startup(user="ann"))
    assert "unencrypted data" in failure(replies)["M"]


def encrypted_wire(user):
    wire = Wire(user.postgres_port)
    wire.send(packet(TLS_REQUEST))
    assert wire.socket.recv(1) == b"S"
    wire.input.close()
    wire.socket = ssl.create_default_context(cafile=user.ca).wrap_socket(wire.socket,
                                                                         server_hostname=HOST)
    wire.input = wire.socket.makefile("rb")
    return wire


def first_message(mechanism, text):
    return message("p", mechanism + b"\0" + len(text).to_bytes(4, "big") + text)


@pytest.mark.parametrize("sent, complaint", [
    (query("SELECT 1"), "expected a SASL response"),
    (b"p\x7f\xff\xff\xff", "expected a SASL response"),
    (message("p", b"a password in the clear\0"), "message"),
    (first_message(b"PLAIN", b"n,,n=,r=a"), "not offered"),
    (first_message(b"SCRAM-SHA-256", b"y,,n=,r=a"), "offer of channel binding"),
    (first_message(b"SCRAM-SHA-256-PLUS", b"n,,n=,r=a"), "tls-server-end-point"),
    (first_message(b"SCRAM-SHA-256", b"n,a=root,n=,r=a"), "authorization identity"),
    (first_message(b"SCRAM-SHA-256", b"n,,n=,r=a") + message("p", b"c=biws,r=a,p=" + b"A" * 43
                                                             + b"="), "nonce"),
])
def test_a_login_that_strays_ends_the_connection(ann, sent, complaint):
    with contextlib.closing(encrypted_wire(ann)) as wire:
        replies = wire.ask(startup(user="ann"), sent)
    assert replies[-1][0] == "E" and complaint in failure(replies)["M"]


@pytest.mark.parametrize("is_own_certificate", [True, False])
def test_the_right_password_fails_if_it_is_bound_to_another_certificate(ann, is_own_certificate):
    header, first = b"p=tls-server-end-point,,", b"n=,r=mine"
    with contextlib.closing(encrypted_wire(ann)) as wire:
        wire.ask(startup(user="ann"), until="R")
        (_, reply), = wire.ask(first_message(b"SCRAM-SHA-256-PLUS", header + first), until="R")
        nonce, salt, rounds = (each[2:] for each in reply[4:].split(b","))
        seen = wire.socket.getpeercert(binary_form=True) if is_own_certificate else b"a proxy's"
        last = b"c=" + base64.b64encode(header + hashlib.sha256(seen).digest()) + b",r=" + nonce
        salted = hashlib.pbkdf2_hmac("sha256", ann.password.encode(), base64.b64decode(salt),
                                     int(rounds))
        key = hmac.digest(salted, b"Client Key", "sha256")
        mask = hmac.digest(hashlib.sha256(key).digest(), b",".join([first, reply[4:], last]),
                           "sha256")
        proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, mask)))
        replies = wire.ask(message("p", last + b",p=" + proof))
    assert replies[-1][0] == ("Z" if is_own_certificate else "E")


def test_large_results_and_loads_pass_through_tls_to_a_slow_reader(ann):
    with ann.postgres() as connection:
        with connection.cursor().copy("COPY s FROM STDIN") as copy:
            for number in range(200):
                copy.write_row((number, f"{number:05}" * 10_000))
        rows = connection.cursor().stream("SELECT n, note FROM retained(s)")
        assert [note == f"{n:05}" * 10_000 for n, note in rows] == [True] * 200


def test_an_encrypted_query_can_be_cancelled(ann):
    with ann.postgres() as connection:
        ended = threading.Event()

        def cancel():
            while not ended.wait(0.02):
                connection.cancel()
        helper = threading.Thread(target=cancel)
        helper.start()
        try:
            with pytest.raises(psycopg.errors.QueryCanceled):
                connection.execute("SELECT * FROM s")
        finally:
            ended.set()
            helper.join()


def test_curl_logs_in_and_is_challenged_without_a_password(ann):
    def curl(*args):
        return subprocess.run(["curl", "-si", "--cacert", ann.ca, "-d", "SELECT current_user",
                               *args, f"https://localhost:{ann.port + 2}/sql"],
                              capture_output=True, text=True, check=True).stdout
    assert '{"current_user":"ann"}' in curl("--user", f"ann:{ann.password}")
    assert " 401 " in curl() and "WWW-Authenticate: Basic" in curl()


@pytest.mark.parametrize("header", ["Basic", "Basic ====", "Basic YW5u", "Basic YW5uOgA=",
                                    "Bearer YW5uOng=", "Basic " + "QUFB" * 5000])
def test_a_malformed_http_login_is_refused(ann, header):
    assert ann.post("/sql", "SELECT 1", {"Authorization": header})[0] == 401


def test_a_probe_needs_no_login_and_learns_only_the_status(ann):
    with contextlib.closing(ann.https()) as connection:
        connection.request("GET", "/healthz")
        reply = connection.getresponse()
        assert (reply.status, reply.read()) == (200, b"")


def test_a_new_password_ends_the_old_one_at_every_door(weir):
    old = weir.add_user("carl")
    connection = old.requests()
    assert old.post("/sql", "SELECT 1")[0] == 200 and connection.query("SELECT 1")
    old.sql("ALTER USER CURRENT_USER PASSWORD 'second'")
    assert old.post("/sql", "SELECT 1")[0] == 401
    assert "authentication failed" in refusal(old)
    assert connection.ask({"op": "exec", "sql": "SELECT 1"})["error"]["code"] == "28000"
    assert "28000" in old.error("SELECT 1")

    new = weir.visitor("carl", "second")
    assert who(new.postgres()) == new.value("SELECT current_user") == "carl"
    assert "42501" in new.error("ALTER USER ann PASSWORD 'mine'")


def test_a_verifier_that_libpq_made_serves_as_a_password(weir, ann):
    with ann.postgres() as connection:
        verifier = connection.pgconn.encrypt_password(b"hashed", b"dora", b"scram-sha-256").decode()
    assert "ZeroMQ needs" in weir.sql(f"CREATE USER dora PASSWORD '{verifier}'").stderr
    dora = weir.visitor("dora", "hashed")
    assert who(dora.postgres()) == "dora" and dora.post("/sql", "SELECT 1")[0] == 200


def test_a_user_with_a_key_of_their_own_needs_no_password(weir, tmp_path):
    key = run("keys", tmp_path / "feed", "--user-of", weir.keys).stdout.strip()
    assert {path.name for path in (tmp_path / "feed").iterdir()} == \
        {"cluster.pub", "ca.crt", "user.key", "user.pub"}
    weir.sql(f"CREATE USER feed KEY '{key}'")
    assert "already" in weir.error(f"CREATE USER twin KEY '{key}'")
    done = weir.sql("SHOW USERS", "--keys", tmp_path / "feed", "--format", "csv")
    assert done.stdout == f"name,is_admin,has_password,key\nfeed,f,f,{key}\n"


def test_grants_are_listed_for_those_whom_they_concern(weir):
    weir.sql("CREATE STREAM listed (n int); CREATE PROCEDURE p() AS $$ BEGIN END $$")
    fay = weir.add_user("fay", "SELECT, INSERT ON listed", "EXECUTE ON PROCEDURE p()")
    weir.add_user("gus", "ADMIN ON listed")
    assert fay.rows("SHOW GRANTS") == [
        ("fay", "READ", "stream", "listed"), ("fay", "WRITE", "stream", "listed"),
        ("fay", "EXECUTE", "procedure", "p")]
    assert [row[:2] for row in weir.rows("SHOW GRANTS ON listed")] == \
        [("fay", "READ"), ("fay", "WRITE"), ("gus", "ADMIN")]
    assert "by another grant" in weir.sql("REVOKE READ ON listed FROM gus").stderr
    weir.sql("DROP USER fay; CREATE USER fay; REVOKE ALL ON ALL TABLES IN SCHEMA public FROM gus")
    assert weir.rows("SHOW GRANTS ON listed") == []


@pytest.mark.parametrize("sql, complaint", [
    ("CREATE USER ann", "already exists"),
    ("CREATE USER public", "reserved"),
    ('CREATE USER "a:b"', "colon"),
    ("CREATE USER x PASSWORD ''", "1 to 1024 bytes"),
    ("CREATE USER x PASSWORD 'o\ufb03ce'", "NFKC"),
    ("CREATE USER x PASSWORD 'SCRAM-SHA-256$1'", "verifier"),
    ("CREATE USER x KEY 'short'", "Z85"),
    ("ALTER USER absent PASSWORD 'x'", '"absent" does not exist'),
    ("ALTER USER CURRENT_USER PASSWORD 'x'", "not logged in"),
    ("GRANT READ ON absent TO ann", '"absent" does not exist'),
    ("GRANT SELECT (n) ON s TO ann", "view"),
    ("GRANT READ ON s TO ann WITH GRANT OPTION", "ADMIN"),
])
def test_a_wrong_statement_names_its_fault(weir, ann, sql, complaint):
    assert complaint in weir.error(sql)


def test_a_password_reaches_no_file_history_or_message(weir, ann, tmp_path):
    mistakes = ["CREATE USER x PASSWORD hunter2", "CREATE USER x PASWORD 'hunter2'",
                "CREATE USER x 'hunter2'", "CREATE USER x PASSWORD \"hunter2\"",
                "CREATE USER x PASSWORD 'it's hunter2'", "CREATE USER ann PASSWORD 'hunter2'",
                "CRATE USER x PASSWORD 'hunter2'", "CREATE USER x IDENTIFIED BY 'hunter2'"]
    said = [weir.error(each) for each in mistakes]
    variables = {"HOME": str(tmp_path), **weir.operator.variables}
    with contextlib.closing(Terminal("sql", env=variables)) as shell:
        for line in ("SELECT 'kept';", "create user hal\nwith password 'hunter2';",
                     mistakes[0] + ";"):
            shell.expect("weir> ")
            shell.type(line + "\n")
        shell.expect("syntax error")
    with contextlib.closing(Terminal("sql", "--user", "hal", "-c", "SELECT current_user",
                                     env=variables)) as asked:
        asked.expect("Password for hal: ")
        asked.type("hunter2\n")
        said.append(asked.finish())
    assert "hal" in said[-1]
    history = (tmp_path / ".weir_history").read_text()
    said += [history, weir.sql("SHOW USERS").stdout, weir.server.all_stderr]
    assert "kept" in history and [each for each in said if "hunter2" in each] == []
    assert [path for path in weir.data.rglob("*")
            if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_users_hold_without_keys_and_outlast_a_restart(deploy):
    weir = deploy(Up).start()
    assert who(psycopg.connect(weir.dsn)) == "weir"
    assert "--keys" in weir.sql("CREATE STREAM s (n int); CREATE USER ann PASSWORD 'x'").stderr
    weir.server.restart()
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(weir.dsn)
    with psycopg.connect(weir.dsn, user="ann", password="x") as connection:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute("INSERT INTO s VALUES (1)")
    weir.sql("DROP USER ann")
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(weir.dsn, user="ann", password="x")


def test_an_agent_that_cannot_know_of_users_yet_admits_no_request_whose_body_may_come_later(deploy):
    cluster = deploy(Cluster)
    cluster.add_agent("a1", start=False).start()
    with socket.socket() as early:
        wait_until(lambda: early.connect_ex((HOST, cluster.port + 2)) == 0)
        early.settimeout(TIMEOUT_S)
        early.sendall(f"POST /sql HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: 8\r\n"
                      "Expect: 100-continue\r\n\r\n".encode())
        assert early.recv(12) == b"HTTP/1.1 503"


def test_beyond_loopback_nobody_is_let_in_before_there_are_users(network, tmp_path):
    host = network.add("one", sshd=False)
    keys = tmp_path / "keys"
    run("keys", keys, host.address)
    host.process("up", "up", "--listen", host.address, "--keys", keys).start().wait_ready()
    login = {"host": host.address, "port": 7401, "user": "ann", "password": "x",
             "sslmode": "verify-full", "sslrootcert": str(keys / "ca.crt")}
    with network.operator.inside(), pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(**login)
    network.operator.client(host, 7400).sql("CREATE USER ann PASSWORD 'x'", "--keys", keys)
    with network.operator.inside():
        assert who(psycopg.connect(**login)) == "ann"


def test_an_operators_own_rsa_certificate_serves_both_ports(deploy, weir):
    own = deploy(Secured)
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-sha384", "-noenc", "-subj",
                    "/CN=own", "-addext", f"subjectAltName=IP:{HOST}", "-keyout", "server.key",
                    "-out", "server.crt"], cwd=own.keys, capture_output=True, check=True)
    shutil.copy(own.keys / "server.crt", own.keys / "ca.crt")
    ann = own.start().add_user("ann")
    assert who(ann.postgres()) == "ann" and ann.post("/sql", "SELECT 1")[0] == 200

    own.server.stop()
    shutil.copy(weir.keys / "server.key", own.keys)
    own.start(wait=False).server.wait(status=1)
    assert "server.key is not the key of server.crt" in own.server.stderr
    (own.keys / "server.key").chmod(0o644)
    own.start(wait=False).server.wait(status=1)
    assert "chmod 600" in own.server.stderr
