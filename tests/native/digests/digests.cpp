// Prints a digest of the kernels' output for each product format and attention variant:
//
//   digests LIBRARY INSTRUCTION_SET
//
// It needs neither Python nor ggml, so it also runs under an emulator. Its inputs are made from
// integers alone, so they are the same on every platform.
#include <dlfcn.h>

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "kernels.h"

using namespace specdec;

namespace {

constexpr int NOT_ON_THIS_PROCESSOR = 77;

class Random {  // SplitMix64
  public:
    uint32_t below(uint32_t limit) {
        uint64_t bits = state_ += 0x9E3779B97F4A7C15;
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
        return static_cast<uint32_t>((bits ^ bits >> 31) % limit);
    }

    // Between -4 and 4, and mostly much smaller.
    float single() {
        const float whole = static_cast<float>(below(1 << 24)) - (1 << 23);
        return std::ldexp(whole, -21 - static_cast<int>(below(4)));
    }

    // An F16 between -2 and 2. One in 32 is subnormal.
    uint16_t half() {
        const uint32_t sign = below(2), exponent = below(32) ? 12 + below(4) : 0;
        return static_cast<uint16_t>(sign << 15 | exponent << 10 | below(1024));
    }

  private:
    uint64_t state_ = 0;
};

class Digest {  // FNV-1a
  public:
    void add(const std::vector<float>& values) {
        const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
        for (size_t at = 0; at < values.size() * sizeof(float); at++) {
            state_ = (state_ ^ bytes[at]) * 0x100000001B3;
        }
        // Processors differ in the bits of a NaN, and one would hide the sums that led to it.
        for (const float value : values) finite_ &= std::isfinite(value);
    }

    void print(const char* kind, const char* name) const {
        std::printf("%016" PRIx64 " %s %s%s\n", state_, kind, name, finite_ ? "" : " (not finite)");
    }

  private:
    uint64_t state_ = 0xCBF29CE484222325;
    bool finite_ = true;
};

struct Aligned {
    explicit Aligned(size_t bytes) : lines(bytes / sizeof(Line) + 1) {}
    char* data() { return lines.data()->bytes; }

