import io
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdec_cli._errors import BadInput
from specdec_cli._textfiles import read_stream, read_text

TEXT = "first é\n\n日本 \u2028 🙂\nlast"


def read(data, limit=1000):
    return read_stream(io.BytesIO(data), name="notes.txt", limit=limit, what="prompt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_every_way_of_saving_gives_the_same_text(encoding, mark, line_end):
    assert read((mark + TEXT.replace("\n", line_end)).encode(encoding)) == TEXT


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0", b"GGUF\3\0\0\0", bytes(64), b"\1\0" * 8]
)
def test_binary_is_refused(data):
    with pytest.raises(BadInput, match=r"prompt notes\.txt is binary"):
        read(data)


def test_a_legacy_encoding_is_refused_with_its_line():
    with pytest.raises(BadInput, match="not valid UTF-8 at line 2"):
        read("one\ncafé au lait".encode("cp1252"))


def test_reading_stops_just_past_the_limit():
    stream = io.BytesIO(b"a" * 10_000)
    with pytest.raises(BadInput, match="limit of 100 bytes"):
        read_stream(stream, name="stdin", limit=100, what="prompt")
    assert stream.tell() == 101
    assert read(b"a" * 100, limit=100) == "a" * 100


@pytest.mark.parametrize(("name", "cause"), [("absent", "does not exist"), (".", "is a folder")])
def test_a_path_that_is_no_file_says_why(tmp_path, name, cause):
    with pytest.raises(BadInput, match=cause):
        read_text(tmp_path / name, limit=10, what="profile")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_named_pipe_is_read(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=(TEXT.encode(),), daemon=True).start()
    assert read_text(pipe, limit=100, what="prompt") == TEXT


@given(st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff", b"\xff\xfe\0\0"]), st.binary(max_size=40))
def test_any_bytes_give_clean_text_or_our_error(mark, data):
    try:
        text = read(mark + data)
    except BadInput as error:
        assert "notes.txt" in str(error)
    else:
        assert not {"\r", "\0"} & set(text)
