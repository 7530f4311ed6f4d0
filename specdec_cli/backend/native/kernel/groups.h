// A group is a few columns of a strip, unpacked once and then applied to every token.
// A lane is a row, so there are no sums across lanes, and no token's sums depend on another's.
#pragma once

#include "kernel/lanes.h"

namespace specdec {
namespace {

// 32 columns of weight = scale * (byte - OFFSET) - minimum, with a scale and a minimum for each of
// PARTS.
template <int OFFSET, int PARTS = 1, bool HAS_MINIMUM = false>
struct ByteGroup {
    static constexpr int COLUMNS = 32;
    using Sums = Dot<OFFSET>;
    // Weights that take two registers each leave no room for a second panel or token.
    static constexpr bool BULKY = sizeof(typename Sums::Weights) > sizeof(Words);
    static constexpr int JOINT_PANELS = BULKY ? 1 : PANELS, JOINT_TOKENS = BULKY ? 1 : TILE;

    struct Input {
        int8_t bytes[COLUMNS];
        float scale, sums[PARTS];
        int32_t starts[PARTS];
    };

    typename Sums::Weights weights[8];
    Floats scales[PARTS], minimums[PARTS];

    void set(int word, Words bytes) { weights[word] = Sums::weights(bytes); }

    static void prepare(const float* values, Input& input) {
        int sums[2][2];
        input.scale = round_inputs(values, input.bytes, sums);
        if (PARTS == 1) sums[0][0] += sums[1][0], sums[0][1] += sums[1][1];
        UNROLLED for (int part = 0; part < PARTS; part++) {
            const int first = sums[part][0], last = sums[part][1];
            if (HAS_MINIMUM) input.sums[part] = -input.scale * static_cast<float>(first + last);
            input.starts[part] = Sums::start(first, last);
        }
    }

    template <int TOKENS>
    static INLINED void apply(const ByteGroup* groups, const Input* inputs, Floats* totals) {
        constexpr bool SPILLS = TOKENS > 1 && REGISTERS < 32 && !BULKY;
        if constexpr (SPILLS) keep_in_memory(groups);
        Floats scaled[TOKENS][JOINT_PANELS];
        UNROLLED for (int part = 0; part < PARTS; part++) {
            Words sums[TOKENS][JOINT_PANELS];
            UNROLLED for (int t = 0; t < TOKENS; t++) {
                const Words start = Sums::STARTS ? broadcast(inputs[t].starts + part) : Words{};
                UNROLLED for (int p = 0; p < JOINT_PANELS; p++) sums[t][p] = start;
            }
            UNROLLED for (int word = part * 8 / PARTS; word < (part + 1) * 8 / PARTS; word++) {
                typename Sums::Weights held[JOINT_PANELS];
                UNROLLED for (int p = 0; p < JOINT_PANELS; p++) {
                    held[p] = groups[p].weights[word];
                    if constexpr (SPILLS) keep_in_register(held[p]);
                }
                UNROLLED for (int t = 0; t < TOKENS; t++) {
                    UNROLLED for (int p = 0; p < JOINT_PANELS; p++) {
                        sums[t][p] = Sums::add(sums[t][p], held[p], inputs[t].bytes, word);
                    }
                }
            }
            UNROLLED for (int t = 0; t < TOKENS; t++) {
                UNROLLED for (int p = 0; p < JOINT_PANELS; p++) {
                    const Floats sum = Sums::finish(sums[t][p]), scale = groups[p].scales[part];
                    scaled[t][p] = part ? fused(sum, scale, scaled[t][p]) : sum * scale;
                }
            }
        }
        UNROLLED for (int t = 0; t < TOKENS; t++) {
            UNROLLED for (int p = 0; p < JOINT_PANELS; p++) {
                Floats total = fused(scaled[t][p], splat(inputs[t].scale), totals[t * PANELS + p]);
                UNROLLED for (int part = 0; HAS_MINIMUM && part < PARTS; part++) {
                    total = fused(groups[p].minimums[part], splat(inputs[t].sums[part]), total);
                }
                totals[t * PANELS + p] = total;
            }
        }
    }
};

struct FloatGroup {
    static constexpr int COLUMNS = 8, JOINT_PANELS = PANELS, JOINT_TOKENS = TILE;

    struct Input {
        float values[COLUMNS];
    };

    Floats weights[COLUMNS];

    static void prepare(const float* values, Input& input) { input = load<Input>(values); }

    template <int TOKENS>
    static INLINED void apply(const FloatGroup* groups, const Input* inputs, Floats* totals) {
        Floats sums[TOKENS][JOINT_PANELS] = {};
        UNROLLED for (int column = 0; column < COLUMNS; column++) {
            UNROLLED for (int t = 0; t < TOKENS; t++) {
                const Floats value = splat(inputs[t].values[column]);
                UNROLLED for (int p = 0; p < JOINT_PANELS; p++) {
                    sums[t][p] = fused(groups[p].weights[column], value, sums[t][p]);
                }
            }
        }
        UNROLLED for (int t = 0; t < TOKENS; t++) {
            UNROLLED for (int p = 0; p < JOINT_PANELS; p++) totals[t * PANELS + p] += sums[t][p];
        }
    }
};

// Where a format's block keeps its one field that is not made of 32-bit words, if it has one.
template <int BLOCK_COLUMNS, int BLOCK_BYTES, int SCALE_SIZE = 0, int SCALE_PLACE = 0>
struct Layout {
    static constexpr int COLUMNS = BLOCK_COLUMNS, BYTES = BLOCK_BYTES;
    static constexpr int SCALE_BYTES = SCALE_SIZE, SCALE_AT = SCALE_PLACE;
    static constexpr int WORDS = (BYTES - SCALE_BYTES) / 4, WORDS_AT = SCALE_AT ? 0 : SCALE_BYTES;
    // Whether shifts depend on the group, so that a copy of the code for each group saves many.
    static constexpr bool SHIFTS_BY_GROUP = false;
    static Words arranged(int, Words bits) { return bits; }  // A chance to work once, at packing.
};

// One block of each row of a panel, transposed.
struct Panel {
    const char* words;
    const char* scales;
    Words operator[](size_t word) const { return load<Words>(words + word * sizeof(Words)); }
    // One row's element `index` of an array that begins at `word`.
    template <class Value = uint8_t>
    uint32_t at(int lane, size_t word, int index) const {
        constexpr int EACH = 4 / sizeof(Value);
        return load<Value>(words + (word + index / EACH) * sizeof(Words) + 4 * lane +
                           index % EACH * sizeof(Value));
    }
    // Starts with byte `index` of an array that begins at `word`. Later bytes may follow it.
    Words byte(size_t word, size_t index) const {
        return (*this)[word + index / 4] >> (index % 4 * 8);
    }
};

constexpr uint32_t NIBBLES = 0x0F0F0F0F;

}  // namespace
}  // namespace specdec
