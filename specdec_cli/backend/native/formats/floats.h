// Weights that are not quantized. Their inputs are not rounded either.
#pragma once

#include "kernel/groups.h"

namespace specdec {
namespace {

struct F32 : Layout<16, 64> {
    using Group = FloatGroup;
    Panel block;
    explicit F32(Panel panel) : block(panel) {}

    void unpack(size_t index, Group& group) const {
        UNROLLED for (int i = 0; i < 8; i++) group.weights[i] = as_floats(block[8 * index + i]);
    }
};

struct F16 : Layout<32, 64> {
    using Group = FloatGroup;
    Panel block;
    explicit F16(Panel panel) : block(panel) {}

    void unpack(size_t index, Group& group) const {
        UNROLLED for (int i = 0; i < 4; i++) {
            split_halves(block[4 * index + i], group.weights[2 * i], group.weights[2 * i + 1]);
        }
    }
};

struct BF16 : Layout<32, 64> {
    using Group = FloatGroup;
    Panel block;
    explicit BF16(Panel panel) : block(panel) {}

    void unpack(size_t index, Group& group) const {
        UNROLLED for (int i = 0; i < 4; i++) {
            group.weights[2 * i] = as_floats(block[4 * index + i] << 16);
            group.weights[2 * i + 1] = as_floats(block[4 * index + i] & 0xFFFF0000u);
        }
    }
};

}  // namespace
}  // namespace specdec
