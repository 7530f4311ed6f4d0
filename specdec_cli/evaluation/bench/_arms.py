"""The things that a benchmark compares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from specdec_cli._errors import BadInput
from specdec_cli.config._settings import PLAIN, Settings
from specdec_cli.evaluation.bench._server import Server

PLAIN_ARM = "plain"
CONTROL_ARM = "plain again"
STOCK_ARM = "plain --no-bit-exact"

# "stock" is plain decoding on whatever kernels are fastest. It is a reference, and gets no row.
Kind = Literal["plain", "control", "speculative", "server", "stock"]


@dataclass(frozen=True)
class Arm:
    name: str
    kind: Kind
    settings: Settings
    server: Server | None = None


def plain_of(settings: Settings) -> Settings:
    return settings.changed(draft=PLAIN, draft_tokens="auto", accept="exact")


def stock_of(settings: Settings) -> Settings:
    return plain_of(settings).changed(bit_exact=False)


def own_arms(candidates: Sequence[Settings], draft_name: Callable[[Settings], str]) -> list[Arm]:
    """Plain decoding first, then an arm for each different candidate."""
    plain = plain_of(candidates[0])
    arms = [Arm(PLAIN_ARM, "plain", plain)]
    for settings in candidates:
        if settings.draft == (PLAIN,):
            arm = Arm(CONTROL_ARM, "control", plain)
        else:
            name = _unused(_name(settings, draft_name(settings)), arms)
            arm = Arm(name, "speculative", settings)
        if all(arm.settings != other.settings for other in arms[1:]):
            arms.append(arm)
    return arms


def server_arms(servers: Sequence[Server], own: Sequence[Arm]) -> list[Arm]:
    """A server that is named like one of our own arms, such as `plain`, gets a suffix."""
    taken = {STOCK_ARM, *(arm.name for arm in own)}
    names = [
        f"{server.name} (server)" if server.name in taken else server.name for server in servers
    ]
    check_names(names)
    return [
        Arm(name, "server", own[0].settings, server)
        for name, server in zip(names, servers, strict=True)
    ]


def check_names(servers: Sequence[str]) -> None:
    for name in servers:
        if servers.count(name) > 1:
            raise BadInput(f"--server names {name} twice. Give each server its own name.")


def _name(settings: Settings, draft: str) -> str:
    """Baselines find an arm by this name, so it does not depend on the other arms."""
    words = [draft, f"k={settings.draft_tokens}"]
    if settings.uses_draft_model and not settings.lookup:
        words.append("no-lookup")
    if settings.accept == "threshold":
        words.append(f"threshold={settings.threshold:g}")
    elif settings.accept != "exact":
        words.append(settings.accept)
    return " ".join(words)


def _unused(name: str, arms: Sequence[Arm]) -> str:
    taken = {arm.name for arm in arms}
    options = (name if copy == 1 else f"{name} #{copy}" for copy in range(1, len(arms) + 2))
    return next(option for option in options if option not in taken)
