// A group is a few columns of a strip, unpacked once and then applied to every token.
// A lane is a row, so there are no sums across lanes, and no token's sums depend on another's.
#pragma once

#include "kernel/lanes.h"

namespace specdec {
namespace {

// 32 columns of weight = scale * (byte - OFFSET) - minimum, with a scale for each of PARTS.
template <int OFFSET, int PARTS = 1, bool HAS_MINIMUM = false>
struct ByteGroup {
    static constexpr int COLUMNS = 32;
    using Sums = Dot<OFFSET, OFFSET == 128>;
    // Weights that take two registers each leave no room for a second panel or token.
    static constexpr bool BULKY = sizeof(typename Sums::Weights) > sizeof(Words);
    static constexpr int JOINT_PANELS = BULKY ? 1 : PANELS, JOINT_TOKENS = BULKY ? 1 : TILE;

    struct Input {
        int8_t bytes[COLUMNS];
        float scale, sum;
        int32_t starts[2];
    };

    typename Sums::Weights weights[8];
    Floats scales[PARTS];
    Floats minimum;

    void set(int word, Words bytes) { weights[word] = Sums::weights(bytes); }

    static void prepare(const float* values, Input& input) {
        int sums[2][2];
        input.scale = round_inputs(values, input.bytes, sums);
        const int first = sums[0][0] + sums[1][0], last = sums[0][1] + sums[1][1];
        input.sum = -input.scale * static_cast<float>(first + last);
        input.starts[0] =
            PARTS == 1 ? Sums::start(first, last) : Sums::start(sums[0][0], sums[0][1]);
        input.starts[1] = Sums::start(sums[1][0], sums[1][1]);
    }

    template <int TOKENS>
    static INLINED void apply(const ByteGroup* groups, const Input* inputs, Floats* totals) {
        Floats scaled[TOKENS][JOINT_PANELS];
        UNROLLED for (int part = 0; part < PARTS; part++) {
            Words sums[TOKENS][JOINT_PANELS];
            UNROLLED for (int t = 0; t < TOKENS; t++) {
                const Words start = Sums::STARTS ? broadcast(inputs[t].starts + part) : Words{};
                UNROLLED for (int p = 0; p < JOINT_PANELS; p++) sums[t][p] = start;
            }
            UNROLLED for (int word = part * 8 / PARTS; word < (part + 1) * 8 / PARTS; word++) {
                UNROLLED for (int t = 0; t < TOKENS; t++) {
                    UNROLLED for (int p = 0; p < JOINT_PANELS; p++) {
                        sums[t][p] =
                            Sums::add(sums[t][p], groups[p].weights[word], inputs[t].bytes, word);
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
                if (HAS_MINIMUM) total = fused(groups[p].minimum, splat(inputs[t].sum), total);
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
    static Words arranged(int, Words bits) { return bits; }  // A chance to work once, at packing.
};

// One block of each row of a panel, transposed.
struct Panel {
    const char* words;
    const char* scales;
    Words operator[](int word) const { return load<Words>(words + word * sizeof(Words)); }
};

constexpr uint32_t NIBBLES = 0x0F0F0F0F;

}  // namespace
}  // namespace specdec
