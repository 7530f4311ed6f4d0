"""Lists and downloads the files of one repository through huggingface_hub."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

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
from specdec_cli.models._reference import HubReference, names_repository, stays_inside
from specdec_cli.models._space import require_space
from specdec_cli.models.gguf._file import is_damaged
from specdec_cli.models.hub._cache import (
    cache_root,
    is_our_download,
    repo_folder,
    snapshot,
    write_receipt,
)
from specdec_cli.models.hub._errors import explained
from specdec_cli.models.hub._rate_limit import waiting_out_rate_limits

Result = TypeVar("Result")

CONNECT_SECONDS = 5.0
ANSWER_SECONDS = 15.0
RETRY_PAUSES = (0.5, 1.5)
_MAX_PAGES = 100
_MOST_SUGGESTIONS = 5


class HubRepository:
    """One revision of a repository. Making it lists the files."""

    def __init__(self, reference: HubReference, reporter: Reporter) -> None:
        if "HF_HUB_VERBOSITY" not in os.environ:
            logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
        self._reference, self._reporter = reference, reporter
        self._endpoint = _endpoint()
        with self._asking():
            self.sizes = self._list()

    def commit_of(self, name: str) -> str:
        """The commit that `name` is served from. A gated repository refuses only here."""
        reference = self._reference
        with self._reporter.task(f"Looking up {name}"), self._asking():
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

    def download(self, names: Sequence[str], commit: str, label: str) -> None:
        """Bring `names` into the snapshot of `commit`."""
        repo = self._reference.repo
        for name in names:
            if name not in self.sizes:
                raise EnvironmentFailure(
                    f"{repo} lacks {name}, one of the files of this model.\n"
                    "Choose another quantization or repository, or tell its publisher."
                )
        folder = snapshot(repo, commit)
        with self._asking():
            missing = [name for name in names if not self._is_sound(folder / name, name)]
            if not missing:
                return
            _remove_abandoned_downloads(repo)
            total = sum(self.sizes[name] for name in missing)
            purpose = f"Downloading {label}"
            require_space(cache_root(), total, purpose=purpose, variable="HF_HUB_CACHE")
            with self._reporter.task(purpose, total, "bytes") as advance:
                for name in missing:
                    self._fetch(name, commit, advance)

    def _fetch(self, name: str, commit: str, advance: Advance) -> None:
        path, received = snapshot(self._reference.repo, commit) / name, 0.0
        ours = not path.exists() or is_our_download(path)

        def count(amount: float) -> None:
            nonlocal received
            received += amount
            advance(amount)

        # The client trusts any blob that it finds, though its link was deleted for being damaged.
        for force in (False, True):
            hf_hub_download(
                self._reference.repo,
                name,
                revision=commit,
                cache_dir=cache_root(),
                endpoint=self._endpoint,
                force_download=force,
                tqdm_class=_progress_class(count),
            )
            if received or self._is_sound(path, name):
                break
        if ours:
            write_receipt(path)

    def _is_sound(self, path: Path, name: str) -> bool:
        if not path.exists() or path.stat().st_size != self.sizes[name]:
            return False
        return path.suffix.lower() != ".gguf" or not is_damaged(path)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        with (
            explained(self._reference, self._endpoint),
            waiting_out_rate_limits(self._endpoint, self._reporter),
        ):
            yield

    def _list(self) -> dict[str, int]:
        """Each file's size. The client's list_repo_tree has no timeout, and retries in silence."""
        repo, revision = self._reference.repo, quote(self._reference.revision, safe="")
        url = f"{self._endpoint}/api/models/{repo}/tree/{revision}?recursive=true"
        sizes: dict[str, int] = {}
        for _ in range(_MAX_PAGES):
            page = _retried(partial(_get, url))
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


def gguf_repositories(repo: str) -> list[str]:
    """The most downloaded GGUF quantizations of `repo`, or none if the hub does not say."""
    query = {
        "filter": [f"base_model:quantized:{repo}", "gguf"],
        "sort": "downloads",
        "limit": _MOST_SUGGESTIONS,
    }
    try:
        listed = _get(f"{_endpoint()}/api/models?{urlencode(query, doseq=True)}").json()
        return [each["id"] for each in listed if names_repository(each["id"])][:_MOST_SUGGESTIONS]
    except (OSError, httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError):
        return []


def _endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def _get(url: str) -> Any:
    timeout = httpx.Timeout(ANSWER_SECONDS, connect=CONNECT_SECONDS)
    response = get_session().get(url, headers=build_hf_headers(), timeout=timeout)
    hf_raise_for_status(response)
    return response


def _retried(request: Callable[[], Result]) -> Result:
    """Repeat after a server error, a dropped connection, or a rate limit that was waited out."""
    for pause in RETRY_PAUSES:
        try:
            return request()
        except (httpx.ReadError, httpx.RemoteProtocolError):
            pass
        except HfHubHTTPError as error:
            if error.response.status_code < 500 and error.response.status_code != 429:
                raise
        time.sleep(pause)
    return request()


def _remove_abandoned_downloads(repo: str) -> None:
    """Delete the partial files of clients that were killed. A live client holds its file's lock."""
    folder = repo_folder(repo)
    for blob in folder.glob("blobs/*.*.incomplete"):
        lock = cache_root() / ".locks" / folder.name / f"{blob.name.partition('.')[0]}.lock"
        with suppress(OSError), filelock.FileLock(lock, timeout=0):
            blob.unlink()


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
