// Moves caches between their slots and a batch: one block to a row of a table.
// live_layout.py describes the tables. TensorRT's own gather runs at a fifth of this speed.

// live_encoder.py writes these fields.
struct Table {
    char *cache, *read;
    const char* new_chunks;
    long long ring, groups, piece_bytes;
};

template <typename Word>
__device__ void load_words(const Table& table, int slot, int number) {
    const unsigned ring = table.ring, groups = table.groups, piece = table.piece_bytes / sizeof(Word);
    const unsigned words = groups * (ring + 1) * piece, oldest = number % ring;
    const Word* __restrict__ from = reinterpret_cast<const Word*>(table.cache) + size_t(slot) * ring * groups * piece;
    Word* __restrict__ to = reinterpret_cast<Word*>(table.read) + size_t(blockIdx.x) * words;
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < words; i += blockDim.x) {
        const unsigned group = i / piece / (ring + 1), place = i / piece % (ring + 1);
        const bool filled = place < ring && number + place >= ring;
        const unsigned stored = oldest + place < ring ? oldest + place : oldest + place - ring;
        to[i] = filled ? from[(stored * groups + group) * piece + i % piece] : Word{};
    }
}

template <typename Word>
__device__ void store_words(const Table& table, int slot, int number) {
    const unsigned words = table.groups * table.piece_bytes / sizeof(Word);
    const Word* from = reinterpret_cast<const Word*>(table.new_chunks) + size_t(blockIdx.x) * words;
    Word* to = reinterpret_cast<Word*>(table.cache) + (slot * table.ring + number % table.ring) * words;
    for (unsigned i = threadIdx.x; i < words; i += blockDim.x) to[i] = from[i];
}

// A slot of -1 is a row of padding.
extern "C" __global__ void load(const Table* tables, const int* slots, const int* numbers) {
    const Table table = tables[blockIdx.y];
    const int slot = slots[blockIdx.x], number = numbers[blockIdx.x];
    if (slot < 0) return;
    if (table.piece_bytes % sizeof(uint4) == 0) load_words<uint4>(table, slot, number);
    else load_words<unsigned short>(table, slot, number);
}

extern "C" __global__ void store(const Table* tables, const int* slots, const int* numbers) {
    const Table table = tables[blockIdx.y];
    const int slot = slots[blockIdx.x], number = numbers[blockIdx.x];
    if (slot < 0) return;
    if (table.piece_bytes % sizeof(uint4) == 0) store_words<uint4>(table, slot, number);
    else store_words<unsigned short>(table, slot, number);
}
