// The one template for matrix products. A format says how to unpack a group; see formats/.
#pragma once

#include "kernel/groups.h"

namespace specdec {
namespace {

// Far enough ahead for arithmetic to hide behind memory. A processor drops requests when its queue
// is full, so each line is asked for again a little later.
constexpr size_t PREFETCH_BYTES = 12 << 10, PREFETCH_AGAIN_BYTES = 8 << 10;

template <class Format>
struct Kernel {
    using Group = typename Format::Group;
    using Input = typename Group::Input;
    static constexpr int GROUPS = Format::COLUMNS / Group::COLUMNS;
    // A packed block is a transposition of the strip's blocks: each panel's words, then the scales.
    static constexpr size_t PANEL_BYTES = Format::WORDS * sizeof(Words);
    static constexpr size_t PACKED_BYTES = STRIP_ROWS * Format::BYTES;

    static int64_t blocks(int64_t columns) {
        return (columns + Format::COLUMNS - 1) / Format::COLUMNS;
    }
    static size_t strip_bytes(int64_t columns) { return blocks(columns) * PACKED_BYTES; }
    static size_t input_bytes(int64_t columns) { return blocks(columns) * GROUPS * sizeof(Input); }

    static void prepare(const float* values, int64_t columns, int token, int tokens, char* inputs) {
        Input* input = reinterpret_cast<Input*>(inputs) + token;
        int64_t done = 0;
        for (; done + Group::COLUMNS <= columns; done += Group::COLUMNS, input += tokens) {
            Group::prepare(values + done, *input);
        }
        for (; done < blocks(columns) * Format::COLUMNS; done += Group::COLUMNS, input += tokens) {
            float padded[Group::COLUMNS] = {};
            if (done < columns) std::copy(values + done, values + columns, padded);
            Group::prepare(padded, *input);
        }
    }

    static INLINED void transpose_block(const char* first, size_t stride, char* packed) {
        for (int p = 0; p < PANELS; p++) {
            UNROLLED for (int next = 0; next < Format::WORDS; next += 4) {
                const int word = std::min(next, Format::WORDS - 4);
                Words four[4];
                transpose(first + p * LANES * stride + Format::WORDS_AT + 4 * word, stride, four);
                UNROLLED for (int i = 0; i < 4; i++) {
                    store(packed + p * PANEL_BYTES + (word + i) * sizeof(Words),
                          Format::arranged(word + i, four[i]));
                }
            }
        }
        UNROLLED for (int row = 0; Format::SCALE_BYTES && row < STRIP_ROWS; row++) {
            std::memcpy(packed + PANELS * PANEL_BYTES + row * Format::SCALE_BYTES,
                        first + row * stride + Format::SCALE_AT, Format::SCALE_BYTES);
        }
    }

    __attribute__((noinline)) static void pack_block(const Rows& rows, int64_t block,
                                                     char* packed) {
        const char* first = rows.data + block * Format::BYTES;
        const size_t bytes =
            std::min<size_t>(Format::BYTES, rows.row_bytes - block * Format::BYTES);
        size_t stride = rows.stride;
        char padded[PACKED_BYTES];
        if (rows.count < STRIP_ROWS || bytes < Format::BYTES) {
            std::memset(padded, 0, sizeof padded);
            for (int row = 0; row < rows.count; row++) {
                std::memcpy(padded + row * Format::BYTES, first + row * stride, bytes);
            }
            first = padded, stride = Format::BYTES;
        }
        transpose_block(first, stride, packed);
    }

    static uintptr_t next_strip(const Rows& rows) {
        return reinterpret_cast<uintptr_t>(rows.data) + STRIP_ROWS * rows.stride;
    }

    static void pack(const Rows& rows, int64_t columns, char* packed) {
        for (int64_t block = 0; block < blocks(columns); block++) {
            for (size_t line = 0; line < PACKED_BYTES; line += CACHE_LINE) {
                prefetch(next_strip(rows) + block * PACKED_BYTES + line);
            }
            pack_block(rows, block, packed + block * PACKED_BYTES);
        }
    }

