from hypothesis import given
from hypothesis import strategies as st

from specdec_cli.decoding._stop_conditions import StopConditions


def stream(pieces, stops=(), limit=None, room=99):
    stopping = StopConditions(pieces.__getitem__, {-1}, stops, limit or len(pieces), room)
    released = []
    while not stopping.reason:
        released.append(stopping.push(len(released)))
    return released, stopping.reason


def test_a_stop_that_starts_inside_a_token_and_spans_the_next_is_never_shown():
    assert stream([b"one t", b"w", b"o three"], ["two"], 9) == (["one ", "", ""], "stop")


def test_held_text_is_flushed_when_it_turns_out_not_to_be_a_stop():
    assert stream([b"a t", b"we", b"ak tw"], ["two"]) == (["a ", "twe", "ak tw"], "length")


def test_held_text_is_flushed_at_the_end_of_sequence():
    stopping = StopConditions(lambda token: b"tw", {1}, ["two"], 9, 9)
    assert [stopping.push(0), stopping.push(1), stopping.reason] == ["", "tw", "eos"]


def test_a_stop_wins_over_a_limit_on_the_same_token():
    assert stream([b" 4,", b" 5"], [" 5"]) == ([" 4,", ""], "stop")


def test_the_tighter_limit_is_the_reason():
    assert stream([b"a"] * 5, room=3) == (["a"] * 3, "context")


@given(st.text("aé東🦜", min_size=1, max_size=12), st.data())
def test_text_cut_anywhere_is_its_whole_characters(text, data):
    cut = text.encode()[: data.draw(st.integers(1, len(text.encode())))]
    released, _ = stream([bytes([byte]) for byte in cut])
    assert "".join(released) == cut.decode(errors="ignore")


@given(st.lists(st.binary(max_size=4), min_size=1, max_size=12))
def test_any_bytes_give_valid_text(pieces):
    text = "".join(stream(pieces)[0])
    assert b"".join(pieces).decode(errors="replace").startswith(text.encode().decode())


@given(st.lists(st.text("abé", max_size=3), min_size=1), st.text("abé", min_size=1, max_size=4))
def test_the_text_is_all_that_precedes_the_stop(pieces, stop):
    released, reason = stream([piece.encode() for piece in pieces], [stop], room=10**6)
    before, found, _ = "".join(pieces).partition(stop)
    assert ("".join(released), reason) == (before, "stop" if found else "length")
