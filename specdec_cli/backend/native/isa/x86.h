// What all of x86 does alike. isa/scalar.cpp says what each function is for.
#pragma once

// GCC 12 warns about the undefined vectors in its own headers.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstring>

#include "kernels.h"

#define HAS __builtin_cpu_supports

namespace specdec {
namespace {

inline __m128i load_128(const void* from) {
    return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

inline int32_t word_of(const int8_t* bytes, int word) {
    int32_t found;
    std::memcpy(&found, bytes + 4 * word, sizeof found);
    return found;
}

inline float round_inputs(const float* values, int8_t* rounded, int sums[2][2]) {
    __m256 loaded[4];
    __m256i sizes = _mm256_setzero_si256();  // Compared as integers, so that a NaN wins.
    UNROLLED for (int i = 0; i < 4; i++) {
        loaded[i] = _mm256_loadu_ps(values + 8 * i);
        sizes = _mm256_max_epi32(sizes, __m256i(loaded[i]) & _mm256_set1_epi32(0x7FFFFFFF));
    }
    __m128i top = _mm_max_epi32(_mm256_castsi256_si128(sizes), _mm256_extracti128_si256(sizes, 1));
    top = _mm_max_epi32(top, _mm_shuffle_epi32(top, 0x4E));
    const float most = __m128(_mm_max_epi32(top, _mm_shuffle_epi32(top, 0xB1)))[0];
    const float factor = most > 1e-30f ? 127 / most : 0;

    __m256i whole[4];
    UNROLLED for (int i = 0; i < 4; i++) whole[i] = _mm256_cvtps_epi32(loaded[i] * factor);
    const __m256i mixed = _mm256_packs_epi16(_mm256_packs_epi32(whole[0], whole[1]),
                                             _mm256_packs_epi32(whole[2], whole[3]));
    const __m256i bytes =
        _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(rounded), bytes);

    __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes);
    pairs = _mm256_add_epi16(pairs, _mm256_shuffle_epi32(pairs, 0x4E));
    pairs = _mm256_add_epi16(pairs, _mm256_shuffle_epi32(pairs, 0xB1));
    const int halves[2] = {_mm256_extract_epi32(pairs, 0), _mm256_extract_epi32(pairs, 4)};
    UNROLLED for (int half = 0; half < 2; half++) {
        sums[half][0] = static_cast<int16_t>(halves[half]);
        sums[half][1] = halves[half] >> 16;
    }
    return most / 127;
}

}  // namespace
}  // namespace specdec
