"""The shell of `weir sql`, and what any command shows, on a real terminal."""

import contextlib
import gzip
import json
import re
import stat
import subprocess
from pathlib import Path

import pytest

from harness import Up, wait_until
from harness.terminal import Terminal

CTRL_A, CTRL_C, CTRL_D, CTRL_R, UP, LEFT = "\x01", "\x03", "\x04", "\x12", "\x1b[A", "\x1b[D"
CONTROLS = "\x1b[2J\x07\x7f\x9b\u202e\u2066\r"
RAW = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\u2066]")
PROGRESS = re.compile(r"\r[\w ,%]*\x1b\[K")
SCHEMA = f"""
    CREATE STREAM trades (symbol text, price numeric, "Traded At" timestamptz);
    CREATE CTABLE sectors (sector_id int PRIMARY KEY, sector_name text);
    CREATE CTABLE "Größe" (weight int PRIMARY KEY);
    CREATE CTABLE "evil\u202e" (id int PRIMARY KEY);
    CREATE CTABLE evil ("name{CONTROLS}" text PRIMARY KEY);
    INSERT INTO sectors VALUES (1, 'energy');
    INSERT INTO evil VALUES ('value{CONTROLS}');"""


@pytest.fixture(scope="module")
def weir(module_deploy):
    started = module_deploy(Up).start()
    started.sql(SCHEMA)
    return started


