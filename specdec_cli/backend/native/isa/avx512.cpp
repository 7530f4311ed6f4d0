// AVX-512 with VNNI. isa/scalar.cpp says what each function is for.
#include "isa/x86.h"

namespace specdec {
namespace {

constexpr int LANES = 16, REGISTERS = 32;
constexpr int VALUE_VECTORS = 4;
using Floats = float __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));

inline Floats splat(float value) { return _mm512_set1_ps(value); }
inline Floats fused(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Floats to_floats(Words whole) { return _mm512_cvtepi32_ps(__m512i(whole)); }
inline Words to_words(Floats positive) { return Words(_mm512_cvttps_epi32(positive)); }
inline Words load_bytes(const char* from) { return Words(_mm512_cvtepu8_epi32(load_128(from))); }

inline Floats load_halves(const void* from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(static_cast<const __m256i*>(from)));
}

inline void split_halves(Words pairs, Floats& low, Floats& high) {
    const __m512i order =
        _mm512_set_epi16(31, 29, 27, 25, 23, 21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1,  //
                         30, 28, 26, 24, 22, 20, 18, 16, 14, 12, 10, 8, 6, 4, 2, 0);
    const __m512i sorted = _mm512_permutexvar_epi16(order, __m512i(pairs));
    low = _mm512_cvtph_ps(_mm512_castsi512_si256(sorted));
    high = _mm512_cvtph_ps(_mm512_extracti64x4_epi64(sorted, 1));
}

inline Words look_up(const uint8_t* table, Words nibbles) {
    return Words(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_128(table)), __m512i(nibbles)));
}

inline void transpose(const char* first, size_t stride, Words* out) {
    __m512i rows[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        rows[i] = _mm512_castsi128_si512(load_128(first + i * stride));
        rows[i] = _mm512_inserti32x4(rows[i], load_128(first + (i + 4) * stride), 1);
        rows[i] = _mm512_inserti32x4(rows[i], load_128(first + (i + 8) * stride), 2);
        rows[i] = _mm512_inserti32x4(rows[i], load_128(first + (i + 12) * stride), 3);
    }
    const __m512i a = _mm512_unpacklo_epi32(rows[0], rows[1]);
    const __m512i b = _mm512_unpacklo_epi32(rows[2], rows[3]);
    const __m512i c = _mm512_unpackhi_epi32(rows[0], rows[1]);
    const __m512i d = _mm512_unpackhi_epi32(rows[2], rows[3]);
    out[0] = Words(_mm512_unpacklo_epi64(a, b));
    out[1] = Words(_mm512_unpackhi_epi64(a, b));
    out[2] = Words(_mm512_unpacklo_epi64(c, d));
    out[3] = Words(_mm512_unpackhi_epi64(c, d));
}

template <int OFFSET>
struct Dot {
    using Weights = Words;
    static constexpr bool STARTS = OFFSET;
    static Weights weights(Words bytes) { return bytes; }
    static int32_t start(int first_sum, int last_sum) { return -OFFSET * (first_sum + last_sum); }
    static Words add(Words sum, Weights bytes, const int8_t* inputs, int word) {
        const __m512i four = _mm512_set1_epi32(word_of(inputs, word));
        // With the intrinsic, GCC copies the sum to another register and back at every step.
        asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(bytes), "v"(four));
        return sum;
    }
    static Floats finish(Words sum) { return to_floats(sum); }
};

}  // namespace
}  // namespace specdec

#include "kernel/all.h"

KERNELS_IF(avx512, HAS("avx512bw") && HAS("avx512vl") && HAS("avx512dq") && HAS("avx512vnni"))
