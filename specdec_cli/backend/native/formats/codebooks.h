// Four bits that pick one of sixteen unevenly spaced values.
#pragma once

#include "kernel/groups.h"

namespace specdec {
namespace {

// Plus 128.
constexpr uint8_t IQ4_VALUES[16] = {1,   24,  45,  63,  79,  93,  106, 118,
                                    129, 141, 153, 166, 181, 197, 217, 241};
// Doubled, plus 12.
constexpr uint8_t FP4_VALUES[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

template <class Group>
INLINED void look_up_group(const uint8_t* table, Panel block, size_t first_word, Group& group) {
    UNROLLED for (int i = 0; i < 8; i++) {
        group.set(i, look_up(table, block[first_word + i % 4] >> (i / 4 * 4) & NIBBLES));
    }
}

struct IQ4_NL : Layout<32, 18, 2> {
    using Group = ByteGroup<128>;
    Panel block;
    explicit IQ4_NL(Panel panel) : block(panel) {}

    void unpack(size_t, Group& group) const {
        look_up_group(IQ4_VALUES, block, 0, group);
        group.scales[0] = load_halves(block.scales);
    }
};

struct IQ4_XS : Layout<256, 136> {
    using Group = ByteGroup<128>;
    Panel block;
    Floats factor;
    explicit IQ4_XS(Panel panel) : block(panel) {
        Floats unused;
        split_halves(block[0], factor, unused);
    }

    void unpack(size_t index, Group& group) const {
        look_up_group(IQ4_VALUES, block, 2 + 4 * index, group);
        const Words scale = (block[1] >> (4 * index) & 15) | (block[0] >> (12 + 2 * index) & 48);
        group.scales[0] = factor * to_floats(scale - 32);
    }
};

struct MXFP4 : Layout<32, 17, 1> {
    using Group = ByteGroup<12>;
    Panel block;
    explicit MXFP4(Panel panel) : block(panel) {}

    void unpack(size_t, Group& group) const {
        look_up_group(FP4_VALUES, block, 0, group);
        // Two to the power of (exponent - 128). The two smallest are subnormal.
        const Words exponent = load_bytes(block.scales);
        group.scales[0] = as_floats(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
    }
};

}  // namespace
}  // namespace specdec
