// The losses' kernels, in the order in which they run. problem.py describes the lattice; rows.cu comes first.
// Defines: CTC, DURATIONS (how many; 0 unless TDT), ARCS, and the lists ARC_FRAMES and ARC_STATES.
//
// Path scores reach the thousands, where a float resolves only 1e-4, so alpha and beta are doubles.
// Exponentials and logarithms see only differences between scores, and stay in float.

struct Lattice {  // Mirrors Arguments in cuda_lattice.py.
  const Element* logits;
  const void* given[3];  // The caller's labels, frame counts and label counts.
  int* labels;           // [batch, max_labels]
  int* repeats;          // [batch, max_labels, 2], for CTC: is it a label's first use, and where is its next
  int* counts;           // [batch, 2]: frames (0 for a row with bad targets) and labels
  float* norms;          // one for each row of logits
  float* weights;        // [node, ARCS]
  double *alpha, *beta;  // [node]
  float* losses;         // [batch]
  float* total;
  const float* scales;   // Null, or the loss's own gradient.
  Element* gradient;
  int given_wide[3];     // Whether each of `given` is 64-bit.
  int batch, max_frames, max_labels, tokens, blank, scale_stride;
  float sigma, fastemit, clamp, row_weight;
};

__device__ constexpr int arc_frames(int k) { constexpr int all[] = {ARC_FRAMES}; return all[k]; }
__device__ constexpr int arc_states(int k) { constexpr int all[] = {ARC_STATES}; return all[k]; }
__device__ constexpr int states_for(int labels) { return CTC ? 2 * labels + 1 : labels + 1; }

// A wave is a set of nodes with no arc among them: a frame for CTC, a diagonal for a transducer.
// Nodes are stored wave by wave, so that a sweep's accesses coalesce; diagonals wrap around to save room.
constexpr int SKEW = CTC ? 0 : 1;
__device__ inline long long node(const Lattice& p, int b, int t, int s) {
  const unsigned waves = p.max_frames + 1;
  return ((long long)b * waves + (unsigned)(t + SKEW * s) % waves) * states_for(p.max_labels) + s;
}

__device__ inline long long given(const Lattice& p, int which, long long i) {
  return p.given_wide[which] ? ((const long long*)p.given[which])[i] : ((const int*)p.given[which])[i];
}

// One block for each utterance. The host may not have seen the targets, so no later kernel trusts them.
extern "C" __global__ void take_targets(const Lattice p) {
  const int b = blockIdx.x;
  const long long frames = given(p, 1, b), count = given(p, 2, b), start = (long long)b * p.max_labels;
  const bool fits = frames >= 1 && frames <= p.max_frames && count >= 0 && count <= p.max_labels;
  int* labels = p.labels + start;
  int bad = !fits;
  for (int u = threadIdx.x; fits && u < count; u += blockDim.x) {
    const long long label = given(p, 0, start + u);
    bad |= label < 0 || label >= p.tokens || label == p.blank;
    labels[u] = label;
  }
  bad = __syncthreads_or(bad);
  if (threadIdx.x == 0) {
    p.counts[2 * b] = bad ? 0 : frames;
    p.counts[2 * b + 1] = bad ? 0 : count;
  }
  for (int u = threadIdx.x; CTC && !bad && u < count; u += blockDim.x) {
    int before = u - 1, after = u + 1;
    while (before >= 0 && labels[before] != labels[u]) --before;
    while (after < count && labels[after] != labels[u]) ++after;
    p.repeats[2 * (start + u)] = before < 0;
    p.repeats[2 * (start + u) + 1] = after;
  }
}

// The row of logits that this thread's group works on.
struct Row {
  unsigned index;
  int b, t, u, frames, count;
  long long offset;
  bool exists, used;
  const int* labels;
  __device__ Row(const Lattice& p) {
    const unsigned in_frame = CTC ? 1 : p.max_labels + 1;
    index = blockIdx.x * (blockDim.x / LANES) + threadIdx.x / LANES;
    u = index % in_frame;
    t = index / in_frame % p.max_frames;
    b = index / in_frame / p.max_frames;
    offset = (long long)index * (p.tokens + DURATIONS);
    exists = b < p.batch;
    frames = exists ? p.counts[2 * b] : 0;
    count = exists ? p.counts[2 * b + 1] : 0;
    used = t < frames && u <= count;
    labels = p.labels + (long long)b * p.max_labels;
  }
};

