"""What specdec knows of a family of models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from specdec_cli.chat._thoughts import ThoughtMarkers
from specdec_cli.chat.calls._form import CallForm


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    signs: tuple[str, ...]  # Its chat templates hold all of these texts.
    calls: tuple[CallForm, ...]  # A forced call takes one of these forms.
    also_read: tuple[CallForm, ...] = ()
    thoughts: ThoughtMarkers | None = None  # If None, the template or the vocabulary shows them.
    before_content: str = ""  # For a family that has no thoughts.
    # The template variables that ask for no thought, or the shortest, and the text to add then.
    no_thoughts: Mapping[str, object] = field(default_factory=dict)
    empty_thought: str = ""
    # From the tools to the variables that its templates need beside the usual ones.
    variables: Callable[[Sequence[object]], Mapping[str, object]] = lambda tools: {}
