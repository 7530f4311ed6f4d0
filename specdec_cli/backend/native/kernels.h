// What each instruction set provides. All of them give the same bits.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef QUICK_TO_COMPILE  // For checks. With sanitizers, every copy of a loop would take minutes.
#define UNROLLED
#define INLINED inline
#else
#define UNROLLED _Pragma("GCC unroll 32")
#define INLINED inline __attribute__((always_inline))
#endif

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace specdec {

// ggml's numbers for the formats, which GGUF files fix.
enum class Type : int {
    F32 = 0,
    F16 = 1,
    Q4_0 = 2,
    Q4_1 = 3,
    Q5_0 = 6,
    Q5_1 = 7,
    Q8_0 = 8,
    Q2_K = 10,
    Q3_K = 11,
    Q4_K = 12,
    Q5_K = 13,
    Q6_K = 14,
    IQ2_XXS = 16,
    IQ2_XS = 17,
    IQ3_XXS = 18,
    IQ4_NL = 20,
    IQ3_S = 21,
    IQ2_S = 22,
    IQ4_XS = 23,
    BF16 = 30,
    MXFP4 = 39,
};

// The grids of the IQ formats. An entry has a nibble for each weight: the first four are its bytes'
// low nibbles. A nibble's top three bits rank the weight's size, and its lowest is left for a sign.
struct Grids {
    uint32_t iq2_xxs[256], iq2_xs[512], iq2_s[1024], iq3_xxs[256], iq3_s[512];
};
inline Grids grids;

constexpr int MOST_TOKENS = 32;  // In one pass over the weights.
constexpr int MOST_STRIP_ROWS = 32;

// Some rows of a matrix as the file has them. A strip is as many as one pass computes.
struct Rows {
    const char* data;
    size_t stride;
    size_t row_bytes;
    int count;
};

struct Pass {
    Rows rows;
    const char* packed;  // The same strip from `pack`, or null to read `rows` in place.
    int64_t columns;
    const char* inputs;  // From `prepare`.
    int tokens;
    float* const* outputs;  // One for each token.
    int64_t first_row;
};

struct Product {
    int strip_rows;
    size_t (*strip_bytes)(int64_t columns);
    void (*pack)(const Rows& rows, int64_t columns, char* packed);
    size_t (*input_bytes)(int64_t columns);  // For each token.
    void (*prepare)(const float* input, int64_t columns, int token, int tokens, char* inputs);
    void (*multiply)(const Pass& pass);
};

constexpr int MOST_QUERIES = 64;  // For each key head, in one pass over the cache.
constexpr int MOST_BLOCK_CELLS = 32;
constexpr uint16_t HIDDEN_HALF = 0xFC00;  // Minus infinity, in a mask.

struct Query {
    const float* values;
    const uint16_t* mask;  // F16, for each cell. It may be null.
    float slope;
    float sink;  // A score that takes a share of the softmax and has no value.
    float* output;
};

struct CacheRows {
    const char* data;  // F16
    size_t cell_stride;
    size_t head_stride;
    int size;
};

// Neighbouring key heads, each with `count` queries, over the cells from `first` to `last`.
struct Attention {
    const Query* queries;  // (heads, count)
    int heads;
    int count;
    CacheRows keys;
    CacheRows values;
    const int32_t*
        order;  // If not null, `first`, `last` and the masks count in this list of cells.
    int64_t first;
    int64_t last;
    float scale;
    float soft_cap;
    char* scratch;
};

constexpr size_t attention_scratch_bytes(size_t queries, size_t cells, size_t largest_head) {
    const size_t each = cells + 4 * MOST_BLOCK_CELLS + largest_head;
    const size_t shared = (2 * largest_head + MOST_QUERIES) * MOST_BLOCK_CELLS;
    return (queries * each + shared + 1024) * sizeof(float);
}

struct Kernels {
    const Product* (*product)(Type type);  // Null for a format that is not covered.
    void (*attend)(const Attention& attention);
    Grids* grids;  // For a test that has no ggml to fill them from.
};

}  // namespace specdec