__device__ inline float duration_norm(const Element* durations) {
  float best = -3e38f, sum = 0;
  for (int i = 0; i < DURATIONS; ++i) best = fmaxf(best, widen(durations[i]));
  for (int i = 0; i < DURATIONS; ++i) sum += expf(widen(durations[i]) - best);
  return best + logf(sum);
}

extern "C" __global__ void weigh_arcs(const Lattice p) {
  const Row r(p);
  if (!r.used) return;
  const Element* row = p.logits + r.offset;
  const float norm = row_log_sum_exp(row, p.tokens), blank = widen(row[p.blank]) - norm - p.sigma;
  if (lane() == 0) p.norms[r.index] = norm;
#if CTC
  const int states = states_for(r.count);
  for (int s = lane(); s < states; s += LANES)
    for (int step = 0; step < ARCS; ++step) {
      const int to = s + step;
      const bool allowed = to < states && (step < 2 || (s % 2 && r.labels[s / 2] != r.labels[to / 2]));
      p.weights[node(p, r.b, r.t, s) * ARCS + step] =
          !allowed ? -INFINITE : to % 2 ? widen(row[r.labels[to / 2]]) - norm : blank;
    }
#else
  if (lane()) return;
  const float label = r.u < r.count ? widen(row[r.labels[r.u]]) - norm - p.sigma : -INFINITE;
  const float timing_norm = DURATIONS ? duration_norm(row + p.tokens) : 0;
  float* weights = p.weights + node(p, r.b, r.t, r.u) * ARCS;
#pragma unroll
  for (int k = 0; k < ARCS; ++k) {
    // A path ends with a blank, and a blank always advances.
    const bool allowed = arc_states(k) ? r.t + arc_frames(k) < r.frames : arc_frames(k) > 0;
    const float timing = DURATIONS ? widen(row[p.tokens + k / 2]) - timing_norm : 0;
    weights[k] = allowed ? (arc_states(k) ? label : blank) + timing : -INFINITE;
  }
#endif
}

template <bool FORWARD>
__device__ inline void sweep_one_way(const Lattice& p, int b, int frames, int states) {
  double* scores = FORWARD ? p.alpha : p.beta;
  const int last = frames + SKEW * (states - 1), towards = FORWARD ? -1 : 1;
  for (int step = 0; step <= last; ++step) {
    for (int s = threadIdx.x; s < states; s += blockDim.x) {
      const int t = (FORWARD ? step : last - step) - SKEW * s;
      if (t < 0 || t > frames) continue;
      const long long here = node(p, b, t, s);
      double terms[ARCS], best = -1e300;
#pragma unroll
      for (int k = 0; k < ARCS; ++k) {
        const int t1 = t + towards * arc_frames(k), s1 = s + towards * arc_states(k);
        const bool joined = (arc_frames(k) || arc_states(k)) &&
                            (FORWARD ? t1 >= 0 && t1 < frames && s1 >= 0 : t < frames && t1 <= frames && s1 < states);
        // Loading without a branch keeps every arc's loads in flight at once.
        const long long there = joined ? node(p, b, t1, s1) : here;
        const double term = scores[there] + p.weights[(FORWARD ? there : here) * ARCS + k];
        terms[k] = joined ? term : -INFINITE;
        best = fmax(best, terms[k]);
      }
      float sum = 0;
#pragma unroll
      for (int k = 0; k < ARCS; ++k) sum += expf((float)(terms[k] - best));
      const bool origin = FORWARD ? t == 0 && s == 0 : t == frames && s >= states - (CTC ? 2 : 1);
      scores[here] = origin ? 0 : best + logf(sum);
    }
    __syncthreads();
  }
}

