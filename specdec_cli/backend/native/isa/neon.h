// The vectors of 64-bit Arm. isa/scalar.cpp says what each function is for.
#pragma once

#include <arm_neon.h>

#include <cstring>

#ifdef __APPLE__
#include <sys/sysctl.h>
#else
#include <sys/auxv.h>
#endif

#include "kernels.h"

namespace specdec {
namespace {

constexpr int LANES = 4, REGISTERS = 32;
constexpr int VALUE_VECTORS = 4;
using Floats = float __attribute__((vector_size(16)));
using Words = uint32_t __attribute__((vector_size(16)));

// Linux reports a feature as a bit, and macOS under a name.
inline bool has_feature([[maybe_unused]] int word, [[maybe_unused]] int bit,
                        [[maybe_unused]] const char* name) {
#ifdef __APPLE__
    int found = 0;
    size_t size = sizeof found;
    return sysctlbyname(name, &found, &size, nullptr, 0) == 0 && found;
#else
    return getauxval(word == 1 ? AT_HWCAP : AT_HWCAP2) >> bit & 1;
#endif
}

inline uint8x16_t load_128(const void* from) { return vld1q_u8(static_cast<const uint8_t*>(from)); }

inline Floats splat(float value) { return vdupq_n_f32(value); }
inline Floats fused(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
inline Floats to_floats(Words whole) { return vcvtq_f32_s32(int32x4_t(whole)); }
inline Words to_words(Floats positive) { return vcvtq_u32_f32(positive); }
inline Floats from_halves(uint16x4_t bits) { return vcvt_f32_f16(vreinterpret_f16_u16(bits)); }

inline Floats load_halves(const void* from) {
    return from_halves(vreinterpret_u16_u8(vld1_u8(static_cast<const uint8_t*>(from))));
}

inline Words load_bytes(const char* from) {
    uint32_t four;
    std::memcpy(&four, from, sizeof four);
    return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four))));
}

inline void split_halves(Words pairs, Floats& low, Floats& high) {
    low = from_halves(vmovn_u32(pairs));
    high = from_halves(vshrn_n_u32(pairs, 16));
}

inline Words look_up(const uint8_t* table, Words nibbles) {
    return Words(vqtbl1q_u8(load_128(table), uint8x16_t(nibbles)));
}

inline Words low_halves(Words a, Words b) {
    return Words(vzip1q_u64(uint64x2_t(a), uint64x2_t(b)));
}

inline Words high_halves(Words a, Words b) {
    return Words(vzip2q_u64(uint64x2_t(a), uint64x2_t(b)));
}

inline void transpose(const char* first, size_t stride, Words* out) {
    Words rows[4];
    UNROLLED for (int i = 0; i < 4; i++) rows[i] = Words(load_128(first + i * stride));
    const Words a = vzip1q_u32(rows[0], rows[1]), b = vzip1q_u32(rows[2], rows[3]);
    const Words c = vzip2q_u32(rows[0], rows[1]), d = vzip2q_u32(rows[2], rows[3]);
    out[0] = low_halves(a, b);
    out[1] = high_halves(a, b);
    out[2] = low_halves(c, d);
    out[3] = high_halves(c, d);
}

inline float round_inputs(const float* values, int8_t* rounded, int sums[2][2]) {
    Floats loaded[8];
    Floats sizes = {};
    UNROLLED for (int i = 0; i < 8; i++) {
        loaded[i] = vld1q_f32(values + 4 * i);
        sizes = vmaxq_f32(sizes, vabsq_f32(loaded[i]));  // A NaN wins.
    }
    const float most = vmaxvq_f32(sizes), factor = most > 1e-30f ? 127 / most : 0;

    UNROLLED for (int half = 0; half < 2; half++) {
        int16x8_t whole[4];
        UNROLLED for (int i = 0; i < 4; i++) {
            whole[i] = int16x8_t(vcvtnq_s32_f32(loaded[4 * half + i] * factor));
        }
        const int8x16_t bytes = vuzp1q_s8(int8x16_t(vuzp1q_s16(whole[0], whole[1])),
                                          int8x16_t(vuzp1q_s16(whole[2], whole[3])));
        vst1q_s8(rounded + 16 * half, bytes);
        const int16x8_t pairs = vpaddlq_s8(bytes);
        sums[half][0] = vaddv_s16(vmovn_s32(int32x4_t(pairs)));
        sums[half][1] = vaddv_s16(vshrn_n_s32(int32x4_t(pairs), 16));
    }
    return most / 127;
}

// Arm multiplies signed bytes. Small weights pass for those as they are, and wide ones are centred.
template <int OFFSET>
struct Dot {
    using Weights = int8x16_t;
    static constexpr bool WIDE = OFFSET == 128, STARTS = OFFSET && !WIDE;
    static Weights weights(Words bytes) { return Weights(WIDE ? bytes ^ 0x80808080u : bytes); }
    static int32_t start(int first_sum, int last_sum) { return -OFFSET * (first_sum + last_sum); }

    // One load serves four words. The instruction picks among them by a constant.
    static INLINED Words add(Words sum, Weights bytes, const int8_t* inputs, int word) {
        const int8x16_t four = vld1q_s8(inputs + word / 4 * 16);
        if (word % 4 == 0) return Words(vdotq_laneq_s32(int32x4_t(sum), bytes, four, 0));
        if (word % 4 == 1) return Words(vdotq_laneq_s32(int32x4_t(sum), bytes, four, 1));
        if (word % 4 == 2) return Words(vdotq_laneq_s32(int32x4_t(sum), bytes, four, 2));
        return Words(vdotq_laneq_s32(int32x4_t(sum), bytes, four, 3));
    }
    static Floats finish(Words sum) { return to_floats(sum); }
};

}  // namespace
}  // namespace specdec
