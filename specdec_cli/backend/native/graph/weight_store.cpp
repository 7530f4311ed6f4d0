#include "graph/weight_store.h"

#include <sys/mman.h>
#include <unistd.h>

namespace specdec {
namespace {

constexpr int64_t PACKING_BYTES = 4 << 20;  // Each thread has this much twice, for a moment.

bool is_mapped_whole(const ggml::Tensor& tensor) {
    return !tensor.view_src && tensor.buffer &&
           !std::strcmp(ggml::call.buffer_name(tensor.buffer), "CPU_Mapped");
}

void advise(const char* first, const char* last, int advice) {
    const uintptr_t page = sysconf(_SC_PAGESIZE);
    const uintptr_t from = reinterpret_cast<uintptr_t>(first) / page * page;
    madvise(reinterpret_cast<void*>(from), reinterpret_cast<uintptr_t>(last) - from, advice);
}

}  // namespace

Matrices::Matrices(const ggml::Tensor& weights, const Product& kernel)
    : tensor(weights),
      product(kernel),
      columns(weights.ne[0]),
      count(weights.ne[2] * weights.ne[3]),
      strips(divide_up(weights.ne[1], kernel.strip_rows)),
      row_bytes(ggml::call.row_size(weights.type, columns)),
      strip_bytes(kernel.strip_bytes(columns)) {}

Rows Matrices::rows(int64_t matrix, int64_t strip) const {
    const int64_t first = strip * product.strip_rows;
    return {tensor.at<char>(first, matrix % tensor.ne[2], matrix / tensor.ne[2]), tensor.nb[1],
            row_bytes,
            static_cast<int>(std::min<int64_t>(product.strip_rows, tensor.ne[1] - first))};
}

WeightStore::WeightStore(size_t capacity) : capacity_(capacity) {
    void* mapped = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (mapped == MAP_FAILED) {
        capacity_ = 0;
        return;
    }
    memory_ = static_cast<char*>(mapped);
#ifdef MADV_HUGEPAGE
    madvise(memory_, capacity, MADV_HUGEPAGE);
#endif
}

WeightStore::~WeightStore() {
    if (memory_) munmap(memory_, capacity_);
}

void WeightStore::reserve(const Matrices& matrices) {
    const size_t bytes = whole_lines(matrices.count * matrices.strips * matrices.strip_bytes);
    if (bytes > capacity_ - used_ || !is_mapped_whole(matrices.tensor)) return;
    const ggml::Tensor& tensor = matrices.tensor;
    if (!copies_.try_emplace(tensor.data, Copy{memory_ + used_, false}).second) return;
    used_ += bytes;
#ifdef MADV_NOHUGEPAGE
    // Or reading a small neighbour, such as a norm, would bring megabytes of it back.
    advise(tensor.data, tensor.data + tensor.ne[3] * tensor.nb[3], MADV_NOHUGEPAGE);
#endif
}

void WeightStore::fetch(const ggml::Thread& thread, WorkQueue& queue, Matrices& matrices) {
    const auto found = copies_.find(matrices.tensor.data);
    if (found == copies_.end() || matrices.tensor.view_src) return;
    Copy& copy = found->second;
    matrices.packed = copy.packed;
    if (copy.filled) return;

    const int64_t strips = matrices.count * matrices.strips;
    const int64_t each = divide_up(
        std::min<int64_t>(PACKING_BYTES, strips * matrices.strip_bytes / thread.count + 1),
        matrices.strip_bytes);
    const auto rows_of = [&](int64_t strip) {
        return matrices.rows(strip / matrices.strips, strip % matrices.strips);
    };
    queue.run(thread, divide_up(strips, each), [&](int64_t item) {
        const int64_t first = item * each, last = std::min(first + each, strips);
        for (int64_t strip = first; strip < last; strip++) {
            char* packed = copy.packed + strip * matrices.strip_bytes;
            matrices.product.pack(rows_of(strip), matrices.columns, packed);
        }
        const Rows end = rows_of(last - 1);
        // Whoever reads them again, as the lookup of a tied embedding does, gets them from the
        // file.
        advise(rows_of(first).data, end.data + end.count * end.stride, MADV_DONTNEED);
    });
    ggml::wait_for_all(thread);
    if (thread.index == 0) copy.filled = true;
}

}  // namespace specdec
