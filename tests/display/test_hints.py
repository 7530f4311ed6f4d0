import pytest

from specdec_cli.config._settings import Request
from specdec_cli.decoding._statistics import Counts, Statistics
from specdec_cli.display.answer._hints import hint_for

MODEL = {"draft": "small.gguf"}


@pytest.mark.parametrize(
    ("request_values", "tokens", "guessed", "draft_seconds", "said"),
    [
        (MODEL, 5, None, 0, "too short"),
        ({}, 50, None, 0, "`specdec drafts m.gguf`"),
        (MODEL | {"draft_tokens": 12}, 50, Counts(100, 10), 0, "-k auto"),
        (MODEL, 50, None, 0, "was not used. `specdec tune -m m.gguf`"),
        (MODEL, 50, Counts(100, 10), 0, "Only 10%"),
        (MODEL, 50, Counts(40, 30), 0.9, "cheaper draft"),
        (MODEL, 50, Counts(40, 30), 0.1, "doctor -m m.gguf"),
    ],
)
def test_the_hint_follows_the_cause(request_values, tokens, guessed, draft_seconds, said):
    stats = Statistics(tokens=[0] * tokens, draft_seconds=draft_seconds, verify_seconds=1)
    if guessed:
        stats.by_source["draft"] = guessed
    request = Request(**request_values)
    assert said in hint_for(stats, request, 1.0, "m.gguf")
    assert hint_for(stats, request, 1.5, "m") is hint_for(stats, request, None, "m") is None
