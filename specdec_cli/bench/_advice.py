"""What the figures mean for the user: one recommendation, and any warnings."""

from specdec_cli.bench._report import ArmResult, contenders


def recommend(arms: list[ArmResult]) -> str:
    measured = [arm for arm in contenders(arms) if arm.speedup is not None]
    if not measured:
        return "Nothing can be recommended: no answer was measured beyond its first token."
    if measured[0].kind == "control":
        return (
            f"Plain decoding against itself read {measured[0].text}, "
            "which shows the noise of this machine."
        )
    sound = [arm for arm in measured if arm.identical or not arm.must_be_identical]
    if not sound:
        return "Do not rely on speculation here: it changed the output (see `specdec verify`)."
    # Quality is never traded for speed on the user's behalf while there is another choice.
    choices = [arm for arm in sound if arm.lossless] or sound
    clear_wins = [arm for arm in choices if arm.verdict == "faster"]
    if clear_wins:
        return _use(_fastest(clear_wins))
    unclear = [arm for arm in choices if arm.verdict == "unclear"]
    if unclear:
        best = _fastest(unclear)
        return (
            f"The noise is too large to tell whether {best.name} helps, at {best.text}: "
            "measure again with more --runs."
        )
    best = _fastest(choices)
    outcome = "a slowdown" if best.verdict == "slower" else "no gain"
    return (
        f"Do not use {'this draft' if len(choices) == 1 else 'these settings'}: "
        f"{best.name} is {outcome} at {best.text}, so keep to `--draft none`."
    )


def warnings_about(arms: list[ArmResult]) -> list[str]:
    warnings = []
    for arm in arms:
        # llama-server does not say whether it was given a draft, so its name has to.
        meant_to_draft = arm.kind == "server" and "plain" not in arm.name.lower()
        if meant_to_draft and arm.decoded_tokens and not arm.drafted:
            warnings.append(
                f"The server {arm.name} drafted nothing. llama-server ignores a draft model "
                "without --spec-type; if it is meant to decode plainly, put 'plain' in its name."
            )
    if any(arm.speedup is not None and arm.speedup_low is None for arm in arms):
        warnings.append("One measurement gives no interval. Use more prompts or more --runs.")
    return warnings


def _fastest(arms: list[ArmResult]) -> ArmResult:
    return max(arms, key=lambda arm: arm.speedup or 0.0)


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