@pytest.fixture
def terminal(weir, tmp_path):
    """Starts a command, with a home directory of the test's own."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **env: stack.enter_context(contextlib.closing(
            Terminal(*args, env={"WEIR_URL": weir.url, "HOME": str(tmp_path), **env})))


def cpu_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().split()[13])


def start_shell(terminal, **env):
    started = terminal("sql", **env)
    started.expect("weir> ")
    return started


@pytest.fixture
def shell(terminal):
    return start_shell(terminal)


def enter(shell, keys, prompt="weir> "):
    """What is shown between the line that is typed and the next prompt."""
    shell.type(keys + "\n")
    shell.expect("\n")
    return shell.expect(prompt).removesuffix(prompt)


def test_a_statement_spans_lines_and_an_error_ends_only_itself(shell):
    assert "ERROR" in enter(shell, "SELECT nope;")
    enter(shell, "SELECT 'a;", "-> ")
    enter(shell, "\\q' AS text,", "-> ")
    assert enter(shell, "\t40 + 2 AS n;").splitlines()[2:] == [" a;  ↵│ 42", " \\q   │", "(1 row)"]
    shell.type(CTRL_D)
    shell.finish()


def test_a_line_can_be_edited_whatever_the_locale(terminal):
    shell = start_shell(terminal, LANG="C")
    assert " 3\n" in enter(shell, f"length('é日');{LEFT * 3}x{CTRL_A}SELECT ")


def test_ctrl_c_stops_a_push_query_or_drops_what_was_typed(shell, weir):
    shell.type("SELECT upper(symbol) FROM trades;\n")
    shell.expect("waiting for events")
    weir.sql("INSERT INTO trades (symbol) VALUES ('acme')")
    shell.expect("ACME")
    shell.type(CTRL_C)
    shell.expect("(1 row)", "weir> ")
    enter(shell, "SELECT 1 +", "-> ")
    shell.type("nonsense")
    shell.expect("nonsense")
    shell.type(CTRL_C)
    shell.expect("weir> ")
    assert " 42\n" in enter(shell, "SELECT 6 * 7;")


def test_ctrl_c_stops_a_table_that_the_terminal_is_slow_to_show(shell):
    shell.type("SELECT repeat('x', 100) || n FROM generate_series(1, 20000) n;\n")
    shell.wait_for_output("xxx")
    shell.type(CTRL_C)
    assert "x19999" not in shell.expect("interrupted", "weir> ")
    assert " 42\n" in enter(shell, "SELECT 6 * 7;")


def test_the_prompt_shows_a_transaction_which_completion_cannot_fail(shell):
    enter(shell, "BEGIN;", "weir*> ")
    enter(shell, "SELECT nowhere.\t" + "\x7f" * 8 + "1;", "weir*> ")
    enter(shell, "SAVEPOINT safe; SELECT nope;", "weir!> ")
    enter(shell, "ROLLBACK TO safe;", "weir*> ")
    enter(shell, "\\d nope", "weir!> ")
    enter(shell, "ROLLBACK TO safe; SELECT 1 / (2 - n) FROM generate_series(1, 2) n;", "weir!> ")
    assert enter(shell, "COMMIT;").endswith("ROLLBACK\n")
    enter(shell, "BEGIN;", "weir*> ")
    assert " 2\n" in enter(shell, "INSERT INTO sectors VALUES (2) RETURNING sector_id;", "weir*> ")
    shell.type(CTRL_D)
    assert "rolled back" in shell.finish()


def test_ctrl_c_leaves_a_transaction_able_to_commit_and_says_so(shell, weir):
    weir.sql("CREATE CTABLE kept (n int PRIMARY KEY)")
    enter(shell, "BEGIN; INSERT INTO kept VALUES (1);", "weir*> ")
    shell.type("SELECT repeat('x', 100) FROM generate_series(1, 20000);\n")
    shell.wait_for_output("xxx")
    shell.type(CTRL_C)
    shell.expect("interrupted", "weir*> ")
    assert enter(shell, "COMMIT;") == "COMMIT\n"
    assert weir.rows("TABLE kept") == [("1",)]


def test_an_interrupted_write_is_said_to_go_on(up, terminal):
    own = up()
    own.sql("CREATE STREAM s (n bigint)")
    shell = start_shell(terminal, WEIR_URL=own.url)
    shell.type("INSERT INTO s SELECT count(*) FROM generate_series(1, 1000000000000);\n")
    spent = cpu_ticks(own.server.pid)
    wait_until(lambda: cpu_ticks(own.server.pid) > spent + 20)
    shell.type(CTRL_C)
    shell.expect("may still take effect", "weir> ")


def test_history_is_private_and_keeps_whole_statements_between_runs(terminal, tmp_path):
    first, second = start_shell(terminal), start_shell(terminal)
    enter(first, "SELECT 6 -- six", "-> ")
    enter(first, "* 7;")
    enter(second, "SELECT 10 * 10;")
    enter(second, " SELECT 'unsaved';")
    enter(second, "CREATE SOURCE FROM POSTGRES 'password=unsaved';")
    first.popen.kill()
    kept = tmp_path / ".weir_history"
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    assert "unsaved" not in kept.read_text()
    third = start_shell(terminal)
    third.type(UP + UP + "\n")
    third.expect(" 42\r\n", "weir> ")
    third.type(CTRL_R + "10 *\x1b\n")
    third.expect(" 100\r\n")


def test_a_file_that_is_no_history_is_left_alone(terminal, tmp_path):
    (tmp_path / "notes").write_text("mine\n")
    enter(start_shell(terminal, WEIR_HISTORY=str(tmp_path / "notes")), "SELECT 1;")
    assert (tmp_path / "notes").read_text() == "mine\n"


@pytest.mark.parametrize("keys, shown", [
    ("sel\tsector_n\tfr\tsec\t;", "energy"),
    (f"SELECT s.sector_n FROM sectors s;{LEFT * 16}\t", "energy"),
    ("SELECT * FROM sectors WHERE sectors.sector_i\t= 1;", "energy"),
    ("SELECT uppe\t'a');", " A\n"),
    ("SELECT * FROM grö\t;", "weight"),
    ('SELECT * FROM "Gr\t;', "weight"),
    ("SELECT 1 AS n FROM reta\ttra\t) WHERE false ORDER BY traded\t;", "(0 rows)"),
    ("SELECT name FROM weir.age\t;", "a1"),
    ("SELECT * FROM public.sec\t;", "energy"),
    ("\\d sec\t", "sector_name"),
    ("\\conn\t", "Connected")], ids=range(11))
def test_tab_completes(shell, keys, shown):
    assert shown in enter(shell, keys)


def test_a_quote_in_a_comment_does_not_stop_completion(shell):
    enter(shell, "SELECT * -- that's all", "-> ")
    assert "energy" in enter(shell, "FROM sec\t;")


def test_tab_completes_with_the_keys_of_vi_too(terminal, tmp_path):
    (tmp_path / ".editrc").write_text("bind -v\n")
    assert "energy" in enter(start_shell(terminal), "TABLE sec\t;")


def test_a_pasted_tab_is_text(terminal):
    shell = start_shell(terminal, TERM="xterm")
    shell.type("\x1b[200~SELECT\tascii('\t') * 11,\tsector_name\tFROM\n\x1b[201~sec\t;\n")
    shell.expect("\x1b[?2004l", " 99 ", "energy", "\x1b[?2004h")


def test_tab_lists_the_choices_of_the_catalog_as_it_is_now(shell, weir):
    weir.sql("CREATE STREAM fresh_one (n int); CREATE STREAM fresh_two (n int)")
    shell.type("SELECT * FROM fre\t")
    shell.expect("fresh_")
    shell.type("\t")
    shell.expect("fresh_one", "fresh_two", "weir> SELECT * FROM fresh_")


def test_backslash_commands(shell, tmp_path):
    assert "sectors" in (listed := enter(shell, "\\dt")) and "trades" not in listed
    assert "sectors" in (listed := enter(shell, "\\d")) and "trades" in listed
    assert "CREATE STREAM trades" in enter(shell, "\\d+ trades")
    assert "\\timing" in enter(shell, "help")
    assert "no command \\nope" in enter(shell, "\\nope")
    enter(shell, "\\x")
    assert enter(shell, "SELECT * FROM sectors;") == \
        "─[ RECORD 1 ]─\n sector_id   │ 1\n sector_name │ energy\n(1 row)\n"
    enter(shell, "\\format json")
    (tmp_path / "script.sql").write_text("SELECT 1 AS n")
    assert enter(shell, f"\\i {tmp_path}/script.sql") == '{"n":1}\n'
    enter(shell, "SELECT", "-> ")
    enter(shell, "\\r")
    enter(shell, "\\timing")
    assert re.fullmatch(r'{"n":2}\nTime: \d+\.\d{3} ms\n', enter(shell, "SELECT 2 AS n;"))
    shell.type("\\q\n")
    shell.finish()


@pytest.mark.parametrize("encode", [
    lambda text: text.encode("utf-16"), lambda text: gzip.compress(text.encode("utf-8-sig"))],
    ids=["UTF-16", "gzip"])
def test_a_script_is_read_however_it_is_saved(terminal, tmp_path, encode):
    path = tmp_path / "script"
    path.write_bytes(encode("SELECT 'Zoë' AS a;\r\nSELECT 12 AS b"))
    assert terminal("sql", "-f", path, "--format", "json").finish() == '{"a":"Zoë"}\n{"b":12}\n'
    path.write_bytes(path.read_bytes()[:-1])
    assert '"b"' not in terminal("sql", "-f", path, "--format", "json").finish(1)


def test_a_statement_with_no_end_is_given_up_before_the_input_ends(weir):
    script = weir.spawn("sql", "--max-statement-bytes", "1K", stdin=subprocess.PIPE)
    script.popen.stdin.write(b"SELECT 1;\nSELECT '" + b"SELECT 1;\n" * 200)
    script.popen.stdin.flush()
    script.wait(1)
    assert "--max-statement-bytes" in script.stderr and "at line 2" in script.stderr


TABLE = "SELECT * FROM (VALUES ('日本', 1.5), ('e\u0301', 100), (E'two\\nlines', NULL)) v (word, n)"


def test_tables_align_wide_and_combining_characters_numbers_and_lines(terminal):
    assert terminal("sql", "-qc", TABLE).finish().splitlines() == [
        " word  │   n",
        "───────┼─────",
        " 日本  │ 1.5",
        " e\u0301     │ 100",
        " two  ↵│",
        " lines │"]


def test_rules_are_ascii_in_a_locale_without_unicode(terminal):
    assert "-------+-----\n" in terminal("sql", "-qc", TABLE, LANG="C").finish()


@pytest.mark.parametrize("args, status", [
    *((["sql", "-c", "TABLE evil", "--format", form], 0)
      for form in ["table", "records", "csv", "json"]),
    *((["sub", "evil", "--count", "1", "--format", form], 0) for form in ["table", "csv", "json"]),
    (["sql", "-c", f"SELECT 'value{CONTROLS}'::int"], 1),
    (["sql", "-c", f'DROP STREAM IF EXISTS "none{CONTROLS}"'], 0),
    (["sql", "-f", CONTROLS], 1),
    (["sub", CONTROLS], 1),
    (["status", "--interval", "0.01"], 0)], ids=ascii)
def test_control_characters_never_reach_a_terminal(terminal, args, status):
    shown = terminal(*args).finish(status)
    assert not RAW.search(shown) and "\\u202E" in shown


def test_nor_do_those_of_a_file_or_a_completion(terminal, shell, tmp_path):
    (tmp_path / "bad.csv").write_text(f'sector_id,"{CONTROLS}"\n"{CONTROLS}",1\n')
    shown = terminal("pub", "sectors", tmp_path / "bad.csv").finish(3)
    assert not RAW.search(PROGRESS.sub("", shown))
    assert shown.count("\\u202E") == 2
    shell.type("SELECT * FROM evi\t;\n")
    assert not RAW.search(shell.expect("(1 row)").replace("\rweir> ", ""))


def test_escaped_json_means_the_same_and_a_pipe_gets_the_bytes(terminal, weir):
    shown = terminal("sql", "-c", "TABLE evil", "--format", "json").finish()
    assert json.loads(shown) == {f"name{CONTROLS}": f"value{CONTROLS}"}
    assert weir.rows("TABLE evil") == [(f"value{CONTROLS}",)]


def test_msgpack_is_not_written_to_a_terminal(terminal):
    assert "not for a terminal" in terminal("sub", "evil", "--format", "msgpack").finish(2)


def test_a_procedure_is_typed_over_several_lines_and_completed_by_name(shell):
    enter(shell, "CREATE PROCEDURE greeting(OUT said text) AS $$", "-> ")
    enter(shell, "BEGIN said := 'one;", "-> ")
    enter(shell, "\\q'; RAISE NOTICE 'hello';", "-> ")
    assert "CREATE PROCEDURE" in enter(shell, "END $$;")
    assert "NOTICE: hello" in (called := enter(shell, "CALL gree\t();")) and "one;" in called
    assert "OUT said text" in enter(shell, "\\df")
    assert "DROP PROCEDURE" in enter(shell, "drop procedure gree\t;")
