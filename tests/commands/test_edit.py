"""`edit`: finding the file in an answer, keeping the file's form, and the installed command."""

import os
import subprocess
from pathlib import Path

import pytest

from specdec_cli._errors import BadInput, CheckFailed
from specdec_cli.commands.edit._document import Document
from specdec_cli.commands.edit._fences import file_in, question
from tests.server.fixed_answers import THINKING_QWEN, write_fixed_answer

CODE, NEW_CODE = "def f(x):\n    return x", "def g(x):\n    return x"
PAGE = "# Setup\n\nRun teh installer:\n\n```sh\nmake\n```\n\nThen:\n\n```\nmake test\n```"
NEW_PAGE = PAGE.replace("teh", "the")
GERMAN = "# Einrichtung\n\nStarte dies:\n\n```sh\nmake\n```\n\nDann:\n\n```\nmake test\n```"
BLOCK, NEW_BLOCK = "```sh\nmkae\n```", "```sh\nmake\n```"
PROSE = "Build it first.\nIt takes a minute."
SHORTER_PAGE = NEW_PAGE.partition("\n\nThen")[0]
SNIPPET, BEFORE = "Write:\n```python\ng(x)\n```\nIn full:", f"Before:\n```\n{CODE}\n```"
PREFACE, USAGE = "Here is the file:", "Use it so:\n```\ng(1)\n```"


@pytest.mark.parametrize(
    ("original", "answer", "new", "remarks"),
    [
        (CODE, "{}", NEW_CODE, ""),
        (CODE, "```python\n{}\n```\n", NEW_CODE, ""),
        (CODE, "~~~\n{}\n~~~", NEW_CODE, ""),
        (CODE, PREFACE + "\n\n```\n{}\n```", NEW_CODE, PREFACE),
        (CODE, "```\n{}\n```\n" + USAGE, NEW_CODE, USAGE),
        (CODE, SNIPPET + "\n```python\n{}\n```", NEW_CODE, SNIPPET),
        (CODE, BEFORE + "\n```\n{}\n```", NEW_CODE, BEFORE),
        (CODE, SNIPPET + "\n```\n{}\n```", CODE, SNIPPET),
        (CODE, "```\n{}\n```\n" + BEFORE, NEW_CODE, BEFORE),
        (CODE, "```\n{}\n```\n" + USAGE, CODE, USAGE),
        (PAGE, "{}", NEW_PAGE, ""),
        (PAGE, "{}", GERMAN, ""),
        (PAGE, "{}", NEW_PAGE + "\n\n```\nmake install\n```", ""),
        (PAGE, "````\n{}\n````", NEW_PAGE, ""),
        (PAGE, "```markdown\n{}\n```", NEW_PAGE, ""),
        (PAGE, "```markdown\n{}\n```", GERMAN, ""),
        (PAGE, "```markdown\n{}\n```", SHORTER_PAGE, ""),
        (PAGE, PREFACE + "\n```\n{}\n```", NEW_PAGE, PREFACE),
        (PAGE, PREFACE + "\n```md\n{}\n```", SHORTER_PAGE, PREFACE),
        (PAGE, "```md\n{}", NEW_PAGE, ""),  # As SmolLM3 answers.
        (PAGE, "````\n{}", NEW_PAGE, ""),
        (BLOCK, "{}", NEW_BLOCK, ""),
        (BLOCK, "```\n{}\n```", NEW_BLOCK, ""),
        ("One ``` here:\n```", "````\n{}\n````", "Two ``` here:\n```", ""),
        (PROSE, "{}", f"{PROSE}\n\n{NEW_BLOCK}", ""),
        (PROSE, "{}", f"{NEW_BLOCK}\n\n{PROSE}", ""),
        (PROSE, "```md\n{}\n```", f"{PROSE}\n\n{NEW_BLOCK}", ""),
        (PROSE, "```md\n{}\n```", f"{PROSE}\n\n```\nmake\n```", ""),
    ],
)
def test_only_a_fence_around_the_file_is_taken_off(original, answer, new, remarks):
    assert file_in(answer.format(new), original) == (new, remarks)


@pytest.mark.parametrize(
    ("original", "answer"),
    [
        (CODE, "```python\ndef g(x):"),
        (PAGE + "\nEnd", f"```md\n{NEW_PAGE}\nEnd"),
        (PAGE, f"```md\n{SHORTER_PAGE}"),
    ],
)
def test_an_answer_that_never_closes_its_fence_is_not_trusted(original, answer):
    with pytest.raises(CheckFailed, match=r"inside its code block|do not pair up"):
        file_in(answer, original)


