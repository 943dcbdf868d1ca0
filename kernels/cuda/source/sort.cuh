// A stable merge sort in which each entry finds its own place, by a search in the other run.

struct alignas(16) Entry {
  i64 key, value;
};

// The first of `0..count` at which `holds` fails. It must then fail for the rest.
template <class I, class Holds> I partition_point(I count, Holds holds) {
  I low = 0;
  for (I high = count; low < high;) {
    const I middle = low + (high - low) / 2;
    if (holds(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Where the key at `slot` goes when sorted runs of `width`, a power of two, merge in pairs.
template <class I, class KeyAt> I merged_slot(I slot, I width, I count, KeyAt key_at) {
  const i64 key = key_at(slot);
  const I other = (slot & -width) ^ width;
  const bool yields_ties = slot & width;
  const I ahead = partition_point(min(width, count - other), [&](I i) {
    return yields_ties ? key_at(other + i) <= key : key_at(other + i) < key;
  });
  return (slot & ~width) + ahead;
}

// Each `width` threads of a block, a power of two, sort `entry_at(0)..entry_at(len)` into their own
// `sorted`, an entry a thread. The whole block must call, with one width.
template <class EntryAt> void sort_run(i32 width, i32 len, Entry* sorted, EntryAt entry_at) {
  __shared__ i64 board[LARGEST_BLOCK];
  i32 slot = threadIdx.x & (width - 1);
  i64* keys = board + (threadIdx.x - slot);
  const bool has_entry = slot < len;
  const Entry entry = has_entry ? entry_at(slot) : Entry{};
  for (i32 merged = 1; merged < width; merged *= 2) {
    if (has_entry) keys[slot] = entry.key;
    __syncthreads();
    if (has_entry) slot = merged_slot(slot, merged, len, [&](i32 i) { return keys[i]; });
    __syncthreads();
  }
  if (has_entry) sorted[slot] = entry;
}

// The first pass: each block sorts one tile of `entry_at(0)..entry_at(count)`.
template <class EntryAt> void sort_tile(i64 count, Entry* sorted, EntryAt entry_at) {
  const i64 first = i64(blockIdx.x) * blockDim.x;
  const i32 len = min(i64(blockDim.x), count - first);
  sort_run(blockDim.x, len, sorted + first, [&](i32 slot) { return entry_at(first + slot); });
}

// Merges runs in pairs, within each row of `len` entries.
struct Merge {
  const Entry* from;
  Entry* to;
  i64 count, len, width;

  void run() const {
    if (thread_number() >= count) return;
    const i64 slot = thread_number() % len, row = thread_number() - slot;
    const auto key_at = [&](i64 i) { return from[row + i].key; };
    to[row + merged_slot(slot, width, len, key_at)] = from[row + slot];
  }
};