    struct Application {
        const Group* groups;
        const Input* inputs;
        Floats* totals;
        template <int TOKENS>
        INLINED void run(int first) const {
            Group::template apply<TOKENS>(groups, inputs + first, totals + first * PANELS);
        }
    };

    static Panel panel(const char* packed, int p) {
        return {packed + p * PANEL_BYTES,
                packed + PANELS * PANEL_BYTES + p * LANES * Format::SCALE_BYTES};
    }

    static INLINED void prefetch_group(uintptr_t ahead) {
        UNROLLED for (size_t line = 0; line < PACKED_BYTES / GROUPS; line += CACHE_LINE) {
            prefetch(ahead + line);
            prefetch(ahead + line - PREFETCH_AGAIN_BYTES);
        }
    }

    static INLINED void add_group(const Format* formats, size_t group, const Input* inputs,
                                  int tokens, Floats* totals) {
        UNROLLED for (int first = 0; first < PANELS; first += Group::JOINT_PANELS) {
            Group groups[Group::JOINT_PANELS];
            UNROLLED for (int p = 0; p < Group::JOINT_PANELS; p++) {
                formats[first + p].unpack(group, groups[p]);
            }
            in_tiles<Group::JOINT_TOKENS>(tokens, Application{groups, inputs, totals + first});
        }
    }

    // A single token has a copy of its own, in which unpacked weights never leave the registers.
    static void multiply(const Pass& pass) {
        if constexpr (LANES > 1 && Group::JOINT_PANELS == PANELS) {
            if (pass.tokens == 1) return multiply_up_to<1>(pass);
        }
        multiply_up_to<MOST_TOKENS>(pass);
    }

    template <int MOST>
    __attribute__((flatten, noinline)) static void multiply_up_to(const Pass& pass) {
        const int tokens = MOST == 1 ? 1 : pass.tokens;
        Floats totals[MOST * PANELS];
        for (int t = 0; t < tokens; t++) totals[t * PANELS] = totals[t * PANELS + 1] = Floats{};
        const Input* inputs = reinterpret_cast<const Input*>(pass.inputs);
        const char* const strip = pass.packed;
        uintptr_t ahead = strip ? reinterpret_cast<uintptr_t>(strip) + PREFETCH_BYTES
                                : next_strip(pass.rows) + PREFETCH_AGAIN_BYTES;
        alignas(CACHE_LINE) char transposed[PACKED_BYTES];

        for (int64_t block = 0, count = blocks(pass.columns); block < count; block++) {
            if (!strip) pack_block(pass.rows, block, transposed);
            const char* packed = strip ? strip + block * PACKED_BYTES : transposed;
            const Format formats[PANELS] = {Format{panel(packed, 0)}, Format{panel(packed, 1)}};
            constexpr size_t COPIES = MOST == 1 && Format::SHIFTS_BY_GROUP ? GROUPS : 1;
            _Pragma("GCC unroll 1") for (size_t group = 0; group < GROUPS; group += COPIES) {
                UNROLLED for (size_t copy = 0; copy < COPIES; copy++) {
                    // Or words that several groups share would be loaded once, and spilled.
                    if (COPIES > 1) keep_in_memory(packed);
                    prefetch_group(ahead);
                    add_group(formats, group + copy, inputs, tokens, totals);
                    ahead += PACKED_BYTES / GROUPS, inputs += tokens;
                }
            }
        }
        for (int t = 0; t < tokens; t++) {
            float* output = pass.outputs[t] + pass.first_row;
            if (pass.rows.count == STRIP_ROWS) {
                std::memcpy(output, totals + t * PANELS, STRIP_ROWS * sizeof(float));
            } else {
                std::memcpy(output, totals + t * PANELS, pass.rows.count * sizeof(float));
            }
        }
    }

    static constexpr Product PRODUCT = {STRIP_ROWS,  strip_bytes, pack,
                                        input_bytes, prepare,     multiply};
};

}  // namespace
}  // namespace specdec
