"""What the figures mean for the user: one recommendation, and any warnings."""

from collections.abc import Mapping

from specdec_cli.evaluation.bench._baseline import pairs_of
from specdec_cli.evaluation.bench._report import (
    ArmResult,
    Comparison,
    GateResult,
    Lead,
    ParallelResult,
    contenders,
)
from specdec_cli.evaluation.bench._server import ServerFacts
from specdec_cli.models.gguf._shards import model_stem


def recommend(arms: list[ArmResult]) -> str:
    measured = [arm for arm in contenders(arms) if arm.speedup is not None]
    if not measured:
        return "Nothing can be recommended: no answer was measured beyond its first token."
    if measured[0].kind == "control":
        return (
            f"Plain decoding against itself read {measured[0].text}, "
            "which shows the noise of this machine."
        )
    choices = _ranked(arms)
    if not choices:
        return "Do not rely on speculation here: it changed the output (see `specdec verify`)."
    best, lead = choices[0], lead_of(arms)
    if best.verdict == "faster":
        return _use(best) + (f" {lead_in_words(lead)}" if lead else "")
    if best.verdict == "unclear":
        return (
            f"The noise is too large to tell whether {best.name} helps, at {best.text}: "
            "measure again with more --runs."
        )
    outcome = "a slowdown" if best.verdict == "slower" else "no gain"
    return (
        f"Do not use {'this draft' if len(choices) == 1 else 'these settings'}: "
        f"{best.name} is {outcome} at {best.text}, so keep to `--draft none`."
    )


def about_clients(parallel: list[ParallelResult]) -> str:
    """Return a sentence on what batching gained, with a space before it, or nothing."""
    batched = [each for each in parallel if (each.at_once or 0) > 1]
    if not batched:
        return ""
    best = max(batched, key=lambda each: each.tokens_per_second)
    return (
        f" With {best.clients} clients, batching writes {best.text} the tokens a second of one "
        f"answer at a time{', with identical output' if best.identical else ''}."
    )


def lead_of(arms: list[ArmResult]) -> Lead | None:
    """Return the best arm's lead over the next. Their intervals against plain may hide it."""
    match _ranked(arms):
        case [best, *others] if others:
            second = max(others, key=lambda arm: arm.speedup or 0.0)
            comparison = Comparison.of(pairs_of(best.samples, second.samples))
            return Lead(**vars(comparison), best=best.name, runner_up=second.name)
    return None


def lead_in_words(lead: Lead) -> str:
    rival, ratio = f"the runner-up, {lead.runner_up}", f"at {lead.text} its speed"
    return {
        "faster": f"It beats {rival}, {ratio}.",
        "same": f"It ties with {rival}, {ratio}.",
        "slower": f"It is behind {lead.runner_up}, {ratio}, whose own gain is less certain.",
        "unclear": f"Whether it beats {rival}, is unclear {ratio}: more --runs would tell.",
    }[lead.verdict]


def warnings_about(
    arms: list[ArmResult], gates: list[GateResult], servers: Mapping[str, ServerFacts]
) -> list[str]:
    warnings = [
        f"{gate.gate} passed, but is inconclusive: {gate.arm} {gate.message}."
        for gate in gates
        if not gate.conclusive
    ]
    for arm in arms:
        # llama-server does not say whether it was given a draft, so its name has to.
        is_llama_server = arm.name in servers and not servers[arm.name].is_specdec
        meant_to_draft = is_llama_server and "plain" not in arm.name.lower()
        if meant_to_draft and arm.decoded_tokens and not arm.drafted:
            warnings.append(
                f"The server {arm.name} drafted nothing. llama-server ignores a draft model "
                "without --spec-type; if it is meant to decode plainly, put 'plain' in its name."
            )
    if any(arm.speedup is not None and arm.speedup_low is None for arm in arms):
        warnings.append("One measurement gives no interval. Use more prompts or more --runs.")
    return warnings


def other_models(target: str, servers: Mapping[str, ServerFacts]) -> list[str]:
    return [
        f"The server {name} runs {facts.model}, and the target is {target}. "
        "The comparison holds only if they are the same model."
        for name, facts in servers.items()
        if facts.model and model_stem(facts.model) != target
    ]


def _ranked(arms: list[ArmResult]) -> list[ArmResult]:
    """Return the arms that could be recommended: clear wins, then possible ones, by speed."""
    measured = [arm for arm in contenders(arms) if arm.speedup is not None]
    sound = [arm for arm in measured if arm.identical or not arm.must_be_identical]
    # Quality is never traded for speed on the user's behalf while there is another choice.
    return sorted(
        [arm for arm in sound if arm.lossless] or sound,
        key=lambda arm: (arm.verdict == "faster", arm.verdict == "unclear", arm.speedup or 0.0),
        reverse=True,
    )


def _use(arm: ArmResult) -> str:
    draft = "" if "--draft" in str(arm.flags) else "the profile's draft with "
    sentence = f"Use {draft}`{arm.flags}`: it decodes at {arm.text} the speed of plain decoding"
    if arm.quality_cost:
        share = arm.quality_cost.share_of_tokens
        sentence += f", but it is lossy, and {share:.1%} of its tokens were not the target's pick"
    elif arm.identical:
        sentence += ", with identical output"
    stock = arm.versus_no_bit_exact
    if stock and stock.verdict == "slower":
        sentence += ", though `--draft none --no-bit-exact` is faster still"
    return sentence + "."
