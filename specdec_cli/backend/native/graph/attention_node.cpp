#include <cmath>

#include "graph/nodes.h"

namespace specdec {
namespace {

constexpr int MOST_ITEM_QUERIES = 128;
constexpr size_t RUN_BYTES = 1024;        // Of each cell: enough for memory to run at full speed.
constexpr size_t SCORES_BYTES = 4 << 20;  // For each thread, unless a few queries need more.

// An item is some neighbouring key heads, and some of the queries that read each.
struct Division {
    Division(const ggml::Tensor& node, int threads) {
        const ggml::Tensor &query = *node.src[0], &keys = *node.src[1], &values = *node.src[2];
        group = query.ne[2] / keys.ne[2];
        queries = query.ne[1] * group;
        const int64_t room = std::clamp<int64_t>(
            SCORES_BYTES / sizeof(float) / std::max<int64_t>(keys.ne[1], 1), 16, MOST_ITEM_QUERIES);
        count = std::clamp<int64_t>(queries, 1, std::min<int64_t>(MOST_QUERIES, room));
        heads = std::min({divide_up(RUN_BYTES, 2 * keys.ne[0]), room / count, keys.ne[2]});
        const auto items = [&] { return divide_up(keys.ne[2], heads) * divide_up(queries, count); };
        while (heads > 1 && items() < 2 * threads) heads = divide_up(heads, 2);
        while (count > 1 && items() < threads) count = divide_up(count, 2);
        runs = divide_up(keys.ne[2], heads);
        tiles = divide_up(queries, count);
        scratch_bytes = whole_lines(
            attention_scratch_bytes(heads * count, keys.ne[1], std::max(keys.ne[0], values.ne[0])));
    }

    int64_t group, queries;  // For each key head: query heads, and those times the tokens.
    int64_t heads, count;    // In an item.
    int64_t runs, tiles;
    size_t scratch_bytes;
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

}  // namespace

bool covers_attention(const ggml::Tensor& node) {
    const ggml::Tensor &query = *node.src[0], &keys = *node.src[1], &values = *node.src[2];
    const ggml::Tensor *mask = node.src[3], *cell_list = node.src[5];
    return query.type == Type::F32 && query.nb[0] == sizeof(float) && query.ne[3] == 1 &&
           is_cache(keys) && is_cache(values) && keys.ne[2] == values.ne[2] && !cell_list &&
           (!mask || (mask->type == Type::F16 && mask->ne[2] == 1)) && node.type == Type::F32;
}

size_t plan_attention(const ggml::Tensor& node, int threads) {
    // OpenMP may start fewer threads than were planned, and then the items are larger.
    return 64 + threads * Division(node, 1).scratch_bytes;
}

void compute_attention(const Kernels& kernels, const ggml::Tensor& node, const ggml::Thread& thread,
                       WorkQueue& queue) {
    const ggml::Tensor &query = *node.src[0], &keys = *node.src[1], &values = *node.src[2];
    const ggml::Tensor *mask = node.src[3], *sinks = node.src[4];
    const Division division(node, thread.count);
    queue.run(thread, division.runs * division.tiles, [&](int64_t item) {
        const int64_t first_head = item / division.tiles * division.heads;
        const int64_t first_query = item % division.tiles * division.count;
        Query queries[MOST_ITEM_QUERIES];
        Attention job = {};
        job.queries = queries;
        job.heads = static_cast<int>(std::min(division.heads, keys.ne[2] - first_head));
        job.count = static_cast<int>(std::min(division.count, division.queries - first_query));
        job.keys = rows_of(keys, first_head);
        job.values = rows_of(values, first_head);
        job.first = keys.ne[1];
        job.scale = node.float_param(0);
        job.soft_cap = node.float_param(2);
        job.scratch = first_line(thread.work) + thread.index * division.scratch_bytes;

        for (int index = job.count - 1; index >= 0; index--) {
            const int64_t token = (first_query + index) / division.group;
            const int64_t member = (first_query + index) % division.group;
            const uint16_t* row = mask ? mask->at<uint16_t>(token) : nullptr;
            if (member == 0 || index == 0) include_visible(row, keys.ne[1], job);
            for (int key_head = 0; key_head < job.heads; key_head++) {
                const int64_t head = (first_head + key_head) * division.group + member;
                queries[key_head * job.count + index] = {
                    query.at<float>(token, head), row,
                    alibi_slope(node.float_param(1), head, query.ne[2]),
                    sinks ? sinks->at<float>(0)[head] : -INFINITY, node.at<float>(head, token)};
            }
        }
        job.first = std::min(job.first, job.last);
        kernels.attend(job);
    });
}

}  // namespace specdec
