// The two parts of a conformer layer that look across frames, on packed clips. A tile is TILE_FRAMES of one clip.

constexpr int STRIP = TILE_FRAMES / (THREADS / 32);  // a warp's frames
constexpr int KEYS = 32;                             // taken at a time
constexpr int HEAD_OCTETS = HEAD_WIDTH / 8;          // An octet is eight fp16 numbers.
constexpr int CHUNKS = HEAD_OCTETS / 4;
constexpr int PART_OCTETS = HEADS * HEAD_OCTETS, FRAME_OCTETS = 3 * PART_OCTETS;
constexpr float HIDDEN = -1e30f;

__device__ bool sees(int query, int key) {
    const int distance = query / CONTEXT_CHUNK - key / CONTEXT_CHUNK;
    return (LEFT_CONTEXT < 0 || distance <= LEFT_CONTEXT) && (RIGHT_CONTEXT < 0 || distance >= -RIGHT_CONTEXT);
}

// Past the clip's end its last frame is repeated: a neighbour's overflow must not get in, even with no weight.
template <int PITCH>
__device__ void start_rows(uint4 (&rows)[KEYS][PITCH], const uint4* source, int first, int frames) {
#pragma unroll
    for (int i = threadIdx.x; i < KEYS * HEAD_OCTETS; i += THREADS)
        start_copy(&rows[i / HEAD_OCTETS][i % HEAD_OCTETS],
                   source + min(first + i / HEAD_OCTETS, frames - 1) * FRAME_OCTETS + i % HEAD_OCTETS);
}

// The terms of a dot product may come in any order, so both sides take them in whole octets.
__device__ void add_chunk(float (&sums)[4], const uint4 (&queries)[2], uint4 other) {
    multiply_add(sums, queries[0].x, queries[1].x, queries[0].y, queries[1].y, other.x, other.y);
    multiply_add(sums, queries[0].z, queries[1].z, queries[0].w, queries[1].w, other.z, other.w);
}

// Softmax attention with relative positions, in one pass that stores no scores. A block is one head of a tile.
// `projected` has each frame's query, key and value. Row n of `positions` and `position_biases` is for a key
// that lies n - REACH frames after its query.
extern "C" __global__ void __launch_bounds__(THREADS, 3)
attention(const Tile* tiles, const uint4* __restrict__ projected, const uint4* __restrict__ positions,
          const float2* __restrict__ position_biases, Pair* __restrict__ out) {
    // The pitches keep each kind of read off its neighbours' banks.
    __shared__ uint4 keys[KEYS][HEAD_OCTETS / 8 * 8 + 4], values[KEYS][HEAD_OCTETS + 1];
    __shared__ alignas(8) float by_distance[THREADS / 32][STRIP][STRIP + KEYS + 8];
    const Tile tile = tiles[blockIdx.y];
    if (!tile.frames) return;
    const int head = blockIdx.x, warp = threadIdx.x / 32, lane = threadIdx.x % 32, row = lane / 4, quarter = lane % 4;
    const int first_query = tile.start + warp * STRIP;
    const bool working = first_query < tile.frames;
    projected += size_t(tile.first_frame) * FRAME_OCTETS + head * HEAD_OCTETS;
    start_rows(keys, projected + PART_OCTETS, 0, tile.frames);

    uint4 queries[CHUNKS][2];
#pragma unroll
    for (int i = 0; i < 2 * CHUNKS; ++i) {
        const int query = min(first_query + row + i % 2 * 8, tile.frames - 1);
        queries[i / 2][i % 2] = projected[query * FRAME_OCTETS + i / 2 * 4 + quarter];
    }
    // Scores the next eight distances, into eight columns of the warp's table.
    int distances = (head * 2 * REACH + REACH - first_query - STRIP) / 8;
    const auto score_distances = [&](float (&sums)[4]) {
        const float2 bias = position_biases[distances * 4 + quarter];
        sums[0] = sums[2] = bias.x, sums[1] = sums[3] = bias.y;
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; ++chunk)
            add_chunk(sums, queries[chunk], positions[(distances * CHUNKS + chunk) * 32 + lane]);
        ++distances;
    };
    float shifts[(STRIP + KEYS) / 8][4], mixed[HEAD_OCTETS][4] = {};
    float peaks[2] = {HIDDEN, HIDDEN}, totals[2] = {};
    if (working) score_distances(shifts[4]), score_distances(shifts[5]);

    for (int first_key = 0; first_key < tile.frames; first_key += KEYS) {
        float scores[KEYS / 8][4];
        if (working) {
#pragma unroll
            for (int i = 0; i < 8; ++i) shifts[i / 4][i % 4] = shifts[4 + i / 4][i % 4];
#pragma unroll
            for (int i = 2; i < 6; ++i) score_distances(shifts[i]);
#pragma unroll
            for (int i = 0; i < 12; ++i)
                *reinterpret_cast<float2*>(&by_distance[warp][row + i % 2 * 8][i / 2 * 8 + 2 * quarter]) =
                    {shifts[i / 2][i % 2 * 2], shifts[i / 2][i % 2 * 2 + 1]};
        }
        finish_copies();
        start_rows(values, projected + 2 * PART_OCTETS, first_key, tile.frames);
        if (working) {
            float new_peaks[2] = {peaks[0], peaks[1]};
#pragma unroll
            for (int part = 0; part < KEYS / 8; ++part) {
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const int query = row + i / 2 * 8, key = part * 8 + 2 * quarter + i % 2;
                    scores[part][i] = by_distance[warp][query][STRIP + key - query];
                }
#pragma unroll
                for (int chunk = 0; chunk < CHUNKS; ++chunk)
                    add_chunk(scores[part], queries[chunk], keys[part * 8 + row][chunk * 4 + quarter]);
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const int key = first_key + part * 8 + 2 * quarter + i % 2;
                    if (key >= tile.frames || !sees(first_query + row + i / 2 * 8, key)) scores[part][i] = HIDDEN;
                    new_peaks[i / 2] = fmaxf(new_peaks[i / 2], scores[part][i]);
                }
            }
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                float peak = fmaxf(new_peaks[half], __shfl_xor_sync(~0u, new_peaks[half], 1));
                peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, 2));
                const float fade = __expf(peaks[half] - peak);
                peaks[half] = peak, totals[half] *= fade;
