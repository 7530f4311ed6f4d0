"""Whether a draft can guess for a target, decided from their vocabularies."""

from specdec_cli.models.gguf._header import Header

MAX_EXTRA_TOKENS = 128


def difference(target: Header, draft: Header) -> str | None:
    """Why the draft's token ids mean other text than the target's, if they do."""
    # How BOS is added does not matter: the draft is fed the target's own tokens.
    for index, (ours, theirs) in enumerate(zip(target.tokens, draft.tokens, strict=False)):
        if ours != theirs and index not in target.padding and index not in draft.padding:
            return (
                f"token {index} is {_shown(ours)} in the target and {_shown(theirs)} in the draft"
            )
    if target.tokenizer != draft.tokenizer:
        return f"the target's tokenizer is {target.tokenizer} and the draft's is {draft.tokenizer}"
    shorter, longer = sorted((target, draft), key=lambda header: len(header.tokens))
    extra = set(range(len(shorter.tokens), len(longer.tokens))) - longer.padding
    if len(extra) > MAX_EXTRA_TOKENS:
        return (
            f"the target has {len(target.tokens):,} tokens and the draft {len(draft.tokens):,}; "
            f"the first that only one has is {min(extra)}, {_shown(longer.tokens[min(extra)])}"
        )
    return None


def _shown(token: bytes) -> str:
    return repr(token.decode(errors="backslashreplace")[:60])
