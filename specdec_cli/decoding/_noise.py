"""Noise that depends only on the seed, the position, the stream and the token.

It is SplitMix64. Changing it would change every seeded output.
"""

import numpy as np
from numpy.typing import NDArray

# One token in this many has high noise. That of every other is under 1 - 1 / HIGH_NOISE_ODDS.
HIGH_NOISE_ODDS = 256
_HIGH_BITS = np.uint64(2**64 - 2**64 // HIGH_NOISE_ODDS)
_WORD = 2**64 - 1
_GOLDEN = 0x9E3779B97F4A7C15
_MIX_STEPS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LAST_SHIFT = 31
_CHUNK = 2**14  # Tokens whose bits stay in the processor's cache.
_CHUNK_STEPS = np.arange(1, _CHUNK + 1, dtype=np.uint64) * _GOLDEN


def key_of(seed: int, position: int, stream: int) -> int:
    return _mix(_mix(_mix(seed + _GOLDEN) + position) + stream)


def uniform(tokens: NDArray[np.intp], key: int) -> NDArray[np.float64]:
    """Return each token's noise, which lies between 0 and 1."""
    bits = _bits(tokens, key)
    bits ^= bits >> _LAST_SHIFT
    return ((bits >> 12).astype(np.float64) + 0.5) / 2.0**52


def is_high(among: NDArray[np.bool_], key: int) -> NDArray[np.bool_]:
    """Flag the tokens of `among` whose noise is high.

    Only the top bits decide that, so the last shift, which leaves them alone, is skipped.
    """
    size = len(among)
    found = np.zeros(size, np.bool_)
    if np.count_nonzero(among) < size // 4:
        tokens = np.flatnonzero(among)
        found[tokens[_bits(tokens, key) >= _HIGH_BITS]] = True
        return found
    for start in range(0, size, _CHUNK):
        bits = _stirred(_CHUNK_STEPS[: size - start] + (start * _GOLDEN + key & _WORD))
        np.greater_equal(bits, _HIGH_BITS, out=found[start : start + _CHUNK])
    return found & among


def _bits(tokens: NDArray[np.intp], key: int) -> NDArray[np.uint64]:
    return _stirred(tokens.astype(np.uint64) * _GOLDEN + (_GOLDEN + key & _WORD))


def _stirred(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for shift, factor in _MIX_STEPS:
        bits ^= bits >> shift
        bits *= factor
    return bits


def _mix(bits: int) -> int:
    bits &= _WORD
    for shift, factor in _MIX_STEPS:
        bits = (bits ^ (bits >> shift)) * factor & _WORD
    return bits ^ (bits >> _LAST_SHIFT)
