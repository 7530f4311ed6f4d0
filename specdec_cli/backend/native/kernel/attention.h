// Attention in two passes over llama.cpp's cache: scores, then values.
//
// A query's bits depend only on the cells that it sees, in their order. Each score is summed
// along the head, the largest is exact, the softmax's total is summed in integers, and values are
// added cell after cell, where a hidden cell adds zero.
#pragma once

#include <limits>

#include "kernel/lanes.h"

namespace specdec {
namespace {

constexpr int BLOCK_CELLS = PANELS * LANES;
constexpr int CELLS_AHEAD = 32;  // From the block that is read to the one that is prefetched.
constexpr float HIDDEN = -std::numeric_limits<float>::infinity();
constexpr float TOTAL_UNIT = 0x1p29f;  // A weight of 1, in the softmax's total.

// For x <= 0. Weights under e^-60 are zero, which keeps slow subnormals out of the sums.
INLINED Floats exponential(Floats x) {
    const Floats shifted = fused(x, splat(1.44269504f), splat(0x1.8p23f));
    const Floats whole = shifted - 0x1.8p23f;
    const Floats rest = fused(whole, splat(2.12194440e-4f), fused(whole, splat(-0.693359375f), x));
    Floats sum = splat(1.f / 720);
    UNROLLED for (float term : {1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) {
        sum = fused(sum, rest, splat(term));
    }
    return x > -60.f ? as_floats(as_words(sum) + (as_words(shifted) << 23)) : Floats{};
}

INLINED Floats hyperbolic_tangent(Floats x) {
    const Words sign = as_words(x) & 0x80000000u;
    const Floats decay = exponential(as_floats(as_words(x) ^ sign) * -2.f);
    return as_floats(as_words((1.f - decay) / (1.f + decay)) ^ sign);
}

INLINED size_t offset_of(const Attention& job, const CacheRows& rows, int64_t cell) {
    cell = std::min(cell, job.last - 1);
    return (job.order ? job.order[cell] : cell) * rows.cell_stride;
}

// Spreads the requests for a later block's rows over the work on this one, in memory's order.
class Lookahead {
  public:
    Lookahead(const Attention& job, const CacheRows& rows)
        : job_(job), rows_(rows), run_bytes_((job.heads - 1) * rows.head_stride + 2 * rows.size) {}

    void aim_at(int64_t cell) {
        cell_ = cell;
        row_ = reinterpret_cast<uintptr_t>(rows_.data) + offset_of(job_, rows_, cell);
        offset_ = 0;
    }

    INLINED void fetch(int bytes) {
        for (; bytes > 0; bytes -= CACHE_LINE) {
            prefetch(row_ + offset_);
            offset_ += CACHE_LINE;
            if (offset_ >= run_bytes_) aim_at(cell_ + 1);
        }
    }

  private:
    const Attention& job_;
    const CacheRows rows_;
    const size_t run_bytes_;
    int64_t cell_ = 0;
    uintptr_t row_ = 0;
    size_t offset_ = 0;
};

class Attender {
  public:
    explicit Attender(const Attention& attention)
        : job_(attention),
          queries_(job_.heads * job_.count),
          first_(job_.first / BLOCK_CELLS * BLOCK_CELLS),
          free_(job_.scratch) {
        const size_t largest = std::max(job_.keys.size, job_.values.size);
        const size_t blocks = (job_.last - first_ + BLOCK_CELLS - 1) / BLOCK_CELLS;
        scores_ = take<Floats>(blocks * queries_ * PANELS);
        largest_ = take<Floats>(queries_);
        totals_ = take<uint64_t>(queries_ * LANES);
        sums_ = take<float>(queries_ * job_.values.size);
        converted_ = take<float>(largest * BLOCK_CELLS);
        gathered_ = take<char>(2 * largest * BLOCK_CELLS);
        weights_ = take<float>(job_.count * BLOCK_CELLS);
    }

    void run() {
        for (int q = 0; q < queries_; q++) largest_[q] = splat(job_.queries[q].sink);
        each_block(job_.keys, [&](Block block, Lookahead& next) {
            convert_keys(block, next);
            in_tiles(job_.count, Scoring{*this, block});
        });
        for (int q = 0; q < queries_; q++) {
            float lanes[LANES];
            store(lanes, largest_[q]);
            largest_[q] = splat(*std::max_element(lanes, lanes + LANES));
        }
        std::fill_n(totals_, queries_ * LANES, 0);
        std::fill_n(sums_, queries_ * job_.values.size, 0.f);
        each_block(job_.values, [&](Block block, Lookahead& next) {
            convert_values(block, next);
            weigh(block);
            in_tiles(job_.count, Adding{*this, block});
        });
        for (int q = 0; q < queries_; q++) write_output(q);
    }

  private:
    // One head's part of a few cells.
    struct Block {
        const char* rows;
        const size_t* offsets;  // Of each cell's row. The last is repeated to fill the block.
        int64_t cell;
        int cells;
        int query;  // The head's first.
        Floats* scores;
    };

    template <class Value>
    Value* take(size_t count) {
        free_ += -reinterpret_cast<uintptr_t>(free_) % CACHE_LINE;
        Value* taken = reinterpret_cast<Value*>(free_);
        free_ += count * sizeof(Value);
        return taken;
    }

    // A cell's heads lie side by side, so going through them together reads long runs.
    template <class Work>
    INLINED void each_block(const CacheRows& cache, Work work) {
        Lookahead next(job_, cache);
        Floats* scores = scores_;
        for (int64_t cell = first_; cell < job_.last; cell += BLOCK_CELLS) {
            next.aim_at(cell + CELLS_AHEAD);
            const int cells = static_cast<int>(std::min<int64_t>(BLOCK_CELLS, job_.last - cell));
            size_t offsets[BLOCK_CELLS];
            for (int i = 0; i < BLOCK_CELLS; i++) offsets[i] = offset_of(job_, cache, cell + i);
            for (int head = 0; head < job_.heads; head++, scores += job_.count * PANELS) {
                const char* rows = cache.data + head * cache.head_stride;
                work(Block{rows, offsets, cell, cells, head * job_.count, scores}, next);
            }
        }
    }

    // Into (dimension, cell), so that a lane is a cell.
    void convert_keys(const Block& block, Lookahead& next) {
        // With memcpy, GCC would move it in two halves.
        typedef char Chunk __attribute__((vector_size(32), aligned(1)));
        const int bytes = 2 * job_.keys.size;
        // Rows that are a power of two apart would push each other out of the nearest cache.
        for (int cell = 0; cell < BLOCK_CELLS; cell++) {
            const char* row = block.rows + block.offsets[cell];
            for (int at = 0; at < bytes; at += 32) {
                *reinterpret_cast<Chunk*>(gathered_ + cell * bytes + at) =
                    *reinterpret_cast<const Chunk*>(row + at);
            }
        }
        Floats* keys = reinterpret_cast<Floats*>(converted_);
        for (int at = 0; at < bytes; at += 16, keys += 8 * PANELS) {
            UNROLLED for (int p = 0; p < PANELS; p++) {
                next.fetch(16 * LANES);
                Words pairs[4];
                transpose(gathered_ + p * LANES * bytes + at, bytes, pairs);
                UNROLLED for (int i = 0; i < 4; i++) {
                    split_halves(pairs[i], keys[2 * i * PANELS + p],
                                 keys[(2 * i + 1) * PANELS + p]);
                }
            }
        }
    }

    struct Scoring {
        const Attender& self;
        const Block& block;

        template <int QUERIES>
        INLINED void run(int first) const {
            const Query* queries = self.job_.queries + block.query + first;
            const Floats* keys = reinterpret_cast<const Floats*>(self.converted_);
            Floats sums[QUERIES][PANELS] = {};
            _Pragma("GCC unroll 4") for (int d = 0, size = self.job_.keys.size; d < size; d++) {
                UNROLLED for (int q = 0; q < QUERIES; q++) {
                    const Floats value = splat(queries[q].values[d]);
                    UNROLLED for (int p = 0; p < PANELS; p++) {
                        sums[q][p] = fused(keys[d * PANELS + p], value, sums[q][p]);
                    }
                }
            }
            UNROLLED for (int q = 0; q < QUERIES; q++) {
                self.keep_scores(block, first + q, sums[q][0], sums[q][1]);
            }
        }
    };

    INLINED void keep_scores(const Block& block, int index, Floats low, Floats high) const {
        const Query& query = job_.queries[block.query + index];
        const uint16_t* mask = query.mask + (query.mask ? block.cell : 0);
        uint16_t padded[BLOCK_CELLS];
        if (!query.mask || block.cells < BLOCK_CELLS) {
            for (int cell = 0; cell < BLOCK_CELLS; cell++) {
                padded[cell] = cell >= block.cells ? HIDDEN_HALF : query.mask ? mask[cell] : 0;
            }
            mask = padded;
        }
        UNROLLED for (int p = 0; p < PANELS; p++) {
            Floats score = (p ? high : low) * job_.scale;
            if (job_.soft_cap != 0)
                score = hyperbolic_tangent(score / job_.soft_cap) * job_.soft_cap;
            const Floats bias = load_halves(mask + p * LANES);
            score = bias == HIDDEN ? bias : fused(bias, splat(query.slope), score);
            block.scores[index * PANELS + p] = score;
            largest_[block.query + index] = larger(score, largest_[block.query + index]);
        }
    }

    void convert_values(const Block& block, Lookahead& next) {
        const int size = job_.values.size;
        for (int cell = 0; cell < block.cells; cell++) {
            next.fetch(2 * size);
            const char* row = block.rows + block.offsets[cell];
            _Pragma("GCC unroll 2") for (int d = 0; d < size; d += LANES) {
                store(converted_ + cell * size + d, load_halves(row + 2 * d));
            }
        }
    }

    static INLINED Words in_units(Floats weight) { return to_words(weight * TOTAL_UNIT + 0.5f); }

    void weigh(const Block& block) {
        for (int index = 0; index < job_.count; index++) {
            const int q = block.query + index;
            Words units = {};
            UNROLLED for (int p = 0; p < PANELS; p++) {
                const Floats weight = exponential(block.scores[index * PANELS + p] - largest_[q]);
                store(weights_ + index * BLOCK_CELLS + p * LANES, weight);
                units += in_units(weight);
            }
            uint32_t lanes[LANES];
            store(lanes, units);
            uint64_t* const totals = totals_ + q * LANES;
            UNROLLED for (int lane = 0; lane < LANES; lane++) totals[lane] += lanes[lane];
        }
    }

    struct Adding {
        const Attender& self;
        const Block& block;

        template <int QUERIES>
        INLINED void run(int first) const {
            constexpr int VECTORS = QUERIES <= 2 ? 4 : VALUE_VECTORS;
            const int size = self.job_.values.size;
            int d = 0;
            for (; d + VECTORS * LANES <= size; d += VECTORS * LANES)
                add<QUERIES, VECTORS>(first, d);
            for (; d < size; d += LANES) add<QUERIES, 1>(first, d);
        }

        template <int QUERIES, int VECTORS>
        INLINED void add(int first, int d) const {
            const int size = self.job_.values.size;
            float* const kept = self.sums_ + (block.query + first) * size + d;
            const float* weights = self.weights_ + first * BLOCK_CELLS;
            const float* values = self.converted_ + d;
            Floats sums[QUERIES][VECTORS];
            UNROLLED for (int q = 0; q < QUERIES; q++) {
                UNROLLED for (int v = 0; v < VECTORS; v++) {
                    sums[q][v] = load<Floats>(kept + q * size + v * LANES);
                }
            }
            const int cells = block.cells;
            _Pragma("GCC unroll 2") for (int cell = 0; cell < cells; cell++, values += size) {
                UNROLLED for (int q = 0; q < QUERIES; q++) {
                    const Floats weight = splat(weights[q * BLOCK_CELLS + cell]);
                    UNROLLED for (int v = 0; v < VECTORS; v++) {
                        sums[q][v] = fused(load<Floats>(values + v * LANES), weight, sums[q][v]);
                    }
                }
            }
            UNROLLED for (int q = 0; q < QUERIES; q++) {
                UNROLLED for (int v = 0; v < VECTORS; v++) {
                    store(kept + q * size + v * LANES, sums[q][v]);
                }
            }
        }
    };

    void write_output(int q) const {
        const Query& query = job_.queries[q];
        const Words sink = in_units(exponential(splat(query.sink) - largest_[q]));
        uint64_t total = load<uint32_t>(&sink);
        for (int lane = 0; lane < LANES; lane++) total += totals_[q * LANES + lane];
        const float factor = total ? TOTAL_UNIT / static_cast<float>(total) : 0;
        const int size = job_.values.size;
        for (int d = 0; d < size; d += LANES) {
            store(query.output + d, load<Floats>(sums_ + q * size + d) * factor);
        }
    }

    const Attention job_;
    const int queries_;
    const int64_t first_;
    char* free_;
    Floats* scores_;   // (block, query, cell)
    Floats* largest_;  // (query)
    uint64_t* totals_;
    float* sums_;  // (query, dimension)
    float* converted_;
    char* gathered_;
    float* weights_;  // (query of one head, cell)
};

void attend(const Attention& attention) { Attender(attention).run(); }

}  // namespace
}  // namespace specdec
