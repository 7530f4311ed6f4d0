// For count_arm_instructions.py. It runs each product between two calls of `mark`, and prints a
// line that names it. No kernel branches on its data, so zeros will do.
#include <cstdio>
#include <vector>

#include "kernels.h"

using namespace specdec;
using Theirs = void(int columns, float* out, size_t stride, const void* weights, const void* inputs,
                    int tokens, int rows);

extern "C" {
const Kernels* specdec_kernels_neon();
Theirs ggml_gemv_q4_K_8x4_q8_K, ggml_gemm_q4_K_8x4_q8_K, ggml_gemm_q4_K_8x8_q8_K;
Theirs ggml_gemv_q6_K_8x4_q8_K, ggml_gemm_q6_K_8x4_q8_K, ggml_gemm_q6_K_8x8_q8_K;
Theirs ggml_gemv_q4_0_4x4_q8_0, ggml_gemm_q4_0_4x4_q8_0, ggml_gemm_q4_0_4x8_q8_0;
Theirs ggml_gemv_q8_0_4x4_q8_0, ggml_gemm_q8_0_4x4_q8_0, ggml_gemm_q8_0_4x8_q8_0;

__attribute__((noipa)) void mark() {}
}

constexpr int ROWS = 8, COLUMNS = 2048;
alignas(64) char weights[1 << 16], inputs[1 << 17];
float results[MOST_TOKENS][ROWS];

template <class Work>
void measure(const char* format, const char* kernels, int tokens, Work work) {
    std::printf("%s\t%s\t%d\t%d\n", format, kernels, tokens, ROWS * COLUMNS * tokens);
    mark();
    work();
    mark();
}

// llama.cpp takes tokens four at a time, and the rest one by one.
void compare(const char* format, Type type, Theirs* single, Theirs* dotprod, Theirs* i8mm) {
    const Product& product = *specdec_kernels_neon()->product(type);
    std::vector<float*> outputs;
    for (float* row : results) outputs.push_back(row);
    for (const int tokens : {1, 3, 4, 8, 16}) {
        measure(format, "specdec", tokens, [&] {
            product.multiply(
                {{weights, 0, 0, ROWS}, weights, COLUMNS, inputs, tokens, outputs.data(), 0});
        });
        for (Theirs* four : {dotprod, i8mm}) {
            if (four == i8mm && tokens < 4) continue;
            measure(format, four == i8mm ? "llama.cpp, i8mm" : "llama.cpp", tokens, [&] {
                if (tokens >= 4)
                    four(COLUMNS, *results, ROWS, weights, inputs, tokens / 4 * 4, ROWS);
                for (int left = 0; left < tokens % 4; left++) {
                    single(COLUMNS, *results, ROWS, weights, inputs, 1, ROWS);
                }
            });
        }
    }
}

int main() {
    compare("Q4_K", Type::Q4_K, ggml_gemv_q4_K_8x4_q8_K, ggml_gemm_q4_K_8x4_q8_K,
            ggml_gemm_q4_K_8x8_q8_K);
    compare("Q6_K", Type::Q6_K, ggml_gemv_q6_K_8x4_q8_K, ggml_gemm_q6_K_8x4_q8_K,
            ggml_gemm_q6_K_8x8_q8_K);
    compare("Q4_0", Type::Q4_0, ggml_gemv_q4_0_4x4_q8_0, ggml_gemm_q4_0_4x4_q8_0,
            ggml_gemm_q4_0_4x8_q8_0);
    compare("Q8_0", Type::Q8_0, ggml_gemv_q8_0_4x4_q8_0, ggml_gemm_q8_0_4x4_q8_0,
            ggml_gemm_q8_0_4x8_q8_0);
}
