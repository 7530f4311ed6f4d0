"""The markers with which a model sets its thoughts apart from its answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ThoughtMarkers:
    """An answer is `[open THOUGHT close] before_content CONTENT [after_content]`."""

    open: str
    close: str
    before_content: str = ""
    after_content: str = ""
    opened: bool = False  # The prompt ends with `open`, so the answer starts inside the thought.
    padding: str = ""  # What the model writes on the inside of the markers.
    framing: tuple[str, ...] = ()  # Patterns of other markup, which is never content.
    # Whether thought, content and calls are messages of their own. Then `close` only starts the
    # next message, and any framing ends a thought.
    separate_messages: bool = False

    @property
    def closing(self) -> str:
        return self.padding + self.close + (2 * self.padding if self.close == "</think>" else "")


THINK = ThoughtMarkers("<think>", "</think>", padding="\n")
