"""The JSON object of one answer."""

from typing import Any

from specdec_cli.display.answer._explain import rejection_records
from specdec_cli.engine._generation import Generation


def result_fields(generation: Generation, *, explain: bool) -> dict[str, Any]:
    tally, request, engine = generation.tally, generation.request, generation.engine
    fields: dict[str, Any] = {
        "text": tally.text,
        "content": generation.answer.content,
        "reasoning": generation.answer.reasoning,
        "tokens": tally.tokens,
        "prompt_tokens": len(generation.prompt),
        "finish_reason": tally.finish_reason,
        "seed": request.seed,
        "accept": request.accept,
        "lossless": request.lossless,
        "bit_exact": engine.models.bit_exact,
        "kernels": engine.models.kernels,
        "stats": {
            "rounds": tally.rounds,
            "cached_tokens": tally.cached_tokens,
            "reasoning_tokens": generation.reasoning_tokens,
            "drafted": tally.total.drafted,
            "accepted": tally.total.accepted,
            "rejected": tally.total.rejected,
            "prefill_seconds": tally.prefill_seconds,
            "decode_seconds": tally.decode_seconds,
            "tokens_per_second": tally.tokens_per_second,
            "tokens_per_round": tally.tokens_per_round,
            "estimated_speedup": generation.estimated_speedup,
            "kept_by_threshold": tally.kept_by_threshold,
            "logprob_given_up": tally.logprob_given_up,
            "by_source": {source: vars(counts) for source, counts in tally.by_source.items()},
        },
    }
    if request.tools:
        fields["tool_calls"] = generation.answer.tool_calls
    if request.logprobs is not None:
        fields["logprobs"] = list(map(generation.logprob_entry, tally.logprobs))
    if explain:
        fields["rejections"] = rejection_records(generation.rounds, engine.files.tokenizer.label)
    return fields
