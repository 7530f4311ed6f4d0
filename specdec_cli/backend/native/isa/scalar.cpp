// The portable reference, with one lane. It also defines what an instruction set must provide.
// Another one is a file like this, and a row in the table of _build.py.
#include <cmath>
#include <cstring>

#include "kernels.h"

namespace specdec {
namespace {

constexpr int LANES = 1, REGISTERS = 32;
constexpr int VALUE_VECTORS = 4;  // Of a head's values, for each of four queries, in registers.
using Floats = float;
using Words = uint32_t;

inline Floats splat(float value) { return value; }
inline Floats fused(Floats a, Floats b, Floats c) { return std::fma(a, b, c); }
inline Floats to_floats(Words whole) { return static_cast<float>(static_cast<int32_t>(whole)); }
inline Words to_words(Floats positive) { return static_cast<Words>(positive); }
inline Words load_bytes(const char* from) { return static_cast<uint8_t>(*from); }

inline float from_half(uint32_t bits) {
    const uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
    const uint32_t wide = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    float size = static_cast<float>(fraction) * 0x1p-24f;
    if (exponent) std::memcpy(&size, &wide, sizeof size);
    return bits & 0x8000 ? -size : size;
}

inline Floats load_halves(const void* from) {
    uint16_t bits;
    std::memcpy(&bits, from, sizeof bits);
    return from_half(bits);
}

inline void split_halves(Words pairs, Floats& low, Floats& high) {
    low = from_half(pairs & 0xFFFF);
    high = from_half(pairs >> 16);
}

// Each byte of `nibbles` picks one of sixteen.
inline Words look_up(const uint8_t* table, Words nibbles) {
    Words found = 0;
    for (int shift = 0; shift < 32; shift += 8) {
        found |= Words{table[nibbles >> shift & 15]} << shift;
    }
    return found;
}

// Four words from each of LANES rows, so that a lane is a row.
inline void transpose(const char* first, size_t, Words* out) { std::memcpy(out, first, 16); }

// Rounds 32 values to bytes, and returns the size of a step. Each half has two `sums`: of the
// first and of the last two bytes of its words.
inline float round_inputs(const float* values, int8_t* rounded, int sums[2][2]) {
    float most = 0;
    for (int i = 0; i < 32; i++) most = std::fmax(most, std::fabs(values[i]));
    const float factor = most > 1e-30f ? 127 / most : 0;
    sums[0][0] = sums[0][1] = sums[1][0] = sums[1][1] = 0;
    for (int i = 0; i < 32; i++) {
        const float nearest = std::nearbyint(values[i] * factor);
        if (std::isnan(nearest)) most = nearest;
        rounded[i] = static_cast<int8_t>(std::isnan(nearest) ? 0 : nearest);
        sums[i / 16][i / 2 % 2] += rounded[i];
    }
    return most / 127;
}

// Exact sums of (weight byte - OFFSET) * input byte. With an OFFSET of 128 the weight bytes may be
// anything, and with 64 they are under 128. With less, the sums over the first and over the last
// two bytes of the words each fit 16 bits.
template <int OFFSET>
struct Dot {
    using Weights = Words;
    static constexpr bool STARTS = OFFSET;  // Whether a sum begins at `start`, or at zero.
    static Weights weights(Words bytes) { return bytes; }
    static int32_t start(int first_sum, int last_sum) { return -OFFSET * (first_sum + last_sum); }
    static Words add(Words sum, Weights bytes, const int8_t* inputs, int word) {
        for (int i = 0; i < 4; i++) sum += (bytes >> 8 * i & 255) * inputs[4 * word + i];
        return sum;
    }
    static Floats finish(Words sum) { return to_floats(sum); }
};

}  // namespace
}  // namespace specdec

#include "kernel/all.h"

KERNELS_IF(scalar, true)
