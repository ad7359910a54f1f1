// Streams over one row of logits, shared by a group of LANES neighbouring threads.
// Defines: ELEMENT (0 float, 1 half, 2 bfloat16), LANES, PACK (elements in one access).

#define INFINITE __int_as_float(0x7f800000)
#define NOT_A_NUMBER __int_as_float(0x7fc00000)

#if ELEMENT == 0
typedef float Element;
__device__ inline float widen(Element x) { return x; }
__device__ inline Element narrow(float x) { return x; }
#elif ELEMENT == 1
typedef unsigned short Element;
__device__ inline float widen(Element x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
__device__ inline Element narrow(float x) { Element y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
#else
typedef unsigned short Element;
__device__ inline float widen(Element x) { return __uint_as_float((unsigned)x << 16); }
__device__ inline Element narrow(float x) {
  const unsigned bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // to nearest, ties to even
}
#endif

struct alignas(PACK * sizeof(Element)) Pack { Element at[PACK]; };
constexpr int IN_FLIGHT = 4;  // packs that a thread loads before it uses the first

__device__ inline int lane() { return threadIdx.x % LANES; }
__device__ inline unsigned group() { return (0xffffffffu >> (32 - LANES)) << (threadIdx.x % 32 - lane()); }

__device__ inline float group_sum(float x) {
  for (int step = LANES / 2; step; step /= 2) x += __shfl_xor_sync(group(), x, step);
  return x;
}

__device__ inline float group_max(float x) {
  for (int step = LANES / 2; step; step /= 2) x = fmaxf(x, __shfl_xor_sync(group(), x, step));
  return x;
}

// A row starts at any element, so it is a body of aligned packs and a few loose elements at its ends.
struct Span {
  int head, packs, loose;
  __device__ Span(const Element* row, int count) {
    head = min(count, (int)((PACK - (unsigned long long)row / sizeof(Element) % PACK) % PACK));
    packs = (count - head) / PACK;
    loose = count - packs * PACK;
  }
  __device__ int loose_index(int i) const { return i < head ? i : i + packs * PACK; }
};

template <typename Visit>
__device__ inline void for_packs(const Element* row, const Span& span, Visit visit) {
  const Pack* body = (const Pack*)(row + span.head);
  for (int first = lane(); first < span.packs; first += IN_FLIGHT * LANES) {
    Pack loaded[IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i)
      if (first + i * LANES < span.packs) loaded[i] = body[first + i * LANES];
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i)
      if (first + i * LANES < span.packs) visit(span.head + (first + i * LANES) * PACK, loaded[i]);
  }
}

// In one pass: the running sum is rescaled whenever the running maximum rises.
__device__ inline float row_log_sum_exp(const Element* row, int count) {
  const Span span(row, count);
  float best = -3e38f, sum = 0;
  const auto raise = [&](float candidate) {
    const float higher = fmaxf(best, candidate);
    sum *= __expf(best - higher);
    best = higher;
  };
  for_packs(row, span, [&](int, const Pack& pack) {
    float top = widen(pack.at[0]);
#pragma unroll
    for (int j = 1; j < PACK; ++j) top = fmaxf(top, widen(pack.at[j]));
    raise(top);
#pragma unroll
    for (int j = 0; j < PACK; ++j) sum += __expf(widen(pack.at[j]) - best);
  });
  for (int i = lane(); i < span.loose; i += LANES) {
    const float x = widen(row[span.loose_index(i)]);
    raise(x);
    sum += __expf(x - best);
  }
  raise(group_max(best));
  return best + logf(group_sum(sum));
}

// out[v] = map(v, row[v]). Both rows have the same alignment.
template <typename Map>
__device__ inline void map_row(const Element* row, Element* out, int count, Map map) {
  const Span span(row, count);
  for_packs(row, span, [&](int v, const Pack& pack) {
    Pack mapped;
#pragma unroll
    for (int j = 0; j < PACK; ++j) mapped.at[j] = narrow(map(v + j, widen(pack.at[j])));
    *(Pack*)(out + v) = mapped;
  });
  for (int i = lane(); i < span.loose; i += LANES) {
    const int v = span.loose_index(i);
    out[v] = narrow(map(v, widen(row[v])));
  }
}

__device__ inline void zero_row(Element* out, int count) {
  const Span span(out, count);
  for (int i = lane(); i < span.packs; i += LANES) ((Pack*)(out + span.head))[i] = Pack{};
  for (int i = lane(); i < span.loose; i += LANES) out[span.loose_index(i)] = 0;
}
