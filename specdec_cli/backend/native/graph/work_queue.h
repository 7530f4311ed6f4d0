// Shares a node's items among threads that may be many, and unequally fast.
#pragma once

#include <algorithm>
#include <atomic>

#include "graph/ggml.h"

namespace specdec {

// Each thread goes forward through a range of its own, so that its prefetching runs on. Then it
// takes from the back of the others' ranges.
class WorkQueue {
  public:
    // Every thread must call this, and meet the others at a barrier before the next call.
    template <class Work>
    void run(const ggml::Thread& thread, int64_t items, Work work) {
        const int owners = static_cast<int>(std::min<int64_t>({thread.count, MOST_RANGES, items}));
        for (int step = 0; step < owners; step++) {
            const int owner = (thread.index + step) % owners;
            const int64_t first = items * owner / owners, last = items * (owner + 1) / owners;
            const bool own = owner == thread.index;
            std::atomic<uint64_t>& taken = ranges_[owner].taken;
            const auto used_up = [&](uint64_t counts) {
                return static_cast<int64_t>(counts % BACK + counts / BACK) >= last - first;
            };
            while (!used_up(taken.load(std::memory_order_relaxed))) {
                const uint64_t counts = taken.fetch_add(own ? 1 : BACK, std::memory_order_relaxed);
                if (used_up(counts)) break;
                work(own ? first + counts % BACK : last - 1 - counts / BACK);
            }
        }
        if (finished_.fetch_add(1, std::memory_order_acq_rel) == thread.count - 1) {
            for (int owner = 0; owner < owners; owner++) {
                ranges_[owner].taken.store(0, std::memory_order_relaxed);
            }
            finished_.store(0, std::memory_order_relaxed);
        }
    }

  private:
    static constexpr int MOST_RANGES = 128;
    static constexpr uint64_t BACK = uint64_t{1} << 32;
    struct alignas(128) Range {
        std::atomic<uint64_t> taken{0};  // From the front, plus BACK for each from the back.
    };
    Range ranges_[MOST_RANGES];
    alignas(128) std::atomic<int> finished_{0};
};

constexpr int64_t divide_up(int64_t amount, int64_t size) { return (amount + size - 1) / size; }
constexpr size_t whole_lines(size_t bytes) { return (bytes + 63) / 64 * 64; }

inline char* first_line(char* work) { return work + -reinterpret_cast<uintptr_t>(work) % 64; }

}  // namespace specdec
