"""Doing what a message says ends the fault that it tells of."""

import ast
import re
import shlex
from functools import partial
from itertools import count

import pytest

from elemspark.cli import main
from elemspark.cli.arguments import parser_of
from elemspark.cli.help_texts import HELP
from elemspark.engines.spark.session import configured
from elemspark.util.notice_texts import TEXTS
from tests.remedies.advice import ELSEWHERE, NOTICES, ON_SPARK, REFUSALS, UNTRIED
from tests.remedies.inputs import write_input
from tests.samples import ROOT, printed

COMMANDS = ("fit", "update", "plan", "summarize", "diff", "score", "simulate", "export", "sql", "prune")
COMMANDS += ("explain", "changes")
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]+")


@pytest.fixture
def said(tmp_path, monkeypatch, capsys):
    """Runs commands in a new folder. Gives the last one's status, and all that it printed."""
    turns = count()

    def run(line, engine="local"):
        (folder := tmp_path / str(next(turns))).mkdir()
        monkeypatch.chdir(folder)
        for step in line.split("; "):
            words = [word + "arquet" * word.endswith(".p") for word in shlex.split(step)]
            name = words.pop(0) if words[0] in COMMANDS else "fit"
            for word in words:
                write_input(folder / word)
            usual = ["--out", "result"] * (name in COMMANDS[:8])
            usual += ["--engine", engine] * (name in (*COMMANDS[:7], "explain", "changes"))
            capsys.readouterr()
            status = main([name, *usual, *words])
        return status, " ".join("".join(capsys.readouterr()).split())

    return run


def assert_remedies_work(said, words, line, remedies, engine="local"):
    """Gives the status that the fault had."""
    error = re.compile(".*".join(map(re.escape, words.split("{}"))))
    has_fault = partial(printed, words) if words in TEXTS else error.search
    status, message = said(line, engine)
    assert has_fault(message), message
    for remedy in remedies:
        remedy = (
            re.search(r"(--nu \S+(?: --ridge \S+)?) works", message)[1] if remedy == "AS TOLD" else remedy
        )
        old, is_edit, new = remedy.partition(" => ")
        assert not is_edit or old in line
        after, output = said(line.replace(old, new) if is_edit else f"{line} {remedy}", engine)
        assert after == 0 and not has_fault(output), f"{remedy}: {output}"
    return status


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=[row[0] for row in rows])


@pytest.mark.sweep
@each(NOTICES)
def test_the_remedies_of_a_notice(said, row):
    assert assert_remedies_work(said, *row[:2], row[2:]) == 0


@pytest.mark.sweep
@each(REFUSALS)
def test_the_remedies_of_a_refusal(said, row):
    assert assert_remedies_work(said, *row[:2], row[2:]) == 2


@pytest.mark.sweep
@each(ON_SPARK)
def test_the_remedies_on_spark(spark, said, row):
    with configured(spark, {"spark.sql.ansi.enabled": "true"}):  # the default from Spark 4 on
        assert_remedies_work(said, *row[:2], row[2:], "spark")


def messages():
    """The source's texts that name a flag among other words, with {} for each value."""
    for path in sorted((ROOT / "elemspark").rglob("*.py")):
        if path.name in ("commands.py", "help_texts.py"):  # tests/manual runs their examples
            continue
        skipped = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                skipped.add(node.value)
            elif isinstance(node, ast.JoinedStr | ast.Constant) and node not in skipped:
                skipped.update(parts := getattr(node, "values", [node]))
                text = "".join(str(one.value) if isinstance(one, ast.Constant) else "{}" for one in parts)
                if FLAG.search(text) and text.endswith("."):
                    yield text


def test_every_flag_that_a_message_names_exists():
    known = {flag for command in map(parser_of, HELP) for flag in command._option_string_actions}
    assert {flag for text in messages() for flag in FLAG.findall(text)} - known == {"--py-files"}


def test_no_message_that_names_a_flag_is_forgotten():
    listed = {*(row[0] for row in NOTICES + REFUSALS + ON_SPARK), *ELSEWHERE, *UNTRIED}
    assert {code for code, text in TEXTS.items() if FLAG.search(text)} - listed == set()
    errors, phrases = set(messages()) - set(TEXTS.values()), listed - TEXTS.keys()
    assert [text for text in errors if not any(words in text for words in phrases)] == []
    assert [
        words for words in phrases & {*ELSEWHERE, *UNTRIED} if not any(words in text for text in errors)
    ] == []
