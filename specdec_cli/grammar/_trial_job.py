"""The sandbox's job of compiling a grammar, and saying what is wrong with it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import llguidance

_STACK_BYTES = 2**21  # Less than the caller has, so that what fits here is sure to fit there.
_STEPS = 32


class _Bytes:
    eos_token_id, bos_token_id = 256, None
    tokens = (*(bytes([byte]) for byte in range(256)), b"\xff<end>")

    def __call__(self, text: bytes) -> list[int]:
        return list(text)


def _fault(grammar: str, tokenizer: llguidance.LLTokenizer) -> str:
    limits = llguidance.LLParserLimits(verbose_errors=False)
    _, messages = llguidance.LLMatcher.validate_grammar_with_warnings(grammar, limits=limits)
    faults = [message for message in messages if not message.startswith("no tokenizer")]
    if messages:  # Special tokens can only be tried with the model's own vocabulary.
        return faults[0] if faults else ""
    matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0, limits=limits)
    # The cost of a grammar shows only when it is followed.
    for step in range(_STEPS):
        allowed = matcher.compute_logit_bias()
        if matcher.is_stopped():
            if not step and not matcher.is_accepting():
                return "no text fits it"
            break
        matcher.consume_token(allowed.index(max(allowed)))
    return ""


_thread = ThreadPoolExecutor(max_workers=1)
_tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(_Bytes()), slices=[])


def answer(grammar: str) -> str:
    threading.stack_size(_STACK_BYTES)
    return _thread.submit(_fault, grammar, _tokenizer).result()
