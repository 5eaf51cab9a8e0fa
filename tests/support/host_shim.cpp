// Runs the product's .cu files on the host. KERNELS names the file that holds their text.
#include <algorithm>
#include <barrier>
#include <bit>
#include <cmath>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

struct Index { int x; };
static thread_local Index threadIdx, blockIdx, blockDim;
static std::barrier<>* block_barrier;

#define __global__
#define __device__
#define __shared__ static
using std::max;
using std::min;
static void __syncthreads() { block_barrier->arrive_and_wait(); }
static int atomicAdd(int* at, int step) { return __atomic_fetch_add(at, step, __ATOMIC_SEQ_CST); }
static unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
static float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

#include KERNELS

template <typename... T, size_t... N>
static void call(void (*kernel)(T...), void** arguments, std::index_sequence<N...>) {
    kernel(*static_cast<T*>(arguments[N])...);
}

// Blocks run last first, since a GPU promises no order. A kernel with a barrier gets real threads,
// though fewer than it asked for.
template <typename... T>
static int run(void (*kernel)(T...), int blocks, int threads, bool together, void** arguments,
               const int* sizes, int count) {
    const int expected[] = {sizeof(T)...};
    if (count != sizeof...(T) || !std::equal(sizes, sizes + count, expected)) return 1;
    if (together) threads = 5;
    std::barrier<> barrier(threads);
    block_barrier = &barrier;
    for (int block = blocks - 1; block >= 0; --block) {
        std::vector<std::jthread> running;
        for (int thread = 0; thread < threads; ++thread) {
            auto body = [=] {
                threadIdx = {thread}, blockIdx = {block}, blockDim = {threads};
                call(kernel, arguments, std::index_sequence_for<T...>());
            };
            if (together) running.emplace_back(body); else body();
        }
    }
    return 0;
}

extern "C" int launch(const char* name, int blocks, int threads, void** arguments, const int* sizes,
                      int count) {
#define TRY(kernel, together) \
    if (!strcmp(name, #kernel)) return run(kernel, blocks, threads, together, arguments, sizes, count);
    TRY(letterbox, false) TRY(find_candidates, false) TRY(rank_and_decode, false) TRY(suppress, true)
    return 2;
}
