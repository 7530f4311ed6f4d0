"""Finds a model's family, and its markers for thoughts, by its chat template."""

from collections.abc import Container
from dataclasses import replace

from specdec_cli.chat._thoughts import THINK, ThoughtMarkers
from specdec_cli.chat.families._apertus import APERTUS
from specdec_cli.chat.families._apriel import APRIEL
from specdec_cli.chat.families._cohere import COMMAND, COMMAND_MOE, COMMAND_R, COMMAND_THOUGHTS
from specdec_cli.chat.families._deepseek import (
    DEEPSEEK_R1,
    DEEPSEEK_V3_1,
    DEEPSEEK_V3_2,
    DEEPSEEK_V4,
)
from specdec_cli.chat.families._family import Family
from specdec_cli.chat.families._firefunction import FIREFUNCTION
from specdec_cli.chat.families._functionary import FUNCTIONARY_3_1, FUNCTIONARY_3_2
from specdec_cli.chat.families._gemma import GEMMA, GEMMA_THOUGHTS
from specdec_cli.chat.families._gigachat import GIGACHAT_3, GIGACHAT_3_1
from specdec_cli.chat.families._glm import GLM, LING
from specdec_cli.chat.families._granite import GRANITE
from specdec_cli.chat.families._harmony import HARMONY, HARMONY_THOUGHTS
from specdec_cli.chat.families._hermes import HERMES
from specdec_cli.chat.families._hunyuan import HUNYUAN
from specdec_cli.chat.families._ifm import K2_HORIZON
from specdec_cli.chat.families._inkling import INKLING
from specdec_cli.chat.families._kimi import KIMI_K2, KIMI_K3
from specdec_cli.chat.families._lfm import LFM
from specdec_cli.chat.families._llama import LLAMA
from specdec_cli.chat.families._minicpm import MINICPM
from specdec_cli.chat.families._minimax import M3_THOUGHTS, MINIMAX_M1, MINIMAX_M2, MINIMAX_M3
from specdec_cli.chat.families._mistral import (
    MISTRAL,
    MISTRAL_NEMO,
    MISTRAL_SMALL,
    MISTRAL_THOUGHTS,
)
from specdec_cli.chat.families._muse import MUSE
from specdec_cli.chat.families._nemotron import NEMOTRON
from specdec_cli.chat.families._qwen_coder import QWEN_CODER
from specdec_cli.chat.families._seed import SEED, SEED_THOUGHTS
from specdec_cli.chat.families._solar import SOLAR

# The first whose signs a template holds is its family, so the more particular ones come first.
FAMILIES = (
    HARMONY,
    MUSE,
    INKLING,
    SOLAR,
    KIMI_K3,
    KIMI_K2,
    DEEPSEEK_V3_2,
    DEEPSEEK_V4,
    DEEPSEEK_R1,
    DEEPSEEK_V3_1,
    COMMAND_MOE,
    COMMAND,
    COMMAND_R,
    MINIMAX_M3,
    MINIMAX_M2,
    SEED,
    K2_HORIZON,
    HUNYUAN,
    MINICPM,
    APERTUS,
    APRIEL,
    MINIMAX_M1,
    NEMOTRON,
    GIGACHAT_3_1,
    GIGACHAT_3,
    GRANITE,
    QWEN_CODER,
    LING,
    GLM,
    HERMES,
    GEMMA,
    LFM,
    MISTRAL_SMALL,
    MISTRAL,
    MISTRAL_NEMO,
    FIREFUNCTION,
    FUNCTIONARY_3_2,
    FUNCTIONARY_3_1,
    LLAMA,
)
# These are recognised at the start of any model's answer, since tuned models borrow them.
COMMON_THOUGHTS = (
    HARMONY_THOUGHTS,
    GEMMA_THOUGHTS,
    MISTRAL_THOUGHTS,
    SEED_THOUGHTS,
    M3_THOUGHTS,
    COMMAND_THOUGHTS,
    THINK,
)
# A template that holds the first text is asked for no thought with the variables.
_COMMON_SWITCHES: tuple[tuple[str, dict[str, object]], ...] = (
    ("", {"enable_thinking": False}),
    ("thinking is defined", {"thinking": False}),
    ("thinking_budget", {"thinking_budget": 0}),
    ("disable_reasoning", {"disable_reasoning": True}),
)


def family_of(template: str, special_tokens: Container[str] = ()) -> Family:
    """A model of no known family is asked for Hermes' form, which most have seen."""
    for family in FAMILIES:
        if all(sign in template for sign in family.signs):
            return family
    return (
        HARMONY if "<|channel|>" in special_tokens and "<|message|>" in special_tokens else HERMES
    )


def thoughts_of(template: str, special_tokens: Container[str] = ()) -> ThoughtMarkers | None:
    """The family's markers, or those that the template writes, or those in the vocabulary."""
    written = (each for each in COMMON_THOUGHTS if each.open in template or each.close in template)
    known = (each for each in COMMON_THOUGHTS if each.close in special_tokens)
    own = family_of(template, special_tokens).thoughts
    return own or next(written, None) or next(known, None)


def variables_for_no_thoughts(template: str) -> dict[str, object]:
    switches = (variables for sign, variables in _COMMON_SWITCHES if sign in template)
    common = {name: value for variables in switches for name, value in variables.items()}
    return common | dict(family_of(template).no_thoughts)


def left_open(prompt: str, own: ThoughtMarkers | None) -> ThoughtMarkers | None:
    """The thought that the end of a prompt has just opened."""
    end, known = prompt.rstrip(), filter(None, (own, *COMMON_THOUGHTS))
    return next((replace(each, opened=True) for each in known if end.endswith(each.open)), None)