// Two blocks for each utterance: alpha and beta at the same time.
extern "C" __global__ void __launch_bounds__(512) sweep(const Lattice p) {
  const int b = blockIdx.x / 2, frames = p.counts[2 * b], states = states_for(p.counts[2 * b + 1]);
  if (blockIdx.x % 2) return sweep_one_way<true>(p, b, frames, states);
  sweep_one_way<false>(p, b, frames, states);
  if (threadIdx.x == 0) p.losses[b] = frames ? -(1.0 + p.fastemit) * p.beta[node(p, b, 0, 0)] : NOT_A_NUMBER;
}

// One thread.
extern "C" __global__ void add_losses(const Lattice p) {
  double sum = 0;
  for (int b = 0; b < p.batch; ++b) sum += p.losses[b];
  *p.total = sum * p.row_weight;
}

extern "C" __global__ void write_gradient(const Lattice p) {
  const Row r(p);
  if (!r.exists) return;
  const Element* row = p.logits + r.offset;
  Element* out = p.gradient + r.offset;
  const double likelihood = p.beta[node(p, r.b, 0, 0)];
  if (!r.used || likelihood == -INFINITE) return zero_row(out, p.tokens + DURATIONS);
  const float norm = p.norms[r.index], scale = p.row_weight * (p.scales ? p.scales[r.b * p.scale_stride] : 1);
  const auto finish = [&](float g) { return scale * (g > p.clamp ? p.clamp : g < -p.clamp ? -p.clamp : g); };
#if CTC
  const auto mass = [&](int s) {
    const long long here = node(p, r.b, r.t + 1, s);
    return expf((float)(p.alpha[here] + p.beta[here] - likelihood));
  };
  float blank_mass = 0;
  for (int u = lane(); u <= r.count; u += LANES) blank_mass += mass(2 * u);
  blank_mass = group_sum(blank_mass);
  map_row(row, out, p.tokens, [&](int v, float x) { return finish(__expf(x - norm) - (v == p.blank ? blank_mass : 0)); });
  __syncwarp(group());
  // A label's first use adds up all its uses: no atomics, so the result is the same on every run.
  const int* repeats = p.repeats + 2ll * r.b * p.max_labels;
  for (int u = lane(); u < r.count; u += LANES) {
    if (!repeats[2 * u]) continue;
    float label_mass = 0;
    for (int use = u; use < r.count; use = repeats[2 * use + 1]) label_mass += mass(2 * use + 1);
    out[r.labels[u]] = narrow(finish(__expf(widen(row[r.labels[u]]) - norm) - label_mass));
  }
#else
  const long long here = node(p, r.b, r.t, r.u);
  const double reach = p.alpha[here] - likelihood;
  float masses[ARCS], blank_mass = 0, label_mass = 0;
#pragma unroll
  for (int k = 0; k < ARCS; ++k) {
    const int t1 = r.t + arc_frames(k), u1 = r.u + arc_states(k);
    const bool joined = t1 <= r.frames && u1 <= r.count;
    const double score = reach + p.weights[here * ARCS + k] + p.beta[joined ? node(p, r.b, t1, u1) : here];
    masses[k] = joined ? expf((float)score) : 0;
    (arc_states(k) ? label_mass : blank_mass) += masses[k];
  }
  const float through = blank_mass + label_mass;
  // Far from the likely paths the mass underflows, and the row need not be read.
  if (through == 0) return zero_row(out, p.tokens + DURATIONS);
  label_mass *= 1 + p.fastemit;
  const int label = r.u < r.count ? r.labels[r.u] : -1;
  map_row(row, out, p.tokens, [&](int v, float x) {
    return finish((blank_mass + label_mass) * __expf(x - norm) - (v == p.blank ? blank_mass : v == label ? label_mass : 0));
  });
  if (DURATIONS == 0 || lane()) return;
  const float timing_norm = duration_norm(row + p.tokens);
#pragma unroll
  for (int i = 0; i < DURATIONS; ++i) {
    const float chance = expf(widen(row[p.tokens + i]) - timing_norm);
    out[p.tokens + i] = narrow(finish(through * chance - masses[2 * i] - masses[2 * i + 1]));
  }
#endif
}
