// AVX2 with VNNI's dot products, as on Intel's laptops and desktops since Alder Lake.
#include <cpuid.h>

#include "isa/x86_256.h"

namespace specdec {
namespace {

template <int OFFSET>
struct Dot {
    using Weights = Words;
    static constexpr bool STARTS = OFFSET;
    static Weights weights(Words bytes) { return bytes; }
    static int32_t start(int first_sum, int last_sum) { return -OFFSET * (first_sum + last_sum); }
    static Words add(Words sum, Weights bytes, const int8_t* inputs, int word) {
        const __m256i four = _mm256_set1_epi32(word_of(inputs, word));
        // Without the prefix this would be AVX-512's encoding. See avx512.cpp for why it is asm.
        asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(bytes), "x"(four));
        return sum;
    }
    static Floats finish(Words sum) { return to_floats(sum); }
};

// Older compilers' `__builtin_cpu_supports` does not know this one.
bool has_vnni() {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVXVNNI);
}

}  // namespace
}  // namespace specdec

#include "kernel/all.h"

KERNELS_IF(avxvnni, HAS("avx2") && HAS("fma") && has_vnni())
