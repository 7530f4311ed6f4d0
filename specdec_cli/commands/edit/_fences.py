"""Shows a file to the model in a code fence, and finds the new file in the model's answer."""

import difflib
import re
from pathlib import Path
from typing import NamedTuple

from specdec_cli._errors import CheckFailed

_FENCE = re.compile(r"(?P<mark>`{3,}|~{3,})(?P<info>[^`]*)")
_MARKDOWN = ("md", "markdown")
_ALIKE = 0.5  # Above this share of common words, two texts are versions of one file.
Block = tuple[int, int]  # The lines of its two fences.
Fences = dict[int, re.Match[str]]  # By line.


class Rewritten(NamedTuple):
    text: str
    remarks: str = ""  # What the model wrote around the fence.


def question(path: Path, text: str, instruction: str) -> str:
    """The file comes first, so that another instruction for it finds it in the cache."""
    fence = _fence_for(text)
    name = path.name.encode(errors="replace").decode()
    block = f"{fence}{Path(name).suffix[1:]}\n{text}\n{fence}"
    return (
        f"This is the file {name}:\n\n{block}\n\n{instruction.strip()}\n"
        "Change nothing else. Reply with only the whole edited file, in one code block."
    )


def file_in(answer: str, original: str) -> Rewritten:
    """Take off a fence around the file. Fences that are part of the file stay."""
    lines, old = answer.strip("\n").split("\n"), original.split("\n")
    fences = _fences(lines)
    if not fences or _is_bare(lines, old):
        return Rewritten(answer)
    start, ends = min(fences), _closings(fences)
    # Models write one fence where the file's last block and their own end together.
    own = _fences(old)
    if len(old) - 1 in own and len(lines) - 1 in fences and len(fences) == len(own) + 1:
        ends = [len(lines)]
    if not ends:
        raise CheckFailed("The answer ends inside its code block, so it may be incomplete.")
    end = ends[-1]
    if fences[start]["info"] not in _MARKDOWN:  # A later block may be an example of the file's use.
        end = max(reversed(ends), key=lambda end: _likeness(lines[start + 1 : end], old))
        if not own and (block := _among_several_blocks(lines, old)):
            start, end = block
    if own and len(_fences(lines[end + 1 :])) % 2:
        raise CheckFailed("The answer's code fences do not pair up, so the file's end is unclear.")
    remarks = "\n".join([*lines[:start], *lines[end + 1 :]]).strip()
    return Rewritten("\n".join(lines[start + 1 : end]), remarks)


def _among_several_blocks(lines: list[str], old: list[str]) -> Block | None:
    """The new file may follow a block with only the changed lines, or with the old file."""

    def likeness(block: Block) -> float:
        inside = lines[block[0] + 1 : block[1]]
        return _ALIKE if inside == old else _likeness(inside, old)

    fences = list(_fences(lines))
    blocks = list(zip(fences[::2], fences[1::2], strict=False))
    if any(likeness(block) >= _ALIKE for block in blocks[1:]):
        return max(blocks, key=likeness)
    return None


def _is_bare(lines: list[str], old: list[str]) -> bool:
    """Return whether the answer's first fence belongs to the file."""
    fences, own = _fences(lines), _fences(old)
    start = min(fences)
    if own and fences[start]["mark"] == _fence_for("\n".join(old)):
        return False
    if fences[start]["info"] in _MARKDOWN and lines[start] not in old:
        return False
    if start == 0:  # Either the file begins with a block, or the answer is wrapped.
        if own:
            return 0 in own and len(fences) <= len(own)
        end = min(_closings(fences), default=len(lines))
        following = min((at for at in fences if at > end), default=None)
        return _likeness(lines[end + 1 : following], old) > _ALIKE
    opening = old[: min(own, default=len(old))]
    if _likeness(lines[:start], opening[:start]) > _ALIKE:
        return True
    return len(fences) <= len(own)


def _closings(fences: Fences) -> list[int]:
    """Return the lines that could close the first fence, and leave whole blocks inside it."""
    (_, opening), *others = fences.items()
    found, inner = [], None
    for line, fence in others:
        if inner:
            inner = None if _closes(fence, inner) else inner
            continue
        if _closes(fence, opening):
            found.append(line)
        inner = fence
    # The file's own fences may not pair up.
    return found or [
        line for line, fence in others if len(opening["mark"]) > 3 and _closes(fence, opening)
    ]


def _closes(fence: re.Match[str], opening: re.Match[str]) -> bool:
    return fence["mark"].startswith(opening["mark"]) and not fence["info"].strip()


def _fences(lines: list[str]) -> Fences:
    return {at: found for at, line in enumerate(lines) if (found := _FENCE.fullmatch(line))}


def _fence_for(text: str) -> str:
    return "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])


def _likeness(lines: list[str], old: list[str]) -> float:
    words, old_words = " ".join(lines).split(), " ".join(old).split()
    return difflib.SequenceMatcher(None, words, old_words).quick_ratio() if words else 0.0
