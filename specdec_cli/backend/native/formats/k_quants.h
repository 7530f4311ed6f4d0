// Blocks of 256 weights, whose groups have small scales of their own.
#pragma once

#include "kernel/groups.h"

namespace specdec {
namespace {

template <int... BYTES>
struct KQuant : Layout<256, BYTES...> {
    static constexpr bool SHIFTS_BY_GROUP = true;
};

struct Q2_K : KQuant<84> {
    using Group = ByteGroup<0, 2, true>;
    Panel block;
    Floats scale_factor, minimum_factor;
    explicit Q2_K(Panel panel) : block(panel) {
        split_halves(block[20], scale_factor, minimum_factor);
    }

    void unpack(size_t index, Group& group) const {
        UNROLLED for (int i = 0; i < 8; i++) {
            group.set(i, block[4 + index / 4 * 8 + i] >> (index % 4 * 2) & 0x03030303);
        }
        const Words pairs = block.byte(0, 2 * index);
        UNROLLED for (int part = 0; part < 2; part++) {
            group.scales[part] = scale_factor * to_floats(pairs >> (8 * part) & 15);
            group.minimums[part] = minimum_factor * to_floats(pairs >> (8 * part + 4) & 15);
        }
    }
};

struct Q3_K : KQuant<110, 2, 108> {
    using Group = ByteGroup<4, 2>;
    Panel block;
    Floats factor;
    explicit Q3_K(Panel panel) : block(panel), factor(load_halves(panel.scales)) {}

    void unpack(size_t index, Group& group) const {
        UNROLLED for (int i = 0; i < 8; i++) {
            const Words low = block[8 + index / 4 * 8 + i] >> (index % 4 * 2) & 0x03030303;
            group.set(i, low | (block[i] >> index << 2 & 0x04040404));
        }
        // Sixteen scales of 6 bits: their low nibbles in two words, and the rest in a third.
        const size_t shift = index % 2 * 16;
        const Words low = block[24 + index / 2 % 2] >> (shift + index / 4 * 4) & 0x0F0F;
        const Words scales = low | (block[26] >> (shift + index / 2 * 2) << 4 & 0x3030);
        group.scales[0] = factor * to_floats((scales & 255) - 32);
        group.scales[1] = factor * to_floats((scales >> 8) - 32);
    }
};

// The first four words of Q4_K and Q5_K: two factors, then eight scales and minimums of 6 bits.
struct SixBitScales {
    Floats scale_factor, minimum_factor;
    Words scales[2], minimums[2];  // A byte for each group.

    explicit SixBitScales(Panel block) {
        split_halves(block[0], scale_factor, minimum_factor);
        scales[0] = block[1] & 0x3F3F3F3F;
        minimums[0] = block[2] & 0x3F3F3F3F;
        scales[1] = (block[3] & NIBBLES) | (block[1] >> 2 & 0x30303030);
        minimums[1] = (block[3] >> 4 & NIBBLES) | (block[2] >> 2 & 0x30303030);
    }

    Floats scale(size_t index) const { return scale_factor * byte_of(scales, index); }
    Floats minimum(size_t index) const { return minimum_factor * byte_of(minimums, index); }

    static Floats byte_of(const Words* words, size_t index) {
        return to_floats(words[index / 4] >> (index % 4 * 8) & 255);
    }
};

struct Q4_K : KQuant<144> {
    using Group = ByteGroup<0, 1, true>;
    Panel block;
    SixBitScales header;
    explicit Q4_K(Panel panel) : block(panel), header(panel) {}

    void unpack(size_t index, Group& group) const {
        UNROLLED for (int i = 0; i < 8; i++) {
            group.set(i, block[4 + index / 2 * 8 + i] >> (index % 2 * 4) & NIBBLES);
        }
        group.scales[0] = header.scale(index);
        group.minimums[0] = header.minimum(index);
    }
};

struct Q5_K : KQuant<176> {
    using Group = ByteGroup<16, 1, true>;  // Centred, so that its sums fit 16 bits.
    Panel block;
    SixBitScales header;
    explicit Q5_K(Panel panel) : block(panel), header(panel) {}

    void unpack(size_t index, Group& group) const {
        UNROLLED for (int i = 0; i < 8; i++) {
            const Words low = block[12 + index / 2 * 8 + i] >> (index % 2 * 4) & NIBBLES;
            group.set(i, low | (block[4 + i] >> index << 4 & 0x10101010));
        }
        group.scales[0] = header.scale(index);
        group.minimums[0] = fused(group.scales[0], splat(-16), header.minimum(index));
    }
};

struct Q6_K : KQuant<210, 2, 208> {
    using Group = ByteGroup<32, 2>;
    Panel block;
    Floats factor;
    explicit Q6_K(Panel panel) : block(panel), factor(load_halves(panel.scales)) {}

    void unpack(size_t index, Group& group) const {
        const size_t half = index / 4, quarter = index % 4;
        UNROLLED for (int i = 0; i < 8; i++) {
            const Words low = block[16 * half + quarter % 2 * 8 + i] >> (quarter / 2 * 4);
            const Words high = block[32 + 8 * half + i] >> (2 * quarter) << 4;
            group.set(i, (low & NIBBLES) | (high & 0x30303030));
        }
        const Words scales = (block[48 + index / 2] ^ 0x80808080u) >> (index % 2 * 16);
        UNROLLED for (int part = 0; part < 2; part++) {
            group.scales[part] = factor * to_floats((scales >> (8 * part) & 255) - 128);
        }
    }
};

}  // namespace
}  // namespace specdec
