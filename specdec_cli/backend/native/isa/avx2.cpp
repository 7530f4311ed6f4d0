// AVX2 with FMA and F16C.
#include "isa/x86_256.h"

namespace specdec {
namespace {

// Keeps the compiler from regrouping a sum into a tree, which would not fit the registers.
inline Words settled(__m256i sum) {
    asm("" : "+x"(sum));
    return Words(sum);
}

inline __m256i widen(__m256i pairs) { return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)); }

// Sums stay in 16 bits. They may wrap on the way, since the result fits.
template <int OFFSET>
struct Dot {
    using Weights = __m256i;
    static constexpr bool STARTS = OFFSET;
    static Weights weights(Words bytes) { return __m256i(bytes); }
    static int32_t start(int first_sum, int last_sum) {
        const uint32_t first = static_cast<uint16_t>(-OFFSET * first_sum);
        return static_cast<int32_t>(first | static_cast<uint32_t>(-OFFSET * last_sum) << 16);
    }
    static Words add(Words sum, Weights bytes, const int8_t* inputs, int word) {
        const __m256i four = _mm256_set1_epi32(word_of(inputs, word));
        return settled(_mm256_add_epi16(__m256i(sum), _mm256_maddubs_epi16(bytes, four)));
    }
    static Floats finish(Words sum) { return _mm256_cvtepi32_ps(widen(__m256i(sum))); }
};

// Two products of 7-bit weights just fit 16 bits.
template <>
struct Dot<64> {
    using Weights = __m256i;
    static constexpr bool STARTS = true;
    static Weights weights(Words bytes) { return __m256i(bytes); }
    static int32_t start(int first_sum, int last_sum) { return -64 * (first_sum + last_sum); }
    static Words add(Words sum, Weights bytes, const int8_t* inputs, int word) {
        const __m256i four = _mm256_set1_epi32(word_of(inputs, word));
        return settled(_mm256_add_epi32(__m256i(sum), widen(_mm256_maddubs_epi16(bytes, four))));
    }
    static Floats finish(Words sum) { return to_floats(sum); }
};

// Two products of whole bytes would saturate, so the weight's sign moves to the input.
template <>
struct Dot<128> {
    struct Weights {
        __m256i sign, size;
    };
    static constexpr bool STARTS = false;
    static Weights weights(Words bytes) {
        const __m256i centred = __m256i(bytes ^ 0x80808080u);
        return {centred, _mm256_abs_epi8(centred)};
    }
    static int32_t start(int, int) { return 0; }
    static Words add(Words sum, const Weights& bytes, const int8_t* inputs, int word) {
        const __m256i turned =
            _mm256_sign_epi8(_mm256_set1_epi32(word_of(inputs, word)), bytes.sign);
        return settled(
            _mm256_add_epi32(__m256i(sum), widen(_mm256_maddubs_epi16(bytes.size, turned))));
    }
    static Floats finish(Words sum) { return to_floats(sum); }
};

}  // namespace
}  // namespace specdec

#include "kernel/all.h"

KERNELS_IF(avx2, HAS("avx2") && HAS("fma"))
