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

Type with_fewer_bits(const ggml::Tensor& weights) {
    const Type type = weights.type;
    const bool wide = type == Type::Q8_0 || type == Type::F16 || type == Type::BF16;
    const bool whole_blocks =
        weights.ne[0] % ggml::call.type_traits(Type::Q5_0)->block_columns == 0;
    return wide && whole_blocks ? Type::Q5_0 : type;
}

// The same rows in the format of the copy, held by `stored`.
Rows requantized(const Rows& rows, const Matrices& matrices, std::vector<char>& stored) {
    const size_t row_bytes = ggml::call.row_size(matrices.type, matrices.columns);
    const auto to_float = ggml::call.type_traits(matrices.tensor.type)->to_float;
    const auto from_float = ggml::call.type_traits(matrices.type)->from_float;
    std::vector<float> values(matrices.columns);
    stored.resize(rows.count * row_bytes);
    for (int row = 0; row < rows.count; row++) {
        to_float(rows.data + row * rows.stride, values.data(), matrices.columns);
        from_float(values.data(), stored.data() + row * row_bytes, matrices.columns);
    }
    return {stored.data(), row_bytes, row_bytes, rows.count};
}

void fill(char* copy, const Matrices& matrices, const ggml::Thread& thread, WorkQueue& queue) {
    const int64_t strips = matrices.count * matrices.strips;
    const int64_t each = divide_up(
        std::min<int64_t>(PACKING_BYTES, strips * matrices.strip_bytes / thread.count + 1),
        matrices.strip_bytes);
    const auto rows_of = [&](int64_t strip) {
        return matrices.rows(strip / matrices.strips, strip % matrices.strips);
    };
    queue.run(thread, divide_up(strips, each), [&](int64_t item) {
        const int64_t first = item * each, last = std::min(first + each, strips);
        std::vector<char> stored;
        for (int64_t strip = first; strip < last; strip++) {
            Rows rows = rows_of(strip);
            if (matrices.type != matrices.tensor.type) rows = requantized(rows, matrices, stored);
            matrices.product.pack(rows, matrices.columns, copy + strip * matrices.strip_bytes);
        }
        const Rows end = rows_of(last - 1);
        // A later reader, such as the lookup of a tied embedding, gets them from the file.
        advise(rows_of(first).data, end.data + end.count * end.stride, MADV_DONTNEED);
    });
}

}  // namespace

Matrices::Matrices(const ggml::Tensor& weights, const Kernels& kernels, Type format)
    : tensor(weights),
      type(format),
      product(*kernels.product(format)),
      columns(weights.ne[0]),
      count(weights.ne[2] * weights.ne[3]),
      strips(divide_up(weights.ne[1], product.strip_rows)),
      row_bytes(ggml::call.row_size(weights.type, columns)),
      strip_bytes(product.strip_bytes(columns)) {}

Rows Matrices::rows(int64_t matrix, int64_t strip) const {
    const int64_t first = strip * product.strip_rows;
    return {tensor.at<char>(first, matrix % tensor.ne[2], matrix / tensor.ne[2]), tensor.nb[1],
            row_bytes,
            static_cast<int>(std::min<int64_t>(product.strip_rows, tensor.ne[1] - first))};
}

WeightStore::WeightStore(const Kernels& kernels, size_t capacity, bool requantize)
    : kernels_(kernels), requantize_(requantize), capacity_(capacity) {
    // The capacity is a loose bound. Linux would refuse to reserve more than the machine has.
    const int flags = MAP_PRIVATE | MAP_ANON | MAP_NORESERVE;
    void* mapped = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, flags, -1, 0);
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

WeightStore::Copy* WeightStore::copy_of(const ggml::Tensor& weights) {
    const auto found = copies_.find(weights.data);
    return found == copies_.end() || weights.view_src ? nullptr : &found->second;
}

Matrices WeightStore::reserve(const ggml::Tensor& weights) {
    if (const Copy* copy = copy_of(weights)) return {weights, kernels_, copy->type};
    const Matrices copied(weights, kernels_, requantize_ ? with_fewer_bits(weights) : weights.type);
    const size_t bytes = whole_lines(copied.count * copied.strips * copied.strip_bytes);
    if (bytes > capacity_ - used_ || !is_mapped_whole(weights)) {
        return {weights, kernels_, weights.type};
    }
    copies_[weights.data] = {memory_ + used_, copied.type, false};
    used_ += bytes;
#ifdef MADV_NOHUGEPAGE
    // Or reading a small neighbour, such as a norm, would bring megabytes of it back.
    advise(weights.data, weights.data + weights.ne[3] * weights.nb[3], MADV_NOHUGEPAGE);
#endif
    return copied;
}

Matrices WeightStore::fetch(const ggml::Tensor& weights, const ggml::Thread& thread,
                            WorkQueue& queue) {
    Copy* const copy = copy_of(weights);
    Matrices matrices(weights, kernels_, copy ? copy->type : weights.type);
    if (!copy) return matrices;
    matrices.packed = copy->packed;
    if (!copy->filled) {
        fill(copy->packed, matrices, thread, queue);
        ggml::wait_for_all(thread);
        if (thread.index == 0) copy->filled = true;
    }
    return matrices;
}

}  // namespace specdec
