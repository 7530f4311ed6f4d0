"""Says what each failure of the Hugging Face client means, and what to do about it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import errors
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

from specdec_cli._errors import EnvironmentFailure
from specdec_cli.models._reference import HubReference
from specdec_cli.models.hub._cache import cache_root

_LOG_IN = "run `hf auth login` or set HF_TOKEN"
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.ENOTDIR)


@contextmanager
def explained(reference: HubReference, endpoint: str) -> Iterator[None]:
    """Turn failures into errors whose first line is the cause and whose second is the remedy."""
    try:
        yield
    # The client's Xet transport raises RuntimeError.
    except (OSError, httpx.HTTPError, httpx.InvalidURL, RuntimeError, ValueError) as error:
        wrapped = isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__
        cause, remedy = _diagnosis(wrapped or error, reference, endpoint)
        raise EnvironmentFailure(f"{cause}.\n{remedy}.") from error


def _diagnosis(error: BaseException, reference: HubReference, endpoint: str) -> tuple[str, str]:
    if isinstance(error, errors.HfHubHTTPError):
        return _refusal(error, reference, endpoint)
    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
        return (
            f"Cannot write to {cache_root()}: {error.strerror}",
            "Free some space, or set HF_HUB_CACHE to a writable folder on a larger disk",
        )
    detail = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    if isinstance(error, httpx.ConnectError | httpx.TimeoutException | httpx.ProxyError):
        return (
            f"Cannot reach {endpoint} for {reference.repo}: {detail}",
            "Check the network, the proxy settings and HF_ENDPOINT, or use a local file",
        )
    if isinstance(error, ValueError | httpx.InvalidURL | httpx.UnsupportedProtocol):
        return (
            f"{endpoint} does not answer like a Hugging Face hub: {detail}",
            "Check HF_ENDPOINT, and whether the network wants you to sign in",
        )
    return (
        f"The download of {reference.repo} broke off: {detail}",
        "Run the command again; finished files are kept",
    )


def _refusal(
    error: errors.HfHubHTTPError, reference: HubReference, endpoint: str
) -> tuple[str, str]:
    repo, status = reference.repo, error.response.status_code
    if isinstance(error, errors.GatedRepoError):
        return f"{repo} is gated", f"Accept its terms at {endpoint}/{repo}, then {_LOG_IN}"
    if isinstance(error, errors.RevisionNotFoundError):
        return (
            f"{repo} has no revision {reference.revision}",
            "Name a branch, a tag or a commit that it has",
        )
    if "Invalid credentials" in error.response.headers.get("X-Error-Message", ""):
        return f"{endpoint} rejected the access token", f"Make a new one, then {_LOG_IN}"
    # To a stranger, the hub answers 401 for missing and private repositories alike.
    if status in (401, 404):
        return (
            f"{repo} was not found on {endpoint}, nor as a local path",
            f"Check the spelling. If it is private, {_LOG_IN}",
        )
    if status == 429 or isinstance(error, errors.EgressLimitError):
        return (
            f"{endpoint} is rate-limiting this machine",
            f"Wait a few minutes. For a higher limit, {_LOG_IN}",
        )
    if status == 403:
        return (
            f"{endpoint} refused access to {repo} (HTTP 403)",
            "Check that your token may read it, and that no proxy or mirror blocks it",
        )
    return f"{endpoint} failed to serve {repo} (HTTP {status})", "Try again in a few minutes"
