"""The windows of procedures, and their triggers, against a seeded model."""

import copy
import random

import pytest
from harness import RequestError, Up

POISON = 13  # a row with this tag aborts its transaction when it enters the window


class Model:
    """Rows are (n, at, tag). `log` has what the window's triggers see."""

    def __init__(self, size, slide):
        self.size, self.slide = size, slide
        self.inside, self.waiting, self.log, self.end = [], [], [], None

    def move(self, inside, bounds=None):
        for operation, rows in (("DELETE", [row for row in self.inside if row not in inside]),
                                ("INSERT", [row for row in inside if row not in self.inside])):
            self.log += [(operation, f"row number {n:9}") for n, _, _ in rows]
        self.inside, self.waiting = inside, []
        if any(tag == POISON for _, _, tag in inside):
            raise ValueError
        self.log.append((bounds or "slide", " ".join(str(n) for n, _, _ in inside)))


class ByRows(Model):
    def insert(self, row):
        self.waiting.append(row)
        if len(self.waiting) == self.slide:
            self.move((self.inside + self.waiting)[-self.size:])
        return True


class ByTime(Model):
    def insert(self, row):
        """False if the row is late."""
        reached = row[1] // self.slide * self.slide
        self.end = reached if self.end is None else self.end
        if row[1] < self.end + self.slide - self.size:
            return False
        while self.end < reached:
            self.end += self.slide
            inside = [each for each in self.inside + self.waiting
                      if self.end - self.size <= each[1] < self.end]
            if inside != self.inside:
                self.move(inside, f"{self.end - self.size}..{self.end}")
        self.waiting.append(row)
        return True


def definitions(extent, bounds):
    return f"""
        DROP WINDOW IF EXISTS w CASCADE; DROP STREAM IF EXISTS feed, log;
        CREATE STREAM feed (n int, at int, tag int);
        CREATE STREAM log (what text, detail text);
        CREATE WINDOW w (n int, ts timestamptz, tag int, name text) {extent};
        CREATE PROCEDURE add(ns int[], ats int[], tags int[], OUT inside text) AS $$ BEGIN
          INSERT INTO w SELECT n, to_timestamp(at), tag, 'row number ' || lpad(n::text, 9)
            FROM unnest(ns, ats, tags) AS given (n, at, tag);
          SELECT string_agg(n::text, ' ' ORDER BY n) INTO inside FROM w;
        END $$;
        CREATE TRIGGER each_row ON w FOR EACH ROW DO $$ BEGIN
          ASSERT NEW.tag IS DISTINCT FROM {POISON};
          INSERT INTO log VALUES (TG_OP, coalesce(NEW.name, OLD.name));
        END $$;
        CREATE TRIGGER each_slide ON w FOR EACH SLIDE INSERT INTO log
          SELECT {bounds}, coalesce(string_agg(n::text, ' ' ORDER BY n), '') FROM w;
        CREATE TRIGGER fill ON feed FOR EACH ROW
          CALL add(ARRAY[NEW.n], ARRAY[NEW.at], ARRAY[NEW.tag])"""


@pytest.fixture(scope="module")
def weir(module_deploy):
    return module_deploy(Up).start()


def attempt(model, rows, skips_late):
    """The model after a transaction, and its SQLSTATE if that fails."""
    after = copy.deepcopy(model)
    try:
        for row in rows:
            if not after.insert(row) and not skips_late:
                return model, "22008"
    except ValueError:
        return model, "P0004"
    return after, None


@pytest.mark.parametrize("kind, size, slide", [
    (ByRows, 1, 1), (ByRows, 4, 1), (ByRows, 5, 3), (ByRows, 3, 3),
    (ByTime, 10, 10), (ByTime, 12, 3), (ByTime, 10, 4)])
def test_a_window_slides_as_its_model_does(weir, kind, size, slide):
    if kind is ByRows:
        weir.sql(definitions(f"ROWS {size} SLIDE {slide}", "'slide'"))
    else:
        weir.sql(definitions(f"RANGE INTERVAL '{size} s' SLIDE INTERVAL '{slide} s' ON ts",
                             "extract(epoch FROM window_start)::int || '..' || "
                             "extract(epoch FROM window_end)::int"))
    dice, model, requests = random.Random(size * slide), kind(size, slide), weir.requests()
    clock, number, codes = -30, 0, set()
    for _ in range(70):
        rows = []
        for _ in range(dice.choice([1, 1, 2, 7])):
            clock, number = clock + dice.choice([0, 1, 1, 2, 3, 5, 25]), number + 1
            rows.append((number, clock - dice.choice([0] * 7 + [2, 5, 20]), 0))
        # A poisoned row that stayed behind would abort every slide, so others follow it.
        if dice.random() < 0.15:
            rows += [(-n, clock + 30 * n, POISON) for n in range(1, 5)]
        way = dice.choice(["alone", "trigger", "COMMIT", "ROLLBACK"])
        if way == "trigger":
            rows = [row for row in rows if row[2] != POISON]
            requests.call("exec", sql=f"INSERT INTO feed VALUES {', '.join(map(str, rows))}")
            requests.call("exec", sql="FLUSH")
            model, _ = attempt(model, rows, skips_late=True)
            continue
        after, code = attempt(model, rows, skips_late=False)
        codes.add(code)
        call = f"CALL add({', '.join(f'ARRAY{list(each)}' for each in zip(*rows))})"
        if way != "alone":
            requests.call("exec", sql="BEGIN")
        if code:
            with pytest.raises(RequestError, match=code):
                requests.query(call)
        else:
            assert requests.query(call) == [(" ".join(str(n) for n, _, _ in after.inside) or None,)]
        if way != "alone":
            requests.call("exec", sql=way)
        model = model if way == "ROLLBACK" else after
    assert requests.query("SELECT what, detail FROM retained(log)") == model.log
    assert len(model.log) > 50 and codes >= {None, "P0004"}
