"""Whether a draft shares the target's tokenizer, decided from their vocabularies."""

from gguf import TokenType

from specdec_cli.models.gguf._header import Header

MAX_EXTRA_TOKENS = 128
# Special tokens aside. Unrelated vocabularies differ nearly everywhere.
MAX_RENAMED_SHARE = 0.002


def shares_tokenizer(target: Header, draft: Header) -> bool:
    """Whether the draft can read the target's own token ids. If not, the two meet in bytes."""
    return difference(target, draft) is None


def difference(target: Header, draft: Header) -> str | None:
    """Why the draft's token ids mean other text than the target's, if they do."""
    # How BOS is added does not matter: the draft is fed the target's own tokens.
    shorter, longer = sorted((target, draft), key=lambda header: len(header.tokens))
    if renamed := _renamed(target, draft):
        special = _special(target) & _special(draft)
        ordinary = [index for index in renamed if index not in special]
        if len(ordinary) > MAX_RENAMED_SHARE * len(shorter.tokens):
            return _both_readings(ordinary[0], target, draft)
    if target.tokenizer != draft.tokenizer:
        return f"the target's tokenizer is {target.tokenizer} and the draft's is {draft.tokenizer}"
    extra = set(range(len(shorter.tokens), len(longer.tokens))) - longer.padding
    if len(extra) > MAX_EXTRA_TOKENS and len(extra - _special(longer)) > MAX_EXTRA_TOKENS:
        return (
            f"the target has {len(target.tokens):,} tokens and the draft {len(draft.tokens):,}; "
            f"the first that only one has is {min(extra)}, {_shown(longer.tokens[min(extra)])}"
        )
    return None


def slight_difference(target: Header, draft: Header) -> str | None:
    """What still differs between two vocabularies that pair, as after a fine-tune."""
    if renamed := _renamed(target, draft):
        count = "1 token" if len(renamed) == 1 else f"{len(renamed):,} tokens"
        return f"{count} ({_both_readings(renamed[0], target, draft)})"
    return None


def _renamed(target: Header, draft: Header) -> list[int]:
    return [
        index
        for index, (ours, theirs) in enumerate(zip(target.tokens, draft.tokens, strict=False))
        if ours != theirs and index not in target.padding and index not in draft.padding
    ]


def _special(header: Header) -> set[int]:
    kinds = header.metadata.get("tokenizer.ggml.token_type")
    special = (TokenType.CONTROL.value, TokenType.USER_DEFINED.value, TokenType.UNKNOWN.value)
    return {i for i, kind in enumerate(kinds) if kind in special} if type(kinds) is tuple else set()


def _both_readings(index: int, target: Header, draft: Header) -> str:
    ours, theirs = _shown(target.tokens[index]), _shown(draft.tokens[index])
    return f"token {index} is {ours} in the target and {theirs} in the draft"


def _shown(token: bytes) -> str:
    return repr(token.decode(errors="backslashreplace")[:60])
