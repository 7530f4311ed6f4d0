// Included by each instruction set, after it has defined its vectors.
#pragma once

#include "formats/codebooks.h"
#include "formats/floats.h"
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
    COVER(Q5_0);
    COVER(Q4_K);
    COVER(Q5_K);
    COVER(Q6_K);
    COVER(IQ4_NL);
    COVER(IQ4_XS);
    COVER(MXFP4);
    COVER(F16);
    COVER(BF16);
    COVER(F32);
#undef COVER
    return nullptr;
}

}  // namespace
}  // namespace specdec
