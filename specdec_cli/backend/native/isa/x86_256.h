// The vectors of AVX2 and AVX-VNNI. isa/scalar.cpp says what each function is for.
#pragma once

#include "isa/x86.h"

namespace specdec {
namespace {

constexpr int LANES = 8, REGISTERS = 16;
constexpr int VALUE_VECTORS = 2;
using Floats = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));

inline Floats splat(float value) { return _mm256_set1_ps(value); }
inline Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats to_floats(Words whole) { return _mm256_cvtepi32_ps(__m256i(whole)); }
inline Words to_words(Floats positive) { return Words(_mm256_cvttps_epi32(positive)); }
inline Floats load_halves(const void* from) { return _mm256_cvtph_ps(load_128(from)); }

inline Words load_bytes(const char* from) {
    return Words(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}

inline void split_halves(Words pairs, Floats& low, Floats& high) {
    const __m128i order = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    const __m256i sorted = _mm256_permute4x64_epi64(
        _mm256_shuffle_epi8(__m256i(pairs), _mm256_broadcastsi128_si256(order)), 0xD8);
    low = _mm256_cvtph_ps(_mm256_castsi256_si128(sorted));
    high = _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1));
}

inline Words look_up(const uint8_t* table, Words nibbles) {
    return Words(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(table)), __m256i(nibbles)));
}

inline void transpose(const char* first, size_t stride, Words* out) {
    __m256i rows[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        rows[i] =
            _mm256_set_m128i(load_128(first + (i + 4) * stride), load_128(first + i * stride));
    }
    const __m256i a = _mm256_unpacklo_epi32(rows[0], rows[1]);
    const __m256i b = _mm256_unpacklo_epi32(rows[2], rows[3]);
    const __m256i c = _mm256_unpackhi_epi32(rows[0], rows[1]);
    const __m256i d = _mm256_unpackhi_epi32(rows[2], rows[3]);
    out[0] = Words(_mm256_unpacklo_epi64(a, b));
    out[1] = Words(_mm256_unpackhi_epi64(a, b));
    out[2] = Words(_mm256_unpacklo_epi64(c, d));
    out[3] = Words(_mm256_unpackhi_epi64(c, d));
}

}  // namespace
}  // namespace specdec
