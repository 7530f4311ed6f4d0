// Packed copies of a model's matrices, each made when it is first multiplied.
#pragma once

#include <unordered_map>

#include "graph/work_queue.h"

namespace specdec {

// A node's weights, in strips. A tensor with experts holds several matrices.
struct Matrices {
    Matrices(const ggml::Tensor& weights, const Product& kernel);
    Rows rows(int64_t matrix, int64_t strip) const;

    const ggml::Tensor& tensor;
    const Product& product;
    const int64_t columns, count, strips;  // Strips of each matrix.
    const size_t row_bytes, strip_bytes;
    const char* packed = nullptr;  // Null if they are read in place.
};

class WeightStore {
  public:
    // Copies take up to `capacity` bytes. Only a mapped file's weights are copied, because only
    // their pages can be given back.
    explicit WeightStore(size_t capacity);
    ~WeightStore();
    WeightStore(const WeightStore&) = delete;
    WeightStore& operator=(const WeightStore&) = delete;

    void reserve(const Matrices& matrices);  // By one thread, while a graph is planned.
    void fetch(const ggml::Thread& thread, WorkQueue& queue, Matrices& matrices);  // By all.
    size_t used_bytes() const { return used_; }

  private:
    struct Copy {
        char* packed;
        bool filled;
    };
    std::unordered_map<const char*, Copy> copies_;
    char* memory_ = nullptr;
    size_t capacity_, used_ = 0;
};

}  // namespace specdec
