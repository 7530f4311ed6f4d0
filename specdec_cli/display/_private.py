"""Takes folders and addresses out of text that is meant to be shared."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from specdec_cli._errors import BadInput
from specdec_cli._storage import home
from specdec_cli.models._reference import LocalReference, parse_reference
from specdec_cli.models.hub._cache import cache_root

Scrub = Callable[[str], str]

_START = r"(?<![\w./\\~-])"
_ANY_FOLDERS = re.compile(rf"{_START}(?<!:)(?:[A-Za-z]:|~|\.\.?)?(?:[/\\][^\s/\\]+)*[/\\](?=\w)")
_URL = re.compile(r"https?://(?!huggingface\.co\b)[^\s]*[^\s.,:]")


def scrubber(sources: Sequence[str], addresses: Sequence[str]) -> Scrub:
    """Of a path only the last name stays. Known folders go first, since they may hold spaces."""
    folders = [Path.home(), Path.cwd(), home(), cache_root()]
    for source in sources:
        with suppress(BadInput):
            if isinstance(reference := parse_reference(source), LocalReference):
                folders += [reference.path.parent, Path(source).parent]
    known = {form for folder in folders for form in (str(folder), os.path.realpath(folder))}
    longest_first = sorted((text for text in known if text.strip("./\\")), key=len, reverse=True)

    def scrub(text: str) -> str:
        for address in addresses:
            text = text.replace(address, "HOST:PORT")
        text = _URL.sub("URL", text)
        for folder in longest_first:
            # A relative folder may be an ordinary word, unless a slash follows it.
            end = r"(?![\w-])" if Path(folder).is_absolute() else r"(?=[/\\])"
            text = re.sub(rf"{_START}{re.escape(folder)}{end}", "/FOLDER", text)
        return _ANY_FOLDERS.sub("", text)

    return scrub
