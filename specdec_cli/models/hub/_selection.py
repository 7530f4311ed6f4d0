"""Picks, from the names of a repository's files, those that a reference asks for."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from specdec_cli._errors import BadInput
from specdec_cli.models._reference import DEFAULT_QUANTS, HubReference, Role
from specdec_cli.models.gguf._shards import model_stem, shard_names

_QUANT = re.compile(
    r"(?<![A-Z0-9])(?:UD-)?(?:[IT]?Q[0-9](?:_[A-Z0-9]{1,3})*|(?:BF|FP?)(?:16|32)|(?:MX|NV)FP4(?:_MOE)?)"
    r"(?![A-Z0-9])"
)
_COMPANION = re.compile(r"mmproj|^imatrix|imatrix\.gguf$", re.IGNORECASE)
_HEAD_KINDS = "mtp|eagle3?|dflash|dspark"
_HEAD_TAG = re.compile(rf"({_HEAD_KINDS})(?:-(.+))?", re.IGNORECASE)
_SURELY_HEAD = re.compile(rf"(?:^|/)(?:{_HEAD_KINDS})(?:/|[-_][^/]*$)", re.IGNORECASE)
# Whole models that hold their MTP head are often called X-MTP-Q8_0.gguf or X-Q8_0-mtp.gguf.
_LIKELY_HEAD = re.compile(r"[-_.](?:mtp-|(?i:eagle3|dflash|dspark|it-assistant)[-_.])[^/]*$")


def gguf_models(names: Collection[str]) -> list[str]:
    """The first file of each language model or head, whether or not that shard is present."""
    return sorted(
        {
            shard_names(name)[0]
            for name in names
            if name.lower().endswith(".gguf") and not _COMPANION.search(PurePosixPath(name).name)
        }
    )


def select_gguf(
    names: Collection[str], reference: HubReference, role: Role, *, whole_list: bool = True
) -> list[str]:
    """Every shard of the model asked for. Some of them may be absent from `names`.

    Without `whole_list`, the repository may hold more, so nothing is taken as second best.
    """
    models = gguf_models(names)
    if reference.file:
        shards = shard_names(reference.file)
        if not any(shard in names for shard in shards):
            raise BadInput(
                f"{reference.repo} has no file {reference.file}. "
                f"Its models: {', '.join(models) or 'none in GGUF format'}."
            )
        return shards

    quant = reference.quant
    if asks_for_head := _HEAD_TAG.fullmatch(quant or ""):
        models, quant = _heads(models, asks_for_head[1], reference, role), asks_for_head[2]
    else:
        models = _whole_models(models, reference, role, whole_list)
    wanted = (quant,) if quant else DEFAULT_QUANTS[role][: None if whole_list else 1]
    matches = next(filter(None, (_matching(models, tag) for tag in wanted)), None)
    if not matches and not quant and whole_list:
        matches = _without_mtp(models)[:1]
    if not matches:
        present = sorted({quant_of(name) or name for name in models})
        raise BadInput(
            f"{reference.repo} has no {reference.quant} model. It has {', '.join(present)}. "
            f"Name one as {reference.repo}:QUANT or {reference.repo}/FILE.gguf."
        )
    if len({model_stem(PurePosixPath(name).name).lower() for name in matches}) > 1:
        raise BadInput(
            f"{reference.repo} has several {quant or quant_of(matches[0])} models: "
            f"{', '.join(matches)}. Name one, as in {reference.repo}/{matches[0]}."
        )
    # Some publishers offer the same model both whole and split.
    return min(
        map(shard_names, matches), key=lambda files: (set(files) - set(names) != set(), len(files))
    )


def names_head(reference: HubReference) -> bool:
    """Whether the reference alone shows that it means a draft head."""
    name = reference.file or ""
    return bool(
        _HEAD_TAG.fullmatch(reference.quant or "")
        or _SURELY_HEAD.search(name)
        or _LIKELY_HEAD.search(name)
    )


def quant_of(name: str) -> str | None:
    """The last quantization that a file's path names."""
    found = _QUANT.findall(model_stem(name).upper())
    return _spelled_one_way(found[-1]) if found else None


def _whole_models(
    models: list[str], reference: HubReference, role: Role, whole_list: bool
) -> list[str]:
    """The files that are whole models, or the heads if the repository has nothing else."""
    possible = [name for name in models if not _SURELY_HEAD.search(name)]
    whole = [name for name in possible if not _LIKELY_HEAD.search(name)]
    if whole or not whole_list:
        return whole
    if role == "target" and models and not possible:
        raise _not_a_target(f"{reference.repo} holds only draft heads")
    return possible or models


def _heads(models: list[str], kind: str, reference: HubReference, role: Role) -> list[str]:
    named = [name for name in models if kind.lower() in name.lower()]
    heads = [name for name in named if _SURELY_HEAD.search(name) or _LIKELY_HEAD.search(name)]
    if role == "target":
        if whole := [name for name in named if not _SURELY_HEAD.search(name)]:
            return whole
        raise _not_a_target(f"{reference.repo}:{reference.quant} names a draft head")
    if not heads and len(named) < len(models):
        heads = named
    if not heads:
        raise BadInput(
            f"{reference.repo} has no {kind} head in a file of its own. "
            "For a head inside the target's file, use --draft mtp."
        )
    return heads


def _not_a_target(problem: str) -> BadInput:
    return BadInput(f"{problem}. Give a head as --draft, and a whole model as --target.")


def _matching(models: list[str], tag: str) -> list[str]:
    """The models of that quantization, or else those with `tag` as whole words of the name."""
    tag = _spelled_one_way(tag)
    words = re.compile(rf"(?:^|[-./]){re.escape(tag)}[.-]", re.IGNORECASE)
    matches = (
        [name for name in models if quant_of(name) == tag]
        or [name for name in models if quant_of(name) in (f"UD-{tag}", f"{tag}_MOE")]
        or [name for name in models if words.search(name)]
    )
    return _without_mtp(matches)


def _without_mtp(names: list[str]) -> list[str]:
    """Prefer X-Q8_0.gguf to X-Q8_0-mtp.gguf, which is its head or the same model with a head."""
    return [name for name in names if "mtp" not in name.lower()] or names


def _spelled_one_way(quant: str) -> str:
    return {"FP16": "F16", "FP32": "F32"}.get(quant, quant)
