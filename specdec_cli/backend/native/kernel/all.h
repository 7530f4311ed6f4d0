// Included by each instruction set, after it has defined its vectors.
#pragma once

#include "formats/codebooks.h"
#include "formats/floats.h"
#include "formats/grids.h"
#include "formats/k_quants.h"
#include "formats/plain_quants.h"
#include "kernel/attention.h"
#include "kernel/product.h"

namespace specdec {
namespace {

const Product* product_for(Type type) {
#define COVER(FORMAT) \
    if (type == Type::FORMAT) return &Kernel<FORMAT>::PRODUCT
    COVER(Q8_0);
    COVER(Q4_0);
    COVER(Q4_1);
    COVER(Q5_0);
    COVER(Q5_1);
    COVER(Q2_K);
    COVER(Q3_K);
    COVER(Q4_K);
    COVER(Q5_K);
    COVER(Q6_K);
    COVER(IQ2_XXS);
    COVER(IQ2_XS);
    COVER(IQ2_S);
    COVER(IQ3_XXS);
    COVER(IQ3_S);
    COVER(IQ4_NL);
    COVER(IQ4_XS);
    COVER(MXFP4);
    COVER(F16);
    COVER(BF16);
    COVER(F32);
#undef COVER
    return nullptr;
}

constexpr Kernels KERNELS = {product_for, attend, &grids};

}  // namespace
}  // namespace specdec

// The test for a processor's instructions must not use them itself.
#ifdef __x86_64__
#define ON_ANY_PROCESSOR __attribute__((target("no-sse3")))
#else
#define ON_ANY_PROCESSOR
#endif

// Exports `specdec_kernels_NAME`, which returns null on a processor that cannot run them.
#define KERNELS_IF(NAME, RUNS)                                       \
    EXPORTED ON_ANY_PROCESSOR const void* specdec_kernels_##NAME() { \
        using namespace specdec;                                     \
        return (RUNS) ? &KERNELS : nullptr;                          \
    }
