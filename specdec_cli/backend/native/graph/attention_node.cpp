#include <cmath>

#include "graph/nodes.h"

namespace specdec {
namespace {

constexpr int MOST_ITEM_QUERIES = 128;
constexpr size_t RUN_BYTES = 1024;        // Of each cell: enough for memory to run at full speed.
constexpr size_t SCORES_BYTES = 4 << 20;  // For each thread, unless a few queries need more.

// Tokens that attend to the same cells: a segment, or all of a batch that has one sequence.
struct Span {
    int64_t first_token, tokens, cells;
    const int32_t* order;
    const char* mask;
    size_t mask_stride;

    const uint16_t* mask_of(int64_t token) const {
        return mask ? reinterpret_cast<const uint16_t*>(mask + token * mask_stride) : nullptr;
    }
};

// An item is some neighbouring key heads, and some of the queries that read each.
struct Division {
    Division(const ggml::Tensor& node, const Span& whole, int threads) : span(whole) {
        const ggml::Tensor &query = *node.src[0], &keys = *node.src[1], &values = *node.src[2];
        group = query.ne[2] / keys.ne[2];
        queries = span.tokens * group;
        const int64_t room = std::clamp<int64_t>(
            SCORES_BYTES / sizeof(float) / std::max<int64_t>(span.cells, 1), 16, MOST_ITEM_QUERIES);
        count = std::clamp<int64_t>(queries, 1, std::min<int64_t>(MOST_QUERIES, room));
        heads = std::min({divide_up(RUN_BYTES, 2 * keys.ne[0]), room / count, keys.ne[2]});
        const auto all = [&] { return divide_up(keys.ne[2], heads) * divide_up(queries, count); };
        while (heads > 1 && all() < 2 * threads) heads = divide_up(heads, 2);
        while (count > 1 && all() < threads) count = divide_up(count, 2);
        items = all();
        tiles = divide_up(queries, count);
        scratch_bytes = whole_lines(
            attention_scratch_bytes(heads * count, span.cells, std::max(keys.ne[0], values.ne[0])));
    }

    Span span;
    int64_t group, queries;  // For each key head: query heads, and those times the tokens.
    int64_t heads, count;    // In an item.
    int64_t items, tiles;
    size_t scratch_bytes;
};

struct Divisions {
    Divisions(const ggml::Tensor& node, const CellLists* lists, int threads) {
        if (lists) {
            for (const Segment& segment : lists->of(node)) {
                const int64_t cells = segment.cells.size();
                const char* mask = reinterpret_cast<const char*>(segment.mask.data());
                const Span span = {segment.first_token,  segment.tokens, cells,
                                   segment.cells.data(), mask,           cells * sizeof(uint16_t)};
                each.emplace_back(node, span, threads);
            }
        } else {
            const ggml::Tensor* mask = node.src[3];
            const Span span = {0,       node.src[0]->ne[1],          node.src[1]->ne[1],
                               nullptr, mask ? mask->data : nullptr, mask ? mask->nb[1] : 0};
            each.emplace_back(node, span, threads);
        }
        for (const Division& division : each) {
            items += division.items;
            scratch_bytes = std::max(scratch_bytes, division.scratch_bytes);
        }
    }

