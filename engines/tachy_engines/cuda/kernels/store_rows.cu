// Stores what the live encoder has just computed in its streams' slots: one block to a row of a table.

// live_encoder.py has the same fields.
struct Table {
    unsigned int* rows;
    const unsigned int* new_rows;
    long long row_words;
    long long ring;
};

extern "C" __global__ void store_rows(const Table* tables, const int* slot_writes, const int* ring_writes) {
    const Table table = tables[blockIdx.y];
    const int row = (table.ring ? ring_writes : slot_writes)[blockIdx.x];
    if (row < 0) return;  // padding
    unsigned int* to = table.rows + row * table.row_words;
    const unsigned int* from = table.new_rows + blockIdx.x * table.row_words;
    if (table.row_words % 4 == 0) {
        for (int i = threadIdx.x; i < table.row_words / 4; i += blockDim.x)
            reinterpret_cast<uint4*>(to)[i] = reinterpret_cast<const uint4*>(from)[i];
    } else {
        for (int i = threadIdx.x; i < table.row_words; i += blockDim.x) to[i] = from[i];
    }
}
