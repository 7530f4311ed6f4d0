// Lets isa/avx512.cpp and isa/avxvnni.cpp run on a processor with only AVX2. When this is included
// first, SIMDe's plain code stands in for each instruction that the processor lacks.
#pragma once

#include <cpuid.h>
#include <immintrin.h>

#include <algorithm>
#include <cstring>

#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512BW_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// SIMDe 0.7 lacks these four conversions.
using SixteenBytes = uint8_t __attribute__((vector_size(16)));
#define _mm512_cvtepi32_ps(whole) __builtin_convertvector(__v16si(whole), __v16sf)
#define _mm512_cvttps_epi32(values) __builtin_convertvector(values, __v16si)
#define _mm512_cvtepu8_epi32(bytes) __builtin_convertvector(SixteenBytes(bytes), __v16si)
#define _mm512_cvtph_ps sixteen_halves

static inline __m512 sixteen_halves(__m256i halves) {
    const __m256 parts[2] = {_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
                             _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))};
    __m512 joined;
    std::memcpy(&joined, parts, sizeof joined);
    return joined;
}

// The one `asm` statement of each file is VNNI's dot product.
template <class Words, class Inputs>
static inline Words dot_product(Words sum, Words bytes, Inputs four) {
    if constexpr (sizeof(Words) == 64) {
        return Words(simde_mm512_dpbusd_epi32(Inputs(sum), Inputs(bytes), four));
    } else {
        return Words(simde_mm256_dpbusd_epi32(Inputs(sum), Inputs(bytes), four));
    }
}
#define asm(...) sum = dot_product(sum, bytes, four)

#define __builtin_cpu_supports(feature) true
#define __get_cpuid_count(leaf, subleaf, a, b, c, d) (*(a) = bit_AVXVNNI)
