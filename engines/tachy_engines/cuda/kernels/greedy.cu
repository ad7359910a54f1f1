// The greedy rule for RNN-T and TDT, one block to a row. cpu/greedy.py applies the same rule.
// Defines: HALF, BLANK, LOGIT_WIDTH, DURATION_COUNT, DURATIONS, MAX_SYMBOLS, STATE_WIDTH, THREADS.

extern "C" __device__ void cudaGraphSetConditional(unsigned long long condition, unsigned int value);

constexpr int NO_TOKEN = -1;
constexpr int NOT_FINITE = -1;  // in place of a row's count
constexpr float LOWEST = -3.0e38f;

// Written by the host; decode_buffers.py has the same fields.
struct Row {
    int encoded_offset;  // added to a frame, gives its place in the encoder's output
    int end_frame;
    int emission_offset;
    int nodes, arcs;  // byte offsets of the row's phrase graph; -1 without one
    int slot;         // -1 for a clip
    int resumes;      // whether the slot holds this row's earlier chunks
    int rates_spelling;
    int moves;  // byte offset of the row's script rule; -1 without one
    float script_bonus;
};
struct Cursor { int frame, symbols, node, token, script; };
struct alignas(16) Emission { int token, frame, span; float log_prob; };
struct Node { int first_arc, end_arc, fallback; };
struct Arc { int token, target; float bonus, bonus_over_blank; };
struct Move { signed char target, rank; };