    std::vector<Division> each;
    int64_t items = 0;
    size_t scratch_bytes = 0;
};

// Widens the job's cells to all that this mask shows.
void include_visible(const uint16_t* mask, int64_t cells, Attention& job) {
    if (!mask) {
        job.first = 0, job.last = cells;
        return;
    }
    const auto four_hidden = [&](int64_t cell) {
        uint64_t bits;
        std::memcpy(&bits, mask + cell, sizeof bits);
        return bits == HIDDEN_HALF * 0x0001000100010001u;
    };
    int64_t first = 0, last = cells;
    while (last - 4 >= job.last && four_hidden(last - 4)) last -= 4;
    while (first + 4 <= job.first && four_hidden(first)) first += 4;
    job.first = first, job.last = last;
}

float alibi_slope(float most_bias, int64_t head, int64_t heads) {
    if (most_bias <= 0) return 1;
    const float power = std::exp2(std::floor(std::log2(static_cast<float>(heads))));
    const float steps = head < power ? head + 1 : head - power + 0.5f;
    return std::exp2(-most_bias * steps / power);
}

CacheRows rows_of(const ggml::Tensor& cache, int64_t head) {
    return {cache.at<char>(0, head), cache.nb[1], cache.nb[2], static_cast<int>(cache.ne[0])};
}

bool is_cache(const ggml::Tensor& cache) {
    return cache.type == Type::F16 && cache.nb[0] == 2 && cache.ne[0] % 16 == 0 && cache.ne[3] == 1;
}

void compute_item(const Kernels& kernels, const ggml::Tensor& node, const Division& division,
                  int64_t item, char* scratch) {
    const ggml::Tensor &query = *node.src[0], &keys = *node.src[1], &values = *node.src[2];
    const ggml::Tensor* sinks = node.src[4];
    const Span& span = division.span;
    const int64_t first_head = item / division.tiles * division.heads;
    const int64_t first_query = item % division.tiles * division.count;
    Query queries[MOST_ITEM_QUERIES];
    Attention job = {};
    job.queries = queries;
    job.heads = static_cast<int>(std::min(division.heads, keys.ne[2] - first_head));
    job.count = static_cast<int>(std::min(division.count, division.queries - first_query));
    job.keys = rows_of(keys, first_head);
    job.values = rows_of(values, first_head);
    job.order = span.order;
    job.first = span.cells;
    job.scale = node.float_param(0);
    job.soft_cap = node.float_param(2);
    job.scratch = scratch;

    for (int index = job.count - 1; index >= 0; index--) {
        const int64_t token = (first_query + index) / division.group;
        const int64_t member = (first_query + index) % division.group;
        const uint16_t* mask = span.mask_of(token);
        if (member == 0 || index == 0) include_visible(mask, span.cells, job);
        const int64_t slice = (span.first_token + token) / query.ne[1];
        const int64_t row = (span.first_token + token) % query.ne[1];
        for (int key_head = 0; key_head < job.heads; key_head++) {
            const int64_t head = (first_head + key_head) * division.group + member;
            queries[key_head * job.count + index] = {
                query.at<float>(row, head, slice), mask,
                alibi_slope(node.float_param(1), head, query.ne[2]),
                sinks ? sinks->at<float>(0)[head] : -INFINITY, node.at<float>(head, row, slice)};
        }
    }
    job.first = std::min(job.first, job.last);
    kernels.attend(job);
}

}  // namespace

bool covers_attention(const ggml::Tensor& node, const CellLists* lists) {
    const ggml::Tensor &query = *node.src[0], &keys = *node.src[1], &values = *node.src[2];
    const ggml::Tensor *mask = node.src[3], *listed = node.src[5];
    // Lists are made while the graph is planned, when only its inputs have values.
    const bool ordered =
        lists ? mask && mask->flags & ggml::FLAG_INPUT : query.ne[3] == 1 && !listed;
    return ordered && query.type == Type::F32 && query.nb[0] == sizeof(float) && is_cache(keys) &&
           is_cache(values) && keys.ne[2] == values.ne[2] &&
           (!mask || (mask->type == Type::F16 && mask->ne[2] == 1)) && node.type == Type::F32;
}

size_t plan_attention(const ggml::Tensor& node, CellLists* lists, int threads) {
    if (lists) lists->make(node);
    // OpenMP may start fewer threads than were planned, and then the items are larger.
    return 64 + threads * Divisions(node, lists, 1).scratch_bytes;
}

void compute_attention(const Kernels& kernels, const ggml::Tensor& node, const CellLists* lists,
                       const ggml::Thread& thread, WorkQueue& queue) {
    const Divisions divisions(node, lists, thread.count);
    char* const scratch = first_line(thread.work) + thread.index * divisions.scratch_bytes;
    queue.run(thread, divisions.items, [&](int64_t item) {
        const Division* division = divisions.each.data();
        for (; item >= division->items; division++) item -= division->items;
        compute_item(kernels, node, *division, item, scratch);
    });
}

}  // namespace specdec
