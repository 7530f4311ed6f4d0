"""The markers with which models set their thoughts apart from their answers."""

from collections.abc import Container
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class ThoughtMarkers:
    """An answer is `[open THOUGHT close] before_content CONTENT [after_content]`."""

    open: str
    close: str
    before_content: str = ""
    after_content: str = ""
    opened: bool = False  # The prompt ends with `open`, so the answer starts inside the thought.
    padding: str = ""  # What the model writes on the inside of the markers.

    @property
    def closing(self) -> str:
        return self.padding + self.close + (2 * self.padding if self.close == "</think>" else "")


HARMONY = ThoughtMarkers(
    "<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>"
)
FORMS = (
    HARMONY,
    ThoughtMarkers("<|channel>thought", "<channel|>", padding="\n"),  # Gemma 4
    ThoughtMarkers("[THINK]", "[/THINK]"),
    ThoughtMarkers("<seed:think>", "</seed:think>"),
    ThoughtMarkers("<mm:think>", "</mm:think>"),
    ThoughtMarkers(
        "<|START_THINKING|>", "<|END_THINKING|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>"
    ),
    ThoughtMarkers("<think>", "</think>", padding="\n"),
)
# A template that holds the first text is asked for no thoughts, or the fewest, with the variables.
_SWITCHES: tuple[tuple[str, dict[str, object]], ...] = (
    ("", {"enable_thinking": False}),
    ("thinking is defined", {"thinking": False}),
    ("thinking_budget", {"thinking_budget": 0}),
    ('thinking_mode == "disabled"', {"thinking_mode": "disabled"}),
    (HARMONY.before_content, {"reasoning_effort": "low"}),
    ('reasoning_effort in ["low", "minimal"]', {"reasoning_effort": "minimal"}),
    ("Unknown reasoning_effort", {"reasoning_effort": 0.0}),
    ("disable_reasoning", {"disable_reasoning": True}),
    ("<|START_THINKING|>", {"reasoning": False}),
)


def variables_for_no_thoughts(template: str) -> dict[str, object]:
    switches = (variables for sign, variables in _SWITCHES if sign in template)
    return {name: value for variables in switches for name, value in variables.items()}


def form_of(template: str, special_tokens: Container[str]) -> ThoughtMarkers | None:
    """The form that a model's template writes, or else that its vocabulary has tokens for."""
    for form in FORMS:
        if form.open in template or form.close in template:
            return form
    if "<|channel|>" in special_tokens and "<|message|>" in special_tokens:
        return HARMONY
    return next((form for form in FORMS if form.close in special_tokens), None)


def left_open(prompt: str) -> ThoughtMarkers | None:
    """The thought that the end of a prompt has just opened."""
    end = prompt.rstrip()
    return next((replace(form, opened=True) for form in FORMS if end.endswith(form.open)), None)
