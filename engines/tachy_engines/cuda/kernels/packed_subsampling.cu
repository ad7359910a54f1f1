// The strided convolutions of graphs/subsampling.py on packed clips. A block makes one row of its output, and
// a thread two channels. Weights are [10, CHANNELS]: nine taps and the bias.

constexpr int PADDING = CAUSAL ? 2 : 1;
constexpr int PAIRS = CHANNELS / 2;

__device__ constexpr int halved(int size, int times = 1) {
    return times ? halved(CAUSAL ? size / 2 + 1 : (size + 1) / 2, times - 1) : size;
}

// The first convolution, its ReLU and the depthwise one after it: the model's largest tensor is never stored.
extern "C" __global__ void __launch_bounds__(THREADS)
first_convolutions(const Clip* clips, const int* owners, const float* features, const float2* first_weights,
                   const float2* second_weights, Pair* out) {
    constexpr int NEW_BANDS = halved(BANDS, 2), COLUMNS = 4 * NEW_BANDS + 4;
    __shared__ alignas(16) float patch[7][COLUMNS];
    if (owners[blockIdx.y] < 0) return;
    const Clip clip = clips[owners[blockIdx.y]];
    const int count = clip.samples / HOP, row = (blockIdx.y - clip.first_frame) * gridDim.x + blockIdx.x;
    features += size_t(clip.first_frame) * FEATURES_A_FRAME * BANDS;
    for (int i = threadIdx.x; i < 7 * COLUMNS; i += THREADS) {
        const int source = 4 * row - 3 * PADDING + i / COLUMNS, band = i % COLUMNS - 3 * PADDING;
        const bool real = source >= 0 && source < count && band >= 0 && band < BANDS;
        patch[i / COLUMNS][i % COLUMNS] = real ? features[source * BANDS + band] : 0;
    }
    __syncthreads();
    out += (size_t(blockIdx.y) * gridDim.x + blockIdx.x) * NEW_BANDS * PAIRS;

    for (int pair = threadIdx.x; pair < PAIRS; pair += THREADS) {
        float2 first[10], second[10];
#pragma unroll
        for (int tap = 0; tap < 10; ++tap) {
            first[tap] = first_weights[tap * PAIRS + pair], second[tap] = second_weights[tap * PAIRS + pair];
            const int source = 2 * row - PADDING + tap / 3;
            if (tap < 9 && (source < 0 || source >= halved(count))) second[tap] = {0, 0};
        }
        float2 sum = second[9];
#pragma unroll 8
        for (int column = 0; column <= 2 * NEW_BANDS; ++column) {
            // An even column is the last of one output's three, and the first of the next one's.
            float2 next = second[9];
            if (column >= PADDING && column - PADDING < halved(BANDS)) {
#pragma unroll
                for (int line = 0; line < 3; ++line) {
                    float2 value = first[9];
#pragma unroll
                    for (int tap = 0; tap < 9; ++tap) {
                        const float feature = patch[2 * line + tap / 3][2 * column + tap % 3];
                        add_product(value, first[tap], {feature, feature});
                    }
                    value = {fmaxf(value.x, 0), fmaxf(value.y, 0)};
                    add_product(sum, value, column % 2 ? second[3 * line + 1] : second[3 * line + 2]);
                    if (column % 2 == 0) add_product(next, value, second[3 * line]);
                }
            }
            if (column % 2) continue;
            if (column) out[(column / 2 - 1) * PAIRS + pair] = narrow(sum.x, sum.y);
            sum = next;
        }
    }
}

// Its input has been through `stages` halvings.
extern "C" __global__ void __launch_bounds__(THREADS)
strided_depthwise(const Clip* clips, const int* owners, const Pair* __restrict__ in, const float2* weights,
                  Pair* __restrict__ out, int stages) {
    if (owners[blockIdx.y] < 0) return;
    const Clip clip = clips[owners[blockIdx.y]];
    const int count = halved(clip.samples / HOP, stages), bands = halved(BANDS, stages);
    const int row = (blockIdx.y - clip.first_frame) * gridDim.x + blockIdx.x;
    in += size_t(clip.first_frame) * 2 * gridDim.x * bands * PAIRS;
    out += (size_t(blockIdx.y) * gridDim.x + blockIdx.x) * halved(bands) * PAIRS;
    for (int pair = threadIdx.x; pair < PAIRS; pair += THREADS) {
        float2 taps[10];
#pragma unroll
        for (int tap = 0; tap < 10; ++tap) taps[tap] = weights[tap * PAIRS + pair];
#pragma unroll 4
        for (int new_band = 0; new_band < halved(bands); ++new_band) {
            float2 sum = taps[9];
#pragma unroll
            for (int tap = 0; tap < 9; ++tap) {
                const int source = 2 * row - PADDING + tap / 3, band = 2 * new_band - PADDING + tap % 3;
                const bool real = source >= 0 && source < count && band >= 0 && band < bands;
                add_product(sum, widen(real ? in[(source * bands + band) * PAIRS + pair] : 0), taps[tap]);
            }
            out[new_band * PAIRS + pair] = narrow(sum.x, sum.y);
        }
    }
}
