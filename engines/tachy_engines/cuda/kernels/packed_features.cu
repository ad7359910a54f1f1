// Log-mel features of packed clips, in fp32: graphs/mel.py by a fast Fourier transform.
// A clip's features start at row FEATURES_A_FRAME * first_frame.

constexpr int BINS = FFT_SIZE / 2 + 1;

__device__ float emphasised(const float* samples, int count, int place) {
    if (place < 0 || place >= count) return 0;
    return samples[place] - (place ? PREEMPHASIS * samples[place - 1] : 0);
}

// A warp transforms two windows at once, as the real and imaginary parts of one.
extern "C" __global__ void __launch_bounds__(THREADS)
log_mel(const Clip* clips, const int* owners, const float* samples, const float* taper, const float* bank,
        const int2* band_bins, float* features) {
    __shared__ float2 turns[FFT_SIZE / 2], spectra[THREADS / 32][FFT_SIZE], powers[THREADS / 32][BINS];
    if (owners[blockIdx.y] < 0) return;
    const Clip clip = clips[owners[blockIdx.y]];
    for (int i = threadIdx.x; i < FFT_SIZE / 2; i += THREADS) sincospif(-2.0f * i / FFT_SIZE, &turns[i].y, &turns[i].x);
    __syncthreads();
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    float2 *z = spectra[warp], *power = powers[warp];
    samples += clip.first_sample;

    for (int row = 2 * warp; row < FEATURES_A_FRAME; row += THREADS / 16) {
        const int start = ((blockIdx.y - clip.first_frame) * FEATURES_A_FRAME + row) * HOP - WINDOW_LEAD;
        for (int i = lane; i < FFT_SIZE; i += 32) {
            z[i] = {0, 0};
            if (i < WINDOW_SIZE)
                z[i] = {taper[i] * emphasised(samples, clip.samples, start + i),
                        taper[i] * emphasised(samples, clip.samples, start + HOP + i)};
        }
#pragma unroll
        for (int half = FFT_SIZE / 2; half > 0; half /= 2) {
            __syncwarp();
#pragma unroll
            for (int i = lane; i < FFT_SIZE / 2; i += 32) {
                const int step = i % half, first = 2 * i - step;
                const float2 a = z[first], b = z[first + half], turn = turns[step * (FFT_SIZE / 2 / half)];
                const float real = a.x - b.x, imaginary = a.y - b.y;
                z[first] = {a.x + b.x, a.y + b.y};
                z[first + half] = {real * turn.x - imaginary * turn.y, real * turn.y + imaginary * turn.x};
            }
        }
        __syncwarp();
        const int unused_bits = __clz(FFT_SIZE) + 1;  // The bins come out in bit-reversed order.
        for (int bin = lane; bin < BINS; bin += 32) {
            const float2 a = z[__brev(bin) >> unused_bits], b = z[__brev(FFT_SIZE - bin) >> unused_bits];
            power[bin] = {((a.x + b.x) * (a.x + b.x) + (a.y - b.y) * (a.y - b.y)) / 4,
                          ((a.x - b.x) * (a.x - b.x) + (a.y + b.y) * (a.y + b.y)) / 4};
        }
        __syncwarp();
        float* out = features + (size_t(blockIdx.y) * FEATURES_A_FRAME + row) * BANDS;
        for (int band = lane; band < BANDS; band += 32) {
            const int2 bins = band_bins[band];
            float2 sum = {0, 0};
            for (int bin = bins.x; bin < bins.y; ++bin) {
                const float weight = bank[(bin - bins.x) * BANDS + band];
                sum = {sum.x + weight * power[bin].x, sum.y + weight * power[bin].y};
            }
            out[band] = logf(sum.x + LOG_GUARD), out[BANDS + band] = logf(sum.y + LOG_GUARD);
        }
    }
}

// Over the threads that have the same band.
__device__ float band_sum(float part) {
    __shared__ float parts[THREADS];
    __syncthreads();
    parts[threadIdx.x] = part;
    __syncthreads();
    float sum = 0;
    for (int i = threadIdx.x % BANDS_A_BLOCK; i < THREADS; i += BANDS_A_BLOCK) sum += parts[i];
    return sum;
}

extern "C" __global__ void __launch_bounds__(THREADS)
normalize(const Clip* clips, const float* __restrict__ features, float* __restrict__ normalized) {
    const Clip clip = clips[blockIdx.y];
    const int count = clip.samples / HOP, first = threadIdx.x / BANDS_A_BLOCK, step = THREADS / BANDS_A_BLOCK;
    if (!count) return;
    const int band = min(int(blockIdx.x * BANDS_A_BLOCK + threadIdx.x % BANDS_A_BLOCK), BANDS - 1);
    const size_t start = size_t(clip.first_frame) * FEATURES_A_FRAME * BANDS + band;
    features += start, normalized += start;
    // From the first row, so that a band that never changes comes out as zeros.
    const float origin = features[0];
    float sum = 0, squares = 0;
#pragma unroll 8
    for (int row = first; row < count; row += step) sum += features[row * BANDS] - origin;
    const float mean = origin + band_sum(sum) / count;
#pragma unroll 8
    for (int row = first; row < count; row += step) {
        const float centred = features[row * BANDS] - mean;
        squares += centred * centred;
    }
    const float gain = 1 / (sqrtf(band_sum(squares) / max(count - 1, 1)) + 1e-5f);
#pragma unroll 8
    for (int row = first; row < count; row += step) normalized[row * BANDS] = (features[row * BANDS] - mean) * gain;
}
