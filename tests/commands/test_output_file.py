"""The file of `--output`."""

import json

import pytest

from specdec_cli._errors import BadInput
from specdec_cli.commands.generate._output_file import open_output, stamp_of
from specdec_cli.config._prompt_set import Entry
from specdec_cli.config._question import Question


def run(path, texts, **settings):
    """Answer what is left, and return those indexes."""
    entries = (
        Entry(index, f"line {index + 1}", question=Question([{"role": "user", "content": text}]))
        for index, text in enumerate(texts)
    )
    with open_output(path) as output:
        left = list(output.unanswered(entries, lambda entry: stamp_of(entry, settings)))
        for entry in left:
            output.write({"index": entry.index, "job": stamp_of(entry, settings)})
    return [entry.index for entry in left]


@pytest.fixture
def path(tmp_path):
    assert run(tmp_path / "out.jsonl", "abc", seed=1) == [0, 1, 2]
    return tmp_path / "out.jsonl"


def test_a_file_that_is_cut_at_any_byte_is_completed(path):
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        run(path, "abc", seed=1)
        assert path.read_bytes() == whole


def test_a_deleted_line_and_new_records_are_answered_even_after_a_windows_editor(path):
    first, _, third = path.read_text().splitlines()
    path.write_bytes(f"{first}\r\n\r\n{third}".encode("utf-8-sig"))
    assert run(path, "aXcd", seed=1) == [1, 3]
    assert run(path, "aXcd", seed=1) == []


def test_version_1_stays_readable(path):
    job = {"version": 1, "record": "fda2648f9214e795", "settings": {"seed": 1}}
    path.write_text(json.dumps({"schema": 1, "index": 0, "job": job}) + "\n")
    assert run(path, "ab", seed=1) == [1]


@pytest.mark.parametrize(
    ("texts", "settings", "tail", "cause"),
    [
        ("abX", {"seed": 1}, "", "line 3 is not the prompt"),
        ("ab", {"seed": 1}, "", "this set has fewer"),
        ("abcd", {}, '{"sch', "seed was 1 and is the default"),
        ("abcd", {"seed": 1, "system": "x" * 99}, "", "system was the default"),
        ("abcd", {"seed": 1}, "My notes", "line 4 is not a line that --output wrote"),
        ("abcd", {"seed": 1}, '{"schema": 1, "index": 3}\n', "line 4 is not a line"),
        ("abcd", {"seed": 1}, '{"index": 3, "job": {"version": 2}}\n', "has version 2"),
    ],
)
def test_another_jobs_file_is_left_as_it_is(path, texts, settings, tail, cause):
    path.write_text(before := path.read_text() + tail)
    with pytest.raises(BadInput, match=cause):
        run(path, texts, **settings)
    assert path.read_text() == before
