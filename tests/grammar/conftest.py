import random
from types import SimpleNamespace

import numpy as np
import pytest

from specdec_cli.chat.families._hermes import HERMES
from specdec_cli.config._settings import Request
from specdec_cli.engine.assembly._constraints import matcher_for
from tests.support.vocabularies import WordList

WORDS = ('{"', '": ', '": "', '", "', '"}', "name", "true", "null", ">{", ">\n", "\n\n", "é")
PROMPT = [1, 2, 3]


class Enforced:
    """A request's constraint, asked as the loop asks it."""

    def __init__(self, markers=None, family=HERMES, control=(), user_defined=(), **values):
        self.vocabulary = WordList(WORDS, control, user_defined)
        self.request = Request(**values)
        self.notices = []
        dialogue = SimpleNamespace(
            thought_markers=lambda prompt: markers, family=family, notice=self.notices.append
        )
        files = SimpleNamespace(tokenizer=self.vocabulary, dialogue=dialogue)
        self.matcher = matcher_for(files, PROMPT, self.request)

    def allowed(self, answer):
        logits = np.zeros(self.vocabulary.size, np.float32)
        return np.flatnonzero(np.isfinite(self.matcher.mask(logits, PROMPT + answer))).tolist()

    def spelt(self, text):
        """In the tokens that the mask leaves for it. None if no answer may begin so."""
        answer, rest = [], text.encode()
        while rest:
            pieces = (self.vocabulary.spelling(token) for token in self.allowed(answer))
            piece = max(filter(rest.startswith, pieces), key=len, default=None)
            if piece is None:
                return None
            answer.append(self.vocabulary.ids[piece])
            rest = rest[len(piece) :]
        return answer

    def begins(self, text):
        return self.spelt(text) is not None

    def accepts(self, text):
        return (answer := self.spelt(text)) is not None and 256 in self.allowed(answer)

    def random_answer(self, seed, begun=""):
        """From a model that says anything, but likes to close what is open."""
        chance, answer = random.Random(seed), self.vocabulary.encode(begun)
        closers = {256, *b'"]},', self.vocabulary.ids[b'"}']}
        while answer[-1:] != [256]:
            assert len(answer) < 2000
            allowed = self.allowed(answer)
            closing = [token for token in allowed if token in closers]
            answer.append(chance.choice(closing if closing and chance.random() < 0.3 else allowed))
        return b"".join(map(self.vocabulary.spelling, answer[:-1])).decode()


@pytest.fixture
def enforced():
    return Enforced