def test_the_prompts_fence_is_longer_than_the_files_own():
    assert f"\n````md\n{PAGE}\n````\n" in question(Path("a.md"), PAGE, "Fix it.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize(
    "form",
    [
        "one\n{}\nend\n",
        "one\r\n{}\r\nend",
        "one\r{}\rend\r",
        "\ufeff\r\none\r\n{}\r\nend\r\n\r\n",
        "one\n{}\r\nend\r\n",
    ],
)
def test_the_file_keeps_its_encoding_and_line_ends(tmp_path, encoding, form):
    (path := tmp_path / "a.txt").write_bytes(form.format("twö\f").encode(encoding))
    document = Document(path)
    assert document.text == "one\ntwö\f\nend"
    assert document.diff(document.as_stored(document.text + "\n")) == ""
    document.replace(document.as_stored("one\n二\nend"))
    assert path.read_bytes() == form.format("二").encode(encoding)


@pytest.mark.parametrize("form", ["a\n{}\n", "\ufeff{}\r\nb\r\n", "a\n\n{}"])
def test_git_applies_the_diff(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    (path := Path("my notes.txt")).write_bytes(form.format("old").encode())
    document = Document(path)
    diff = document.diff(document.as_stored(document.text.replace("old", "new")))
    subprocess.run(["git", "apply"], input=diff.encode(), check=True)
    assert path.read_bytes() == form.format("new").encode()


def test_a_link_stays_a_link_and_the_mode_stays(tmp_path):
    (real := tmp_path / "run.sh").write_text("old\n")
    real.chmod(0o750)
    os.utime(real, (0, 0))
    (link := tmp_path / "link").symlink_to(real)
    Document(link).replace("new\n")
    assert link.is_symlink() and real.read_text() == "new\n"
    assert real.stat().st_mode & 0o777 == 0o750 and real.stat().st_mtime > 0
    assert sorted(tmp_path.iterdir()) == [link, real]


@pytest.mark.parametrize("meanwhile", [lambda path: path.write_text("mine\n"), Path.unlink])
def test_a_file_that_changed_meanwhile_is_left_alone(tmp_path, meanwhile):
    (path := tmp_path / "a.txt").write_text("old\n")
    document = Document(path)
    meanwhile(path)
    with pytest.raises(CheckFailed, match="changed while"):
        document.replace("new\n")
    assert not path.exists() or path.read_text() == "mine\n"


def test_what_cannot_be_edited_is_refused_by_its_cause(tmp_path):
    (path := tmp_path / "a.txt").write_bytes("café".encode("latin-1"))
    for file, cause in {path: "not valid UTF-8", tmp_path: "not an ordinary file"}.items():
        with pytest.raises(BadInput, match=cause):
            Document(file)
    path.write_text("old\n")
    path.chmod(0o444)
    with pytest.raises(BadInput, match="read-only"):
        Document(path).check_writable()


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    pieces = ["A typo", ".\n", "</think>\n\n", "```text\n", "The cat\n", "sat.\n", "```\n"]
    model = write_fixed_answer(tmp_path_factory.mktemp("m") / "m.gguf", THINKING_QWEN, pieces)
    return "Fix the typo.", "-m", model, "-t", 1


def test_it_prints_a_diff_and_writes_only_when_told(specdec, editor, tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"Teh cat\r\nsat.\r\n")
    diff = "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n-Teh cat\r\n+The cat\r\n sat.\r\n"
    assert specdec("edit", "a.txt", *editor, cwd=tmp_path)[0] == diff
    assert path.read_bytes() == b"Teh cat\r\nsat.\r\n"
    result = specdec.json("edit", "a.txt", *editor, "--write", cwd=tmp_path)
    assert (result["diff"], result["written"], result["reasoning"]) == (diff, True, "A typo.")
    assert result["stats"]["reasoning_tokens"] == 2
    assert path.read_bytes() == b"The cat\r\nsat.\r\n"


def test_a_failure_changes_nothing(specdec, editor, tmp_path):
    (path := tmp_path / "a.txt").write_text(text := "Teh cat\n" * 30)
    out, err = specdec("edit", path, *editor, "--write", "-n", 4, code=1)
    assert not out and "cut off" in err
    assert "Raise --ctx" in specdec("edit", path, *editor, "--write", "--ctx", 600, code=2)[1]
    with path.open("a") as same, specdec.start("edit", path, *editor, stdout=same) as process:
        assert process.wait() == 2
    assert path.read_text() == text
