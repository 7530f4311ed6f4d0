"""Renders a chat template in a sandbox, within limits on time, memory and size."""

from collections.abc import Mapping, Sized
from pathlib import Path

from specdec_cli._errors import BadInput
from specdec_cli._sandbox import JobStopped, Sandbox

MAX_SECONDS = 5.0  # Of the processor's time.
# Some templates search the whole history at each message, so a long one gets more, up to a point.
SECONDS_A_MESSAGE = 0.01
MAX_EXTRA_SECONDS = 25.0
MAX_MEMORY_BYTES = 512 * 2**20
MAX_RENDERED_BYTES = 16 * 2**20  # Twice the longest prompt.

_sandbox = Sandbox(
    Path(__file__).with_name("_template_job.py"),
    "render the chat template",
    "Check that it runs and can import jinja2, or use --raw to skip the template.",
)


class TemplateFailure(BadInput):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The model's chat template {cause}\n"
            "Use --raw to skip the template, and write the turns in the prompt yourself."
        )


class TemplateRefusal(TemplateFailure):
    """The template raised an error; with other messages it might not."""


def render(source: str, variables: Mapping[str, object]) -> str:
    messages = variables.get("messages")
    count = len(messages) if isinstance(messages, Sized) else 0
    seconds = MAX_SECONDS + min(int(count * SECONDS_A_MESSAGE), MAX_EXTRA_SECONDS)
    request = {"source": source, "variables": variables, "max_bytes": MAX_RENDERED_BYTES}
    try:
        [reply] = _sandbox.ask([request], seconds, MAX_MEMORY_BYTES)
    except JobStopped as stopped:
        causes = {
            "time": f"did not finish within {seconds:g} seconds.",
            "memory": f"needed more than {MAX_MEMORY_BYTES // 2**20} MiB of memory.",
            "crash": "crashed the process that renders it.",
        }
        raise TemplateFailure(causes[stopped.cause]) from stopped
    if "error" in reply:
        raise TemplateRefusal(f"failed: {reply['error']}")
    if reply["text"] is None:
        raise TemplateFailure(f"wrote more than {MAX_RENDERED_BYTES // 2**20} MiB of text.")
    return str(reply["text"])