#if HALF
typedef unsigned short Logit;
__device__ float widen(Logit bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
#else
typedef float Logit;
__device__ float widen(Logit value) { return value; }
#endif
struct alignas(16) Octet { Logit values[8]; };

struct Bid { float score; int id; };
struct Better {
    __device__ Bid operator()(Bid a, Bid b) const {
        return b.score > a.score || (b.score == a.score && b.id < a.id) ? b : a;
    }
};
struct Sum {
    __device__ Bid operator()(Bid a, Bid b) const { return {a.score + b.score, 0}; }
};

// Every thread gets the result.
template <typename Combine>
__device__ Bid across_block(Bid bid, Combine combine) {
    __shared__ Bid of_warp[THREADS / 32];
    for (int distance = 16; distance > 0; distance /= 2)
        bid = combine(bid, {__shfl_xor_sync(~0u, bid.score, distance), __shfl_xor_sync(~0u, bid.id, distance)});
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = bid;
    __syncthreads();
    bid = of_warp[0];
    for (int warp = 1; warp < THREADS / 32; ++warp) bid = combine(bid, of_warp[warp]);
    return bid;
}

template <typename Visit>
__device__ void for_each_token(const Logit* logits, Visit visit) {
#pragma unroll 4
    for (int first = 8 * threadIdx.x; first <= BLANK; first += 8 * THREADS) {
        const Octet octet = *reinterpret_cast<const Octet*>(logits + first);
#pragma unroll
        for (int i = 0; i < 8; ++i)
            if (first + i <= BLANK) visit(first + i, widen(octet.values[i]));
    }
}

// A NaN or an infinity wins, so that the caller sees it.
__device__ Bid best_token(const Logit* logits) {
    Bid best = {LOWEST, BLANK};
    for_each_token(logits, [&](int token, float logit) {
        if (!(logit <= best.score)) best = {logit < -LOWEST ? logit : -LOWEST, token};
    });
    return across_block(best, Better());
}

__device__ float log_probability(const Logit* logits, int token, float peak, int left_out) {
    float sum = 0;
    for_each_token(logits, [&](int other, float logit) { sum += other == left_out ? 0.0f : __expf(logit - peak); });
    const float log_prob = widen(logits[token]) - peak - __logf(across_block({sum, 0}, Sum()).score);
    return log_prob > 0 ? 0.0f : log_prob;
}

__device__ int best_duration(const Logit* logits) {
#if DURATION_COUNT
    constexpr int durations[] = DURATIONS;
    float best = LOWEST;
    int duration = 0;
#pragma unroll
    for (int i = 0; i < DURATION_COUNT; ++i) {
        const float logit = widen(logits[BLANK + 1 + i]);
        if (logit > best) best = logit, duration = durations[i];
    }
    return duration;
#else
    return 0;
#endif
}

// phrase_graph.py states the rule of these three.
__device__ Bid in_script(const Move* moves, float bonus, const Logit* logits, Bid own) {
    if (moves[own.id].rank >= 0) return own;
    Bid best = {LOWEST, BLANK};
    for_each_token(logits, [&](int token, float logit) {
        if (moves[token].rank > 0) best = Better()(best, {logit + bonus, token});
    });
    best = across_block(best, Better());
    return best.score > own.score ? best : own;
}

__device__ int boosted(const Node* nodes, const Arc* arcs, int node, const Logit* logits, Bid own) {
    Bid best = {LOWEST, BLANK};
    for (; node >= 0; node = nodes[node].fallback)
        for (int i = nodes[node].first_arc + threadIdx.x; i < nodes[node].end_arc; i += THREADS) {
            const Arc arc = arcs[i];
            const float bonus = own.id == BLANK ? arc.bonus_over_blank : arc.bonus;
            best = Better()(best, {widen(logits[arc.token]) + bonus, arc.token});
        }
    best = across_block(best, Better());
    return best.score > own.score ? best.id : own.id;
}

__device__ int follow(const Node* nodes, const Arc* arcs, int node, int token) {
    Bid first = {LOWEST, 0};
    for (float rank = 0; node >= 0; node = nodes[node].fallback, --rank)
        for (int i = nodes[node].first_arc + threadIdx.x; i < nodes[node].end_arc; i += THREADS)
            if (arcs[i].token == token) first = Better()(first, {rank, arcs[i].target});
    return across_block(first, Better()).id;
}

// Points the joint at the frames from the cursor on. A finished row reads frame 0, which always exists.
__device__ void aim_window(int* frames, int window, const Row& row, int frame) {
    if (threadIdx.x < window) {
        const int ahead = min(frame + int(threadIdx.x), row.end_frame - 1);
        frames[blockIdx.x * window + threadIdx.x] = frame < row.end_frame ? row.encoded_offset + ahead : 0;
    }
}

extern "C" __global__ void begin(const Row* rows, Cursor* cursors, int* tokens, float* state, int* frames,
                                 int* counts, const Cursor* slot_cursors, const float* slot_state, int window) {
    const Row row = rows[blockIdx.x];
    const Cursor cursor = row.resumes ? slot_cursors[row.slot] : Cursor{0, 0, 0, BLANK, 0};
    for (int i = threadIdx.x; i < STATE_WIDTH; i += THREADS)
        state[blockIdx.x * STATE_WIDTH + i] = row.resumes ? slot_state[size_t(row.slot) * STATE_WIDTH + i] : 0;
    aim_window(frames, window, row, cursor.frame);
    if (threadIdx.x == 0) cursors[blockIdx.x] = cursor, tokens[blockIdx.x] = cursor.token, counts[blockIdx.x] = 0;
}

// Follows blanks through the window as far as its first token, and ends the loop with the last row.
extern "C" __global__ void __launch_bounds__(THREADS)
advance(const Row* rows, Cursor* cursors, int* tokens, const Logit* window_logits, int* frames, int* counts,
        Emission* emissions, const char* phrases, unsigned int* tally, unsigned long long condition, int* going_on,
        int window) {
    const Row row = rows[blockIdx.x];
    const Node* nodes = reinterpret_cast<const Node*>(phrases + row.nodes);
    const Arc* arcs = reinterpret_cast<const Arc*>(phrases + row.arcs);
    Cursor cursor = cursors[blockIdx.x];
    __syncthreads();  // Thread 0 writes the cursor back.
    cursor.token = NO_TOKEN;

    const int start = cursor.frame;
    while (cursor.token == NO_TOKEN && cursor.frame < min(row.end_frame, start + window)) {
        const int frame = cursor.frame;
        const Logit* logits = window_logits + size_t(blockIdx.x * window + frame - start) * LOGIT_WIDTH;
        const Bid own = best_token(logits);
        if (fabsf(own.score) == -LOWEST) {
            if (threadIdx.x == 0) counts[blockIdx.x] = NOT_FINITE;
            cursor.frame = row.end_frame;
            break;
        }
        const Move* moves = reinterpret_cast<const Move*>(phrases + row.moves) + cursor.script * (BLANK + 1);
        const Bid kept = row.moves < 0 ? own : in_script(moves, row.script_bonus, logits, own);
        const int token = row.nodes < 0 ? kept.id : boosted(nodes, arcs, cursor.node, logits, kept);
        const int jump = best_duration(logits);
        if (jump || token == BLANK || ++cursor.symbols == MAX_SYMBOLS) cursor.frame += max(jump, 1), cursor.symbols = 0;
        if (token != BLANK) {
            cursor.token = token;
            if (row.nodes >= 0) cursor.node = follow(nodes, arcs, cursor.node, token);
            if (row.moves >= 0) cursor.script = moves[token].target;
            const int rated = token == kept.id ? own.id : token;
            const float log_prob = log_probability(logits, rated, own.score, row.rates_spelling ? BLANK : NO_TOKEN);
            const Emission emission = {token, frame, DURATION_COUNT ? jump : 1, log_prob};
            if (threadIdx.x == 0) emissions[row.emission_offset + counts[blockIdx.x]++] = emission;
        }
    }

    aim_window(frames, window, row, cursor.frame);
    if (threadIdx.x == 0) {
        cursors[blockIdx.x] = cursor;
        tokens[blockIdx.x] = cursor.token;
        // The low half counts the blocks that have arrived, the high half the rows that go on.
        const unsigned int vote = 1 + (cursor.frame < row.end_frame ? 1 << 16 : 0);
        const unsigned int votes = atomicAdd(tally, vote) + vote;
        if ((votes & 0xffff) == gridDim.x) {
            *tally = 0;
            if (going_on) *going_on = votes >> 16;  // The host runs the loop.
            else cudaGraphSetConditional(condition, votes >> 16 != 0);
        }
    }
}

extern "C" __global__ void suspend(const Row* rows, const Cursor* cursors, const float* state,
                                   Cursor* slot_cursors, float* slot_state) {
    const int slot = rows[blockIdx.x].slot;
    if (slot < 0) return;
    for (int i = threadIdx.x; i < STATE_WIDTH; i += THREADS)
        slot_state[size_t(slot) * STATE_WIDTH + i] = state[blockIdx.x * STATE_WIDTH + i];
    if (threadIdx.x == 0) slot_cursors[slot] = cursors[blockIdx.x];
}
