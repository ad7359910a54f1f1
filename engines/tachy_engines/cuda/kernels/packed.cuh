// What the kernels of the packed encoder share. Clips lie end to end, and no kernel reads past its own.
// graphs/conformer_packed.py has the defines. Block x is a part of the work, and y a clip, frame or tile.

// Written by the host; cuda/packing.py has the same fields.
struct alignas(16) Clip { int first_sample, samples, first_frame, frames; };
struct alignas(16) Tile { int first_frame, frames, start, unused; };  // `start` counts from the clip's first frame

typedef unsigned int Pair;  // two fp16 numbers

__device__ void add_product(float2& sum, float2 a, float2 b) { sum = {sum.x + a.x * b.x, sum.y + a.y * b.y}; }

__device__ float2 widen(Pair pair) {
    float2 wide;
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
        : "=f"(wide.x), "=f"(wide.y) : "r"(pair));
    return wide;
}

__device__ Pair narrow(float low, float high) {
    Pair pair;
#if __CUDA_ARCH__ >= 800 && !TURING
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
    asm("{ .reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
        : "=r"(pair) : "f"(low), "f"(high));
#endif
    return pair;
}

// sums [16, 8] += a [16, 16] times b [16, 8], each spread over a warp as PTX lays down.
__device__ void multiply_add(float (&sums)[4], Pair a0, Pair a1, Pair a2, Pair a3, Pair b0, Pair b1) {
#define SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
#if __CUDA_ARCH__ >= 800 && !TURING
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : SUMS : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
        : SUMS : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
#endif
}

// Four blocks of 8 by 8 in shared memory, transposed. Each thread points at one of their 32 rows.
__device__ uint4 load_transposed(const uint4* row) {
    uint4 blocks;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(blocks.x), "=r"(blocks.y), "=r"(blocks.z), "=r"(blocks.w)
                 : "r"(unsigned(__cvta_generic_to_shared(row))) : "memory");
    return blocks;
}

__device__ void start_copy(uint4* shared, const uint4* global) {
#if __CUDA_ARCH__ >= 800 && !TURING
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :: "r"(unsigned(__cvta_generic_to_shared(shared))), "l"(global) : "memory");
#else
    *shared = *global;
#endif
}

__device__ void finish_copies() {
#if __CUDA_ARCH__ >= 800 && !TURING
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}
