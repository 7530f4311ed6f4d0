"""Fits the prior odds of each kind of guess to recordings, by logistic regression."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from specdec_cli.drafting import _odds
from specdec_cli.drafting._lookup import Lookup

from .recording import Recording

_NEWTON_STEPS = 20
_RIDGE = 1.0  # Keeps a weight finite where its feature never saw a miss.

Example = tuple[_odds.Features, bool]


def fitted_odds(recordings: Sequence[Recording]) -> dict[str, _odds.Features | float]:
    """By their names in drafting/_constants.py."""
    examples: dict[str, list[Example]] = defaultdict(list)
    for recording in recordings:
        for name, example in _examples(recording):
            examples[name].append(example)
    usual = round(fmean(right for _, right in examples["DRAFT_ODDS"]), 2)
    return {"USUAL_CHANCE": usual, **{name: regress(each) for name, each in examples.items()}}


def log_loss(recordings: Sequence[Recording], odds: Mapping[str, Any]) -> float:
    """How badly these odds foretell the recorded guesses, in nats a guess."""
    return fmean(
        np.logaddexp(0, np.dot(odds[name], features) * (-1 if right else 1))
        for recording in recordings
        for name, (features, right) in _examples(recording)
    )


def regress(examples: Sequence[Example]) -> _odds.Features:
    features = np.array([each for each, _ in examples])  # (example, feature)
    right = np.array([each for _, each in examples])
    weights, ridge = np.zeros(features.shape[1]), _RIDGE * np.eye(features.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = 1 / (1 + np.exp(-features @ weights))
        curvature = features.T * (chances * (1 - chances)) @ features + ridge
        weights += np.linalg.solve(curvature, features.T @ (right - chances) - ridge @ weights)
    return tuple(round(weight, 2) for weight in weights.tolist())


def _examples(recording: Recording) -> Iterator[tuple[str, Example]]:
    lookup, text = Lookup(), list(recording.prompt)
    for token, guess, certainty in zip(
        recording.answer, recording.guesses, recording.certainties, strict=True
    ):
        lookup.read(text)
        text.append(token)
        found, length = lookup.match([], 1)
        agreeing = length if found == [guess] else 0
        dissenting = length if found and not agreeing else 0
        yield "DRAFT_ODDS", (_odds.draft_features(certainty, agreeing, dissenting), guess == token)
        if found:
            yield "LOOKUP_ODDS", (_odds.lookup_features(length), found == [token])
        if dissenting:
            features = _odds.overruling_features(length, certainty)
            yield "OVERRULING_ODDS", (features, found == [token])
