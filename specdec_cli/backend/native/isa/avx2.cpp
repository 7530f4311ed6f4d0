// AVX2 with FMA and F16C. isa/scalar.cpp says what each function is for.
#include "isa/x86.h"

namespace specdec {
namespace {

constexpr int LANES = 8;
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

// Keeps the compiler from regrouping a sum into a tree, which would not fit the registers.
inline Words settled(__m256i sum) {
    asm("" : "+x"(sum));
    return Words(sum);
}

inline __m256i widen(__m256i pairs) { return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)); }

// Sums stay in 16 bits. They may wrap on the way, since the result fits.
template <int OFFSET, bool WIDE>
struct Dot {
    using Weights = __m256i;
    static Weights weights(Words bytes) { return __m256i(bytes); }
    static int32_t start(int first_sum, int last_sum) {
        const uint32_t first = static_cast<uint16_t>(-OFFSET * first_sum);
        return static_cast<int32_t>(first | static_cast<uint32_t>(-OFFSET * last_sum) << 16);
    }
    static Words add(Words sum, Weights bytes, Words inputs) {
        return settled(
            _mm256_add_epi16(__m256i(sum), _mm256_maddubs_epi16(bytes, __m256i(inputs))));
    }
    static Floats finish(Words sum) { return _mm256_cvtepi32_ps(widen(__m256i(sum))); }
};

// Two products of whole bytes would saturate, so the weight's sign moves to the input.
template <>
struct Dot<128, true> {
    struct Weights {
        __m256i sign, size;
    };
    static Weights weights(Words bytes) {
        const __m256i centred = __m256i(bytes ^ 0x80808080u);
        return {centred, _mm256_abs_epi8(centred)};
    }
    static int32_t start(int, int) { return 0; }
    static Words add(Words sum, const Weights& bytes, Words inputs) {
        const __m256i turned = _mm256_sign_epi8(__m256i(inputs), bytes.sign);
        return settled(
            _mm256_add_epi32(__m256i(sum), widen(_mm256_maddubs_epi16(bytes.size, turned))));
    }
    static Floats finish(Words sum) { return to_floats(sum); }
};

}  // namespace
}  // namespace specdec

#include "kernel/all.h"

const specdec::Kernels specdec::AVX2 = {product_for, attend};
