"""Lists and downloads the files of one repository through huggingface_hub."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote

import filelock
from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    get_session,
    hf_hub_download,
    hf_hub_url,
)
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    hf_raise_for_status,
    httpx,
)

from specdec_cli._errors import EnvironmentFailure
from specdec_cli._reporter import Advance, Reporter
from specdec_cli.models._reference import HubReference, stays_inside
from specdec_cli.models._space import require_space
from specdec_cli.models.hub._cache import cache_root, repo_folder, snapshot
from specdec_cli.models.hub._errors import explained

Result = TypeVar("Result")

CONNECT_SECONDS = 5.0
ANSWER_SECONDS = 15.0
RETRY_PAUSES = (0.5, 1.5)
_MAX_PAGES = 100


class HubRepository:
    """One revision of a repository. Making it lists the files."""

    def __init__(self, reference: HubReference) -> None:
        if "HF_HUB_VERBOSITY" not in os.environ:
            logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
        self._reference = reference
        self._endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        with explained(reference, self._endpoint):
            self.sizes = self._list()

    def commit_of(self, name: str) -> str:
        """The commit that `name` is served from. A gated repository refuses only here."""
        reference = self._reference
        with explained(reference, self._endpoint):
            url = hf_hub_url(
                reference.repo, name, revision=reference.revision, endpoint=self._endpoint
            )
            metadata = _retried(
                lambda: get_hf_file_metadata(
                    url, endpoint=self._endpoint, timeout=constants.HF_HUB_ETAG_TIMEOUT
                )
            )
            if not metadata.commit_hash or not metadata.commit_hash.isalnum():
                raise ValueError("it names no commit")
            return metadata.commit_hash

    def download(self, names: Sequence[str], commit: str, label: str, reporter: Reporter) -> None:
        """Bring `names` into the snapshot of `commit`."""
        repo = self._reference.repo
        for name in names:
            if name not in self.sizes:
                raise EnvironmentFailure(
                    f"{repo} lacks {name}, one of the files of this model.\n"
                    "Choose another quantization or repository, or tell its publisher."
                )
        with explained(self._reference, self._endpoint):
            missing = [name for name in names if not (snapshot(repo, commit) / name).exists()]
            if not missing:
                return
            _remove_abandoned_downloads(repo)
            total = sum(self.sizes[name] for name in missing)
            purpose = f"Downloading {label}"
            require_space(cache_root(), total, purpose=purpose, variable="HF_HUB_CACHE")
            with reporter.task(purpose, total, "bytes") as advance:
                for name in missing:
                    hf_hub_download(
                        repo,
                        name,
                        revision=commit,
                        cache_dir=cache_root(),
                        endpoint=self._endpoint,
                        tqdm_class=_progress_class(advance),
                    )

    def _list(self) -> dict[str, int]:
        """list_repo_tree has no timeout, and retries in silence for up to minutes."""
        repo, revision = self._reference.repo, quote(self._reference.revision, safe="")
        url = f"{self._endpoint}/api/models/{repo}/tree/{revision}?recursive=true"
        sizes: dict[str, int] = {}
        for _ in range(_MAX_PAGES):
            page = _get(url)
            try:
                files = [entry for entry in page.json() if entry["type"] == "file"]
                sizes |= {f["path"]: int(f["size"]) for f in files if stays_inside(f["path"])}
            except (KeyError, TypeError, ValueError):
                raise ValueError("its list of files cannot be read") from None
            if "next" not in page.links:
                return sizes
            # Only the cursor is taken, so that a mirror's token stays with the mirror.
            url = f"{url.partition('?')[0]}?{page.links['next']['url'].partition('?')[2]}"
        raise ValueError("its list of files does not end")


def _get(url: str) -> Any:
    def request() -> Any:
        timeout = httpx.Timeout(ANSWER_SECONDS, connect=CONNECT_SECONDS)
        response = get_session().get(url, headers=build_hf_headers(), timeout=timeout)
        hf_raise_for_status(response)
        return response

    return _retried(request)


def _retried(request: Callable[[], Result]) -> Result:
    """Repeat after a server error or a dropped connection, which often pass at once."""
    for pause in RETRY_PAUSES:
        try:
            return request()
        except (httpx.ReadError, httpx.RemoteProtocolError):
            pass
        except HfHubHTTPError as error:
            if error.response.status_code < 500:
                raise
        time.sleep(pause)
    return request()


def _remove_abandoned_downloads(repo: str) -> None:
    """A killed client leaves its partial file for good. A live one holds that file's lock."""
    folder = repo_folder(repo)
    for partial in folder.glob("blobs/*.*.incomplete"):
        lock = cache_root() / ".locks" / folder.name / f"{partial.name.partition('.')[0]}.lock"
        with suppress(OSError), filelock.FileLock(lock, timeout=0):
            partial.unlink()


def _progress_class(advance: Advance) -> Any:
    class Progress:
        """What the client's HTTP and Xet transports ask of a tqdm bar."""

        def __init__(self, **_options: object) -> None:
            pass

        def __enter__(self) -> "Progress":
            return self

        def update(self, amount: float) -> None:
            advance(amount)

        def _ignore(self, *_arguments: object, **_options: object) -> None:
            pass

        __exit__ = close = update_transfer = set_postfix_str = set_transfer_postfix_str = _ignore

    return Progress
