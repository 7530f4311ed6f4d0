"""How much of a prediction lookup searches. Its index costs about 150 bytes for each byte."""

from functools import lru_cache

from specdec_cli._reporter import Reporter

_ALWAYS_SEARCHED_BYTES = 256 << 10
_BYTES_FOR_EACH_TOKEN = 8  # Twice what is usual, so an answer may skip much of the text.


@lru_cache(maxsize=1)  # The records of a prompt set share one prediction, and get one notice.
def searched_part(prediction: str, max_tokens: int, reporter: Reporter) -> str:
    """Return the start of `prediction`: all of it, unless it is far longer than any answer."""
    data = prediction.encode()
    limit = max(_ALWAYS_SEARCHED_BYTES, _BYTES_FOR_EACH_TOKEN * max_tokens)
    if len(data) <= limit:
        return prediction
    reporter.notice(
        f"Guesses come only from the first {limit >> 10} KiB of the prediction, since the answer "
        f"has at most {max_tokens} tokens."
    )
    return data[:limit].decode(errors="ignore")
