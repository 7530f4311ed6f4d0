"""The budget on histories that are spelled out, in the markers of each kind of family."""

from types import SimpleNamespace

import numpy as np
import pytest

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.config._settings import Request
from specdec_cli.engine._masking import masks_for

WORDS = "a b \n <think> </think> <think>a <c> <m> <e> <s> me analysis final".replace(" ", ",")
PIECES = WORDS.split(",")
THINK = ThoughtMarkers("<think>", "</think>", padding="\n")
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


def forbidden_after(answer, markers, budget):
    files = SimpleNamespace(
        tokenizer=Tokenizer(),
        target=SimpleNamespace(metadata={}),
        dialogue=SimpleNamespace(thought_markers=lambda prompt: markers),
    )
    prompt = Tokenizer().encode("<think>\nb</think>", special=True)  # An earlier turn's thought.
    masks = masks_for(files, prompt, Request(reasoning_budget=budget))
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
