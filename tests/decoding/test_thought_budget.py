"""The budget on histories that are spelled out, in the markers of each kind of family."""

from types import SimpleNamespace

import numpy as np
import pytest

from specdec_cli.chat._answer import AnswerReader
from specdec_cli.chat._thoughts import THINK, ThoughtMarkers
from specdec_cli.chat.families._table import COMMON_THOUGHTS, FAMILIES
from specdec_cli.config._settings import Request
from specdec_cli.engine.assembly._masking import masks_for

WORDS = "a b \n <think> </think> <think>a <c> <m> <e> <s> me analysis final".replace(" ", ",")
PIECES = WORDS.split(",")
CHANNELS = ThoughtMarkers("<c>analysis<m>", "<e><s>me", "<c>final<m>")


class Tokenizer:
    size = len(PIECES)

    def spelling(self, token):
        return PIECES[token].encode()

    def encode(self, *pieces, special):
        text, tokens = "".join(pieces), []
        while text:
            piece = max((each for each in PIECES if text.startswith(each)), key=len)
            tokens.append(PIECES.index(piece))
            text = text.removeprefix(piece)
        return tokens


def masks_of(tokenizer, markers, prompt, budget):
    files = SimpleNamespace(
        tokenizer=tokenizer,
        target=SimpleNamespace(metadata={}),
        dialogue=SimpleNamespace(thought_markers=lambda prompt: markers),
    )
    return masks_for(files, prompt, Request(reasoning_budget=budget))


def forbidden_after(answer, markers, budget):
    prompt = Tokenizer().encode("<think>\nb</think>", special=True)  # An earlier turn's thought.
    masks = masks_of(Tokenizer(), markers, prompt, budget)
    history = prompt + Tokenizer().encode(answer, special=True)
    row = masks.target(np.zeros(len(PIECES), np.float32), history)
    assert [masks.guide.admits(history, token) for token in range(len(row))] == list(row == 0)
    return {piece for piece, logit in zip(PIECES, row, strict=True) if logit < 0}


def all_but(piece):
    return {*PIECES} - {piece}


@pytest.mark.parametrize(
    ("markers", "answer", "forbidden"),
    [
        (THINK, "", set()),
        (THINK, "ab<think>bbb", set()),  # That is content.
        (THINK, "<think>b", set()),
        (THINK, "<think>bb", all_but("\n")),
        (THINK, "\n<think>bb", all_but("\n")),
        (THINK, "<think>ab", all_but("\n")),  # One token holds the marker and a word.
        (THINK, "<think>bb\n", all_but("</think>")),
        (THINK, "<think>bb\n</think>b", {"<think>", "</think>"}),
        (THINK, "<think>b</think>", set()),
        (THINK, "<think></think>bbb", set()),
        (None, "<think>bb", all_but("\n")),
        (CHANNELS, "<c>final<m>bbb", set()),
        (CHANNELS, "<c>analysis<m>bb", all_but("<e>")),
        (CHANNELS, "<c>analysis<m>b<e>", all_but("<s>")),
        (CHANNELS, "<c>analysis<m>bb<e><s>", all_but("me")),
        (CHANNELS, "<c>analysis<m>bb<e><s>me", set()),
        (CHANNELS, "<c>analysis<m>bb<e><s>me<c>", {"analysis"}),
    ],
)
def test_two_tokens_of_thought_and_no_second_thought(markers, answer, forbidden):
    assert forbidden_after(answer, markers, 2) == forbidden


@pytest.mark.parametrize(
    "markers",
    dict.fromkeys([*COMMON_THOUGHTS, *(each.thoughts for each in FAMILIES if each.thoughts)]),
    ids=lambda markers: markers.open,
)
def test_the_reader_sees_each_familys_thought_end_at_the_budget(markers):
    by_bytes = SimpleNamespace(
        size=256,
        spelling=lambda token: bytes([token]),
        encode=lambda *pieces, special: list("".join(pieces).encode()),
    )
    mask, history = masks_of(by_bytes, markers, [], 3).target, list(markers.open.encode())
    wants_x = (np.arange(256) == ord("x")).astype(np.float32)
    while history[-4:] != list(b"xxxx"):
        history.append(int(mask(wants_x, history).argmax()))
    reader = AnswerReader(markers)
    reader.push(bytes(history[:-4]).decode() + markers.before_content + "Done")
    reader.finish()
    assert (reader.reasoning, reader.content) == ("xxx", "Done")
