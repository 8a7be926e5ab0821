"""Fixtures for tests that run the real `weir`: the one in $WEIR, or else build/weir."""

import contextlib
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import ROOT, Cluster, Up  # noqa: E402
from harness.dataflows import Scene  # noqa: E402
from harness.hosts import Network, why_no_hosts  # noqa: E402
from harness.postgres import LOGICAL, Server, find_programs  # noqa: E402


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """CI has all that the tests need, so a skip there hides a fault."""
    report = (yield).get_result()
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI does not skip tests: {report.longrepr[-1]}"


@contextlib.contextmanager
def deployments(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield lambda kind: stack.enter_context(
            contextlib.closing(kind(tmp_path_factory.mktemp("weir"))))


@pytest.fixture
def deploy(tmp_path_factory):
    """Makes an Up or a Cluster, with nothing started yet, that ends with the test."""
    with deployments(tmp_path_factory) as make:
        yield make


@pytest.fixture(scope="module")
def module_deploy(tmp_path_factory):
    """The same for fixtures that a module's tests share: `module_deploy(Up).start(agents=2)`."""
    with deployments(tmp_path_factory) as make:
        yield make


@pytest.fixture
def up(deploy):
    """Starts `weir up`: `up()`, `up(agents=2)`, `up("-f", script)`."""
    return lambda *args, **options: deploy(Up).start(*args, **options)


@pytest.fixture
def weir(up):
    """`weir up` as one process."""
    return up()


@pytest.fixture
def cluster(deploy):
    """Starts a broker and the named agents, in that order: `cluster("a1", "a2", args=[...])`."""
    def start(*names, args=()):
        made = deploy(Cluster)
        made.broker.start().wait_ready()
        for name in names:
            made.add_agent(name, *args)
        return made
    return start


def running_network(tmp_path_factory):
    if reason := why_no_hosts():
        pytest.skip(reason)
    return contextlib.closing(Network(tmp_path_factory.mktemp("hosts")))


@pytest.fixture
def network(tmp_path_factory):
    """A private network for test hosts: `network.add("one")`. See harness/hosts.py."""
    with running_network(tmp_path_factory) as made:
        yield made


@pytest.fixture(scope="module")
def module_network(tmp_path_factory):
    """The same for a module's tests to share."""
    with running_network(tmp_path_factory) as made:
        yield made


def running_postgres(settings=()):
    programs = find_programs()
    if not programs:
        pytest.skip("PostgreSQL's server is not installed")
    return contextlib.closing(Server(programs, settings))


@pytest.fixture(scope="session")
def postgres_server():
    """Its database() gives a new, empty database. Its wal_level is too low for a source."""
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def logical_server():
    """One with wal_level=logical. Tests may kill and restart it."""
    with running_postgres(LOGICAL) as server:
        yield server


@pytest.fixture
def upstreams(logical_server):
    """Makes empty databases on that server, which go with the test, as do their slots."""
    made = []

    def make():
        made.append(logical_server.database())
        return made[-1]
    yield make
    for database in made:
        logical_server.drop(database)


@pytest.fixture
def upstream(upstreams):
    """An empty database that can be mirrored."""
    return upstreams()


@pytest.fixture
def postgres(postgres_server):
    """An empty database."""
    with contextlib.closing(postgres_server.database()) as database:
        yield database


@pytest.fixture(scope="session")
def shared():
    """The folder with the real data sets, which are not part of the repository."""
    path = Path(os.environ.get("WEIR_SHARED", ROOT.parent / "shared")).resolve()
    if not (path / "data").is_dir():
        pytest.skip(f"there are no data sets in {path}; set WEIR_SHARED")
    return path


@pytest.fixture(scope="module")
def pair(module_deploy):
    return module_deploy(Up).start(agents=2)


@pytest.fixture
def scene(pair):
    return Scene(pair)
