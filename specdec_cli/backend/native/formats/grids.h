// The 2-bit and 3-bit IQ formats. An index picks the sizes of four or eight weights from a grid,
// and their signs are stored apart. Eight weights at a time become nibbles, as `Grids` describes.
#pragma once

#include "kernel/groups.h"

namespace specdec {
namespace {

// Each size, then its negative.
constexpr uint8_t IQ2_VALUES[16] = {72, 56, 89, 39, 107, 21};  // Plus 64.
constexpr uint8_t IQ3_XXS_VALUES[16] = {34, 30, 38, 26, 42, 22, 46, 18,
                                        50, 14, 54, 10, 58, 6,  63, 1};  // Halved, plus 32.
constexpr uint8_t IQ3_S_VALUES[16] = {17, 15, 19, 13, 21, 11, 23, 9,
                                      25, 7,  27, 5,  29, 3,  31, 1};  // Plus 16.

// Four copies of the low seven bits, seven bits apart, put each sign into its weight's nibble.
INLINED Words seven_signs(Words bits) { return (bits & 127) * 0x00204081 & 0x11111111; }
INLINED Words eight_signs(Words bits) { return seven_signs(bits) | (bits & 128) << 21; }

// The eighth sign is not stored. It makes the number of negative weights even.
INLINED Words even_signs(Words bits) {
    const Words seven = seven_signs(bits);
    return seven | (seven * 0x11111111 & 0x10000000);
}

template <class Group>
INLINED void set_eight(Group& group, int eighth, const uint8_t* values, Words nibbles) {
    group.set(2 * eighth, look_up(values, nibbles & NIBBLES));
    group.set(2 * eighth + 1, look_up(values, nibbles >> 4 & NIBBLES));
}

// The block's factor, times an odd number for each group or part.
struct OddScales {
    Floats factor;
    OddScales(Panel panel, float unit) : factor(load_halves(panel.scales) * unit) {}
    Floats operator()(Words nibble) const { return factor * to_floats((nibble << 1 & 30) | 1); }
};

// Indices whose low bytes fill a block's first WORDS, and whose HIGH bits each start at word 16.
template <int WORDS, int HIGH>
struct LongIndices {
    Words joined[2 * WORDS];  // For each word, its even indices and then its odd ones.

    explicit LongIndices(Panel block) {
        constexpr uint32_t TOPS = ((1 << HIGH) - 1) * 0x01000100;
        UNROLLED for (int word = 0; word < WORDS; word++) {
            const int bit = 4 * HIGH * word;
            const Words four = block[16 + bit / 32] >> (bit % 32) & ((1 << 4 * HIGH) - 1);
            const Words tops = four << 8 | four << (24 - 2 * HIGH);
            joined[2 * word] = (block[word] & 0x00FF00FF) | (tops & TOPS);
            joined[2 * word + 1] = (block[word] >> 8 & 0x00FF00FF) | (tops >> HIGH & TOPS);
        }
    }

    uint32_t at(int lane, size_t word, int index) const {
        const Panel panel = {reinterpret_cast<const char*>(joined), nullptr};
        return panel.at<uint16_t>(lane, 2 * (word + index / 4) + index % 2, index / 2 % 2);
    }
};

struct IQ2_XXS : Layout<256, 66, 2> {
    using Group = ByteGroup<64>;
    Panel block;
    OddScales scale;
    explicit IQ2_XXS(Panel panel) : block(panel), scale(panel, 0.125f) {}

    void unpack(size_t index, Group& group) const {
        const Words signs = block[2 * index + 1];
        UNROLLED for (int i = 0; i < 4; i++) {
            const Words sizes =
                each_lane([&](int lane) { return grids.iq2_xxs[block.at(lane, 2 * index, i)]; });
            set_eight(group, i, IQ2_VALUES, sizes | even_signs(signs >> (7 * i)));
        }
        group.scales[0] = scale(signs >> 28);
    }
};

struct IQ2_XS : Layout<256, 74, 2> {
    using Group = ByteGroup<64, 2>;
    Panel block;
    OddScales scale;
    explicit IQ2_XS(Panel panel) : block(panel), scale(panel, 0.125f) {}

    void unpack(size_t index, Group& group) const {
        UNROLLED for (int i = 0; i < 4; i++) {
            const Words sizes = each_lane([&](int lane) {
                return grids.iq2_xs[block.at<uint16_t>(lane, 2 * index, i) & 511];
            });
            const Words signs = even_signs(block[2 * index + i / 2] >> (i % 2 * 16 + 9));
            set_eight(group, i, IQ2_VALUES, sizes | signs);
        }
        const Words scales = block.byte(16, index);
        UNROLLED for (int part = 0; part < 2; part++) group.scales[part] =
            scale(scales >> (4 * part));
    }
};

struct IQ2_S : Layout<256, 82, 2> {
    using Group = ByteGroup<64, 2>;
    Panel block;
    OddScales scale;
    LongIndices<8, 2> indices;
    explicit IQ2_S(Panel panel) : block(panel), scale(panel, 0.125f), indices(panel) {}

    void unpack(size_t index, Group& group) const {
        const Words scales = block.byte(18, index);
        UNROLLED for (int i = 0; i < 4; i++) {
            const Words sizes =
                each_lane([&](int lane) { return grids.iq2_s[indices.at(lane, index, i)]; });
            const Words signs = eight_signs(block[8 + index] >> (8 * i));
            set_eight(group, i, IQ2_VALUES, sizes | signs);
        }
        UNROLLED for (int part = 0; part < 2; part++) group.scales[part] =
            scale(scales >> (4 * part));
    }
};

struct IQ3_XXS : Layout<256, 98, 2> {
    using Group = ByteGroup<32, 2>;  // In two parts, so that its sums fit 16 bits.
    Panel block;
    OddScales scale;
    explicit IQ3_XXS(Panel panel) : block(panel), scale(panel, 0.5f) {}

    void unpack(size_t index, Group& group) const {
        const Words signs = block[16 + index];
        const auto four = [&](int lane, int word) {
            return grids.iq3_xxs[block.at(lane, 2 * index, word)];
        };
        UNROLLED for (int i = 0; i < 4; i++) {
            const Words sizes =
                each_lane([&](int lane) { return four(lane, 2 * i) | four(lane, 2 * i + 1) << 4; });
            set_eight(group, i, IQ3_XXS_VALUES, sizes | even_signs(signs >> (7 * i)));
        }
        group.scales[0] = group.scales[1] = scale(signs >> 28);
    }
};

struct IQ3_S : Layout<256, 110, 2> {
    using Group = ByteGroup<16>;
    Panel block;
    OddScales scale;
    LongIndices<16, 1> indices;
    explicit IQ3_S(Panel panel) : block(panel), scale(panel, 1), indices(panel) {}

    void unpack(size_t index, Group& group) const {
        const auto four = [&](int lane, int word) {
            return grids.iq3_s[indices.at(lane, 2 * index, word)];
        };
        UNROLLED for (int i = 0; i < 4; i++) {
            const Words sizes =
                each_lane([&](int lane) { return four(lane, 2 * i) | four(lane, 2 * i + 1) << 4; });
            set_eight(group, i, IQ3_S_VALUES, sizes | eight_signs(block[18 + index] >> (8 * i)));
        }
        group.scales[0] = scale(block[26] >> (4 * index));
    }
};

}  // namespace
}  // namespace specdec
