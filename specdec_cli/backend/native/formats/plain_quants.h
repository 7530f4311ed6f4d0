// Blocks of 32 evenly spaced weights with one scale, and in the _1 formats a least value.
#pragma once

#include "kernel/groups.h"

namespace specdec {
namespace {

struct Q8_0 : Layout<32, 34, 2> {
    using Group = ByteGroup<128>;
    Panel block;
    explicit Q8_0(Panel panel) : block(panel) {}

    void unpack(size_t, Group& group) const {
        UNROLLED for (int i = 0; i < 8; i++) group.set(i, block[i] ^ 0x80808080u);
        group.scales[0] = load_halves(block.scales);
    }
};

struct Q4_0 : Layout<32, 18, 2> {
    using Group = ByteGroup<8>;
    Panel block;
    explicit Q4_0(Panel panel) : block(panel) {}

    void unpack(size_t, Group& group) const {
        UNROLLED for (int i = 0; i < 8; i++) group.set(i, block[i % 4] >> (i / 4 * 4) & NIBBLES);
        group.scales[0] = load_halves(block.scales);
    }
};

struct Q4_1 : Layout<32, 20> {
    using Group = ByteGroup<0, 1, true>;
    Panel block;
    explicit Q4_1(Panel panel) : block(panel) {}

    void unpack(size_t, Group& group) const {
        UNROLLED for (int i = 0; i < 8; i++)
            group.set(i, block[1 + i % 4] >> (i / 4 * 4) & NIBBLES);
        Floats least;
        split_halves(block[0], group.scales[0], least);
        group.minimums[0] = -least;
    }
};

// Word FIRST has a fifth bit for each column, and the next four have the nibbles.
template <int FIRST, class Base>
struct FiveBits : Base {
    // Moves bit 4 * word + byte to 8 * byte + word, from where one shift serves a whole word.
    static Words arranged(int word, Words bits) {
        if (word != FIRST) return bits;
        bits = swap(swap(bits, 1, 0x22222222), 3, 0x0A0A0A0A);
        return swap(swap(bits, 6, 0x00CC00CC), 12, 0x0000F0F0);
    }

    static Words bytes(Panel block, int i) {
        const Words fifth = i < 4 ? block[FIRST] << (4 - i) : block[FIRST] >> (i - 4);
        return (block[FIRST + 1 + i % 4] >> (i / 4 * 4) & NIBBLES) | (fifth & 0x10101010);
    }

    // Exchanges the bits of `mask` with those `distance` above them.
    static Words swap(Words bits, int distance, uint32_t mask) {
        const Words differing = (bits >> distance ^ bits) & mask;
        return bits ^ differing ^ differing << distance;
    }
};

struct Q5_0 : FiveBits<0, Layout<32, 22, 2>> {
    using Group = ByteGroup<16>;
    Panel block;
    explicit Q5_0(Panel panel) : block(panel) {}

    void unpack(size_t, Group& group) const {
        UNROLLED for (int i = 0; i < 8; i++) group.set(i, bytes(block, i));
        group.scales[0] = load_halves(block.scales);
    }
};

struct Q5_1 : FiveBits<1, Layout<32, 24>> {
    using Group = ByteGroup<16, 1, true>;  // Centred, so that its sums fit 16 bits.
    Panel block;
    explicit Q5_1(Panel panel) : block(panel) {}

    void unpack(size_t, Group& group) const {
        UNROLLED for (int i = 0; i < 8; i++) group.set(i, bytes(block, i));
        Floats least;
        split_halves(block[0], group.scales[0], least);
        group.minimums[0] = fused(group.scales[0], splat(-16), -least);
    }
};

}  // namespace
}  // namespace specdec
