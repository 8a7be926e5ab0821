"""The files in deploy/ agree with the program. Neither systemd nor Docker runs them here."""

import re
import shlex
import subprocess

import yaml

from harness import ROOT, WEIR, run, wait_until

DEPLOY = ROOT / "deploy"
ROLES = ("up", "broker", "agent", "replicate")


def flags(command):
    """The help of each, by the name that a file gives it."""
    listing = run(command, "--help").stdout.split("\n\n")[2]
    parts = re.split(r"^ {2}(?:-\w, | {4})--([\w-]+)", listing, flags=re.MULTILINE)[1:]
    found = {name.replace("-", "_"): " ".join(text.split())
             for name, text in zip(parts[::2], parts[1::2])}
    return {name: text for name, text in found.items() if name not in ("help", "config")}


def example_settings(command):
    """Those under the headings that name the command."""
    sections = re.split("^## ", (DEPLOY / "weir.cfg").read_text(), flags=re.MULTILINE)[1:]
    return {name: value for section in sections
            if {command, "all"} & set(re.findall(r"\w+", section.splitlines()[0]))
            for name, value in re.findall(r"^#(\w+) = (.*)", section, flags=re.MULTILINE)}


def test_the_example_config_has_every_flag_with_its_default(tmp_path):
    for command in ROLES:
        settings = example_settings(command)
        assert set(settings) == set(flags(command)), command
        for name, text in flags(command).items():
            default = re.search(r"\(default ([\w./]+)\)", text)
            if default and name not in ("dir", "port"):
                assert settings[name].split(":")[-1] == default[1], name

        # The first error that it finds is on the line after them.
        lines = [f"{name} = {value}" for name, value in settings.items()]
        (tmp_path / "f").write_text("\n".join([*lines, "the_end"]))
        said = run(command, "--config", "f", cwd=tmp_path, status=2).stderr
        assert f'f:{len(lines) + 1}: there is no setting "the-end"' in said


def test_the_packages_to_run_have_every_library_that_the_program_names():
    packages = re.findall("^[^#\n]+", (DEPLOY / "packages" / "run.txt").read_text(), re.MULTILINE)
    files = subprocess.run(["dpkg-query", "--listfiles", *packages], capture_output=True,
                           text=True, check=False).stdout
    needed = re.findall(r"NEEDED.*\[(.*)\]",
                        subprocess.check_output(["readelf", "-d", WEIR], text=True))
    missing = {name for name in needed if f"/{name}\n" not in files and "san.so" not in name}
    assert len(needed) > 10 and not missing


def test_systemd_finds_nothing_wrong_with_the_units(tmp_path):
    for role in ROLES[1:]:
        text = (DEPLOY / "systemd" / f"weir-{role}.service").read_text()
        assert f"\nExecStart=/usr/local/bin/weir {role} --config " in text
        text = text.replace("/usr/local/bin/weir", str(WEIR))
        (tmp_path / f"weir-{role}.service").write_text(text)
    done = subprocess.run(["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True,
                          text=True, check=False)
    assert done.returncode == 0 and "weir" not in done.stderr, done.stderr


def test_the_commands_of_the_compose_file_make_a_cluster_in_the_order_it_gives(network):
    """Each service runs on a test host of its name, with directories for its volumes."""
    services = yaml.safe_load((DEPLOY / "docker" / "compose.yaml").read_text())["services"]
    hosts, processes = {name: network.add(name) for name in services}, {}

    def inside(name, *args):
        return ["--chdir=/var/lib/weir", WEIR, *args], {"env": services[name]["environment"]}

    def execute(name, *args, **options):
        words, settings = inside(name, *args)
        return hosts[name].execute("env", *words, **settings, **options)

    def is_healthy(name):
        return execute(name, *services[name]["healthcheck"]["test"][2:],
                       status=None).returncode == 0

    conditions = {"service_started": lambda name: name in processes,
                  "service_healthy": is_healthy,
                  "service_completed_successfully": lambda name: processes[name].wait() == 0}
    for name, service in services.items():
        hosts[name].execute("mount", "--no-mtab", "-t", "tmpfs", "tmpfs", "/var/lib")
        for volume, place, *access in (each.split(":") for each in service["volumes"]):
            source = network.directory / "volumes" / volume
            source.mkdir(0o700, parents=True, exist_ok=True)
            hosts[name].execute("mount", "--no-mtab", "--mkdir", "-o", ",".join(["bind", *access]),
                                source, place)
        for other, need in service.get("depends_on", {}).items():
            wait_until(lambda: conditions[need["condition"]](other), other)
        words, settings = inside(name, *shlex.split(service["command"]))
        processes[name] = hosts[name].process(name, *words, program="env", **settings).start()

    for name in set(services) - {"keys"}:
        processes[name].wait_ready()
    query = "SELECT agent FROM weir.shards WHERE topic = 's'"
    assert execute("a3", "sql", "--format", "csv", "-c",
                   f"CREATE STREAM s (n int); {query}").stdout.split() == ["agent", "a1"]
