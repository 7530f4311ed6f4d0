"""The JSON object of one answer."""

from typing import Any

from specdec_cli.display.answer._explain import rejection_records
from specdec_cli.engine._generation import Generation


def result_fields(generation: Generation, *, explain: bool) -> dict[str, Any]:
    stats, request, engine = generation.stats, generation.request, generation.engine
    drafts = request.uses_draft_model and request.speculates
    fields: dict[str, Any] = {
        "text": stats.text,
        "content": generation.answer.content,
        "reasoning": generation.answer.reasoning,
        "tokens": stats.tokens,
        "prompt_tokens": len(generation.prompt),
        "finish_reason": stats.finish_reason,
        "seed": request.seed,
        "accept": request.accept,
        "draft": engine.files.draft_name(request) if drafts else None,
        "lossless": request.lossless,
        "bit_exact": engine.models.bit_exact,
        "kernels": engine.models.kernels,
        "stats": {
            "rounds": stats.rounds,
            "cached_tokens": stats.cached_tokens,
            "reasoning_tokens": generation.reasoning_tokens,
            "drafted": stats.total.drafted,
            "accepted": stats.total.accepted,
            "rejected": stats.total.rejected,
            "prefill_seconds": stats.prefill_seconds,
            "decode_seconds": stats.decode_seconds,
            "tokens_per_second": stats.tokens_per_second,
            "tokens_per_round": stats.tokens_per_round,
            "estimated_speedup": generation.estimated_speedup,
            "kept_by_threshold": stats.kept_by_threshold,
            "logprob_given_up": stats.logprob_given_up,
            "by_source": {source: vars(counts) for source, counts in stats.by_source.items()},
        },
    }
    if request.tools:
        fields["tool_calls"] = generation.answer.tool_calls
    if request.logprobs is not None:
        fields["logprobs"] = list(map(generation.logprob_entry, stats.logprobs))
    if explain:
        fields["rejections"] = rejection_records(generation.rounds, engine.files.tokenizer.label)
    return fields
