// Packed copies of a model's matrices, each made when it is first multiplied.
#pragma once

#include <unordered_map>

#include "graph/work_queue.h"

namespace specdec {

// A node's weights, in strips. A tensor with experts holds several matrices.
struct Matrices {
    Matrices(const ggml::Tensor& weights, const Kernels& kernels, Type format);
    Rows rows(int64_t matrix, int64_t strip) const;

    const ggml::Tensor& tensor;
    const Type type;  // As multiplied. Only a copy's can differ from the tensor's.
    const Product& product;
    const int64_t columns, count, strips;  // Strips of each matrix.
    const size_t row_bytes, strip_bytes;
    const char* packed = nullptr;  // Null if they are read in place.
};

class WeightStore {
  public:
    // Copies take up to `capacity` bytes. Only a mapped file's weights are copied, because only
    // their pages can be given back. With `requantize`, 8 and 16 bits become 5 in the copy.
    WeightStore(const Kernels& kernels, size_t capacity, bool requantize);
    ~WeightStore();
    WeightStore(const WeightStore&) = delete;
    WeightStore& operator=(const WeightStore&) = delete;

    // By one thread, while a graph is planned.
    Matrices reserve(const ggml::Tensor& weights);
    // By all threads.
    Matrices fetch(const ggml::Tensor& weights, const ggml::Thread& thread, WorkQueue& queue);
    size_t used_bytes() const { return used_; }

  private:
    struct Copy {
        char* packed;
        Type type;
        bool filled;
    };
    Copy* copy_of(const ggml::Tensor& weights);

    const Kernels& kernels_;
    const bool requantize_;
    std::unordered_map<const char*, Copy> copies_;
    char* memory_ = nullptr;
    size_t capacity_, used_ = 0;
};

}  // namespace specdec