#pragma unroll
                for (int i = 0; i < 2 * HEAD_OCTETS; ++i) mixed[i / 2][2 * half + i % 2] *= fade;
#pragma unroll
                for (int i = 0; i < KEYS / 4; ++i) {
                    float& score = scores[i / 2][2 * half + i % 2];
                    totals[half] += score = __expf(score - peak);
                }
            }
        }
        finish_copies();
        if (first_key + KEYS < tile.frames) start_rows(keys, projected + PART_OCTETS, first_key + KEYS, tile.frames);
        if (!working) continue;
#pragma unroll
        for (int part = 0; part < KEYS / 8; part += 2) {
            const float(&early)[4] = scores[part], (&late)[4] = scores[part + 1];
            const Pair a0 = narrow(early[0], early[1]), a1 = narrow(early[2], early[3]);
            const Pair a2 = narrow(late[0], late[1]), a3 = narrow(late[2], late[3]);
#pragma unroll
            for (int octet = 0; octet < HEAD_OCTETS; octet += 2) {
                const uint4 b = load_transposed(&values[part * 8 + lane % 16][octet + lane / 16]);
                multiply_add(mixed[octet], a0, a1, a2, a3, b.x, b.y);
                multiply_add(mixed[octet + 1], a0, a1, a2, a3, b.z, b.w);
            }
        }
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
        float total = totals[half] + __shfl_xor_sync(~0u, totals[half], 1);
        const float gain = 1 / (total + __shfl_xor_sync(~0u, total, 2));
        const int query = first_query + row + 8 * half;
        if (query >= tile.frames) continue;
        Pair* line = out + (size_t(tile.first_frame + query) * HEADS + head) * HEAD_OCTETS * 4 + quarter;
#pragma unroll
        for (int octet = 0; octet < HEAD_OCTETS; ++octet)
            line[4 * octet] = narrow(mixed[octet][2 * half] * gain, mixed[octet][2 * half + 1] * gain);
    }
}

__device__ float gated(float signal, float gate) { return __fdividef(signal, 1 + __expf(fminf(-gate, 80))); }

// The gate, the depthwise convolution and, if `activate`, the SiLU. A block is 64 channels of a tile.
// `weights` is [TAPS + 1, WIDTH], with the bias last.
extern "C" __global__ void __launch_bounds__(THREADS)
gated_depthwise(const Tile* tiles, const Pair* __restrict__ in, const float2* __restrict__ weights,
                Pair* __restrict__ out, int activate) {
    const Tile tile = tiles[blockIdx.y];
    const int first = tile.start + threadIdx.x / 32 * STRIP, pair = blockIdx.x * 32 + threadIdx.x % 32;
    if (first >= tile.frames || pair >= WIDTH / 2) return;
    in += size_t(tile.first_frame) * WIDTH + pair, out += size_t(tile.first_frame) * WIDTH / 2 + pair;
    float2 window[STRIP + TAPS - 1], taps[TAPS + 1];
#pragma unroll
    for (int i = 0; i < STRIP + TAPS - 1; ++i) {
        const int frame = first - TAPS_BEFORE + i;
        const bool real = frame >= 0 && frame < tile.frames;
        const float2 signal = widen(real ? in[frame * WIDTH] : 0), gate = widen(real ? in[frame * WIDTH + WIDTH / 2] : 0);
        window[i] = {gated(signal.x, gate.x), gated(signal.y, gate.y)};
    }
#pragma unroll
    for (int tap = 0; tap <= TAPS; ++tap) taps[tap] = weights[tap * WIDTH / 2 + pair];
#pragma unroll
    for (int i = 0; i < STRIP; ++i) {
        float2 sum = taps[TAPS];
#pragma unroll
        for (int tap = 0; tap < TAPS; ++tap) add_product(sum, window[i + tap], taps[tap]);
        if (activate) sum = {gated(sum.x, sum.x), gated(sum.y, sum.y)};
        if (first + i < tile.frames) out[(first + i) * (WIDTH / 2)] = narrow(sum.x, sum.y);
    }
}