    struct alignas(64) Line {
        char bytes[64];
    };
    std::vector<Line> lines;
};

struct Format {
    const char* name;
    int type, columns, bytes;
    std::vector<int> halves;  // Where a block holds an F16. Its other bytes may be anything.
};

const Format FORMATS[] = {
    {"F32", 0, 1, 4, {}},           {"F16", 1, 1, 2, {0}},          {"BF16", 30, 1, 2, {}},
    {"Q8_0", 8, 32, 34, {0}},       {"Q4_0", 2, 32, 18, {0}},       {"Q5_0", 6, 32, 22, {0}},
    {"Q4_K", 12, 256, 144, {0, 2}}, {"Q5_K", 13, 256, 176, {0, 2}}, {"Q6_K", 14, 256, 210, {208}},
    {"IQ4_NL", 20, 32, 18, {0}},    {"IQ4_XS", 23, 256, 136, {0}},  {"MXFP4", 39, 32, 17, {}},
    {"Q4_1", 3, 32, 20, {0, 2}},    {"Q5_1", 7, 32, 24, {0, 2}},    {"Q2_K", 10, 256, 84, {80, 82}},
    {"Q3_K", 11, 256, 110, {108}},  {"IQ2_XXS", 16, 256, 66, {0}},  {"IQ2_XS", 17, 256, 74, {0}},
    {"IQ2_S", 22, 256, 82, {0}},    {"IQ3_XXS", 18, 256, 98, {0}},  {"IQ3_S", 21, 256, 110, {0}},
};

void fill_block(const Format& format, Random& random, char* block) {
    for (int at = 0; at < format.bytes; at++) block[at] = static_cast<char>(random.below(256));
    for (const int at : format.halves) {
        const uint16_t half = random.half();
        std::memcpy(block + at, &half, sizeof half);
    }
    const Type type = static_cast<Type>(format.type);
    if (type == Type::MXFP4) {  // Its scale is a power of two. The smallest are subnormal.
        const uint32_t least = random.below(8) ? 124 : 0;
        block[0] = static_cast<char>(least + random.below(4));
    }
    if (type == Type::F32 || type == Type::BF16) {
        const float value = random.single();
        std::memcpy(block, reinterpret_cast<const char*>(&value) + 4 - format.bytes, format.bytes);
    }
}

// Seeded entries stand in for ggml's, which test_products.py checks.
void fill_grids(Grids& grids) {
    Random random;
    const auto fill = [&](auto& grid, int weights, int sizes) {
        for (uint32_t& entry : grid) {
            entry = 0;
            for (int at = 1; at < 32; at += 32 / weights) entry |= random.below(sizes) << at;
        }
    };
    fill(grids.iq2_xxs, 8, 3);
    fill(grids.iq2_xs, 8, 3);
    fill(grids.iq2_s, 8, 3);
    fill(grids.iq3_xxs, 4, 8);
    fill(grids.iq3_s, 4, 8);
}

void multiply(const Product& product, const Format& format, int rows, int blocks, int tokens,
              Random& random, Digest& digest) {
    const int count = blocks * (format.columns == 1 ? 13 : 1), columns = count * format.columns;
    const size_t row_bytes = count * format.bytes;
    std::vector<char> weights(rows * row_bytes);
    for (size_t at = 0; at < weights.size(); at += format.bytes) {
        fill_block(format, random, &weights[at]);
    }
    Aligned inputs(tokens * product.input_bytes(columns)), packed(product.strip_bytes(columns));
    std::vector<float> values(columns), results(tokens * rows);
    std::vector<float*> outputs;
    for (int token = 0; token < tokens; token++) {
        for (float& value : values) value = random.single();
        if (token == 1) std::fill_n(values.begin(), std::min(columns, 32), 0.f);
        if (token == 2) {  // With a step of 1, these lie halfway between two bytes.
            for (float& value : values) value = static_cast<float>(random.below(254)) - 126.5f;
            for (int at = 0; at < columns; at += 32) values[at] = 127;
        }
        product.prepare(values.data(), columns, token, tokens, inputs.data());
        outputs.push_back(&results[token * rows]);
    }
    for (const bool in_place : {false, true}) {
        std::fill(results.begin(), results.end(), NAN);
        for (int first = 0; first < rows; first += product.strip_rows) {
            const Rows strip = {&weights[first * row_bytes], row_bytes, row_bytes,
                                std::min(product.strip_rows, rows - first)};
            if (!in_place) product.pack(strip, columns, packed.data());
            product.multiply({strip, in_place ? nullptr : packed.data(), columns, inputs.data(),
                              tokens, outputs.data(), first});
        }
        digest.add(results);
    }
}

void print_product(const Kernels& kernels, const Format& format) {
    const Product* product = kernels.product(static_cast<Type>(format.type));
    if (!product) return;
    Random random;
    Digest digest;
    multiply(*product, format, 1, 1, 1, random, digest);
    for (int tokens = 1; tokens <= 9; tokens++) {
        multiply(*product, format, 37, 3, tokens, random, digest);
    }
    multiply(*product, format, 64, 5, MOST_TOKENS, random, digest);
    digest.print("product", format.name);
}

// The tokens are the last ones in the cache, but for its `unused` cells.
struct Variant {
    const char* name;
    int key_size = 64, value_size = 64, key_heads = 2, group = 2, tokens = 5;
    int cells = 100, unused = 11, window = 1 << 20;
    float soft_cap = 0;
    bool sinks = false, alibi = false, masked = true;
};

std::vector<Variant> variants() {
    std::vector<Variant> all;
    const auto add = [&](const char* name) -> Variant& { return all.emplace_back(Variant{name}); };
    add("heads of 64");
    all.push_back({"heads of 128", 128, 128, 1, 7});
    all.push_back({"heads of 256", 256, 256, 3, 1, 2});
    all.push_back({"odd heads", 80, 48, 2, 2, 3});
    all.push_back({"one cell", 64, 64, 2, 2, 1, 1, 0});
    all.push_back({"no spare cell", 64, 64, 2, 2, 5, 37, 0});
    all.push_back({"many heads", 64, 64, 19, 1, 1, 700});
    all.push_back({"a prompt", 64, 64, 2, 2, 32, 256, 224});
    all.push_back({"sliding window", 64, 64, 2, 2, 20, 300, 11, 21});
    add("soft cap").soft_cap = 5;
    add("sinks").sinks = true;
    add("alibi").alibi = true;
    add("no mask").masked = false;
    all.push_back({"all together", 128, 128, 2, 2, 19, 100, 11, 33, 30, true, true});
    return all;
}

uint16_t negative_half(int whole) {  // Exact up to 2,048.
    if (!whole) return 0;
    const int exponent = std::ilogb(whole);
    return static_cast<uint16_t>(0x8000 | (exponent + 15) << 10 | (whole << 10 >> exponent & 1023));
}

void print_attention(const Kernels& kernels, const Variant& variant) {
    Random random;
    const int heads = variant.key_heads, count = variant.group * variant.tokens;
    const int cells = variant.cells, first_token = cells - variant.unused - variant.tokens;
    std::vector<uint16_t> keys(cells * heads * variant.key_size);
    std::vector<uint16_t> values(cells * heads * variant.value_size), mask;
    std::vector<float> inputs(heads * count * variant.key_size);
    std::vector<float> results(heads * count * variant.value_size, NAN);
    for (uint16_t& key : keys) key = random.half();
    for (uint16_t& value : values) value = random.half();
    for (float& input : inputs) input = 4 * random.single();
    for (int token = 0; token < variant.tokens; token++) {
        for (int cell = 0; cell < cells; cell++) {
            const int behind = first_token + token - cell;
            const bool seen = behind >= 0 && behind < variant.window;
            mask.push_back(seen ? negative_half(variant.alibi * behind) : HIDDEN_HALF);
        }
    }
    std::vector<Query> queries(heads * count);
    for (int index = 0; index < heads * count; index++) {
        Query& query = queries[index];
        query.values = &inputs[index * variant.key_size];
        query.mask = variant.masked ? &mask[index % count / variant.group * cells] : nullptr;
        query.slope = variant.alibi ? std::fabs(random.single()) / 8 : 1;
        query.sink = variant.sinks ? 4 * random.single() : -INFINITY;
        query.output = &results[index * variant.value_size];
    }
    const auto rows_of = [&](const std::vector<uint16_t>& cache, int size) {
        const size_t head_bytes = size * sizeof(uint16_t);
        return CacheRows{reinterpret_cast<const char*>(cache.data()), heads * head_bytes,
                         head_bytes, size};
    };
    Aligned scratch(attention_scratch_bytes(queries.size(), cells,
                                            std::max(variant.key_size, variant.value_size)));
    Attention job = {};
    job.queries = queries.data();
    job.heads = heads;
    job.count = count;
    job.keys = rows_of(keys, variant.key_size);
    job.values = rows_of(values, variant.value_size);
    job.first = std::max(0, first_token + 1 - variant.window);
    job.last = cells;
    job.scale = 0.11f;
    job.soft_cap = variant.soft_cap;
    job.scratch = scratch.data();
    kernels.attend(job);

    Digest digest;
    digest.add(results);
    digest.print("attention", variant.name);
}

}  // namespace

int main(int count, char** arguments) {
    void* library = count == 3 ? dlopen(arguments[1], RTLD_NOW) : nullptr;
    if (!library) {
        std::fprintf(stderr, "%s\n", count == 3 ? dlerror() : "digests LIBRARY INSTRUCTION_SET");
        return 2;
    }
    void* find = dlsym(library, (std::string("specdec_kernels_") + arguments[2]).c_str());
    const Kernels* kernels = find ? reinterpret_cast<const Kernels* (*)()>(find)() : nullptr;
    if (!kernels) return NOT_ON_THIS_PROCESSOR;
    fill_grids(*kernels->grids);
    for (const Format& format : FORMATS) print_product(*kernels, format);
    for (const Variant& variant : variants()) print_attention(*kernels, variant);
}
