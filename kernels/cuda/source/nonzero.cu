// The coordinates of a mask's true elements: count them by tile, sum the counts, then write.

struct Prefix {
  i64 before, total;
};

// The sums of `own` over the earlier threads of a full block, and over all. The whole block calls.
inline Prefix block_prefix(i64 own) {
  __shared__ i64 warp_totals[BLOCK / WARP];
  const u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  i64 through = own;
  for (u32 distance = 1; distance < WARP; distance *= 2) {
    const i64 earlier = __shfl_up_sync(ALL_LANES, through, distance);
    if (lane >= distance) through += earlier;
  }
  __syncthreads();
  if (lane == WARP - 1) warp_totals[warp] = through;
  __syncthreads();
  Prefix prefix = {through - own, 0};
  for (u32 other = 0; other < BLOCK / WARP; other++) {
    if (other < warp) prefix.before += warp_totals[other];
    prefix.total += warp_totals[other];
  }
  return prefix;
}

// Each thread has `share` elements in a row, and each block a tile of such shares.
struct Mask {
  const bool* values;
  i64 len, share;

  template <class Visit> void for_each_true(Visit visit) const {
    const i64 first = thread_number() * share;
    for (i64 position = first; position < min(first + share, len); position++) {
      if (values[position]) visit(position);
    }
  }

  Prefix count_in_tile() const {
    i64 own = 0;
    for_each_true([&](i64) { own++; });
    return block_prefix(own);
  }
};

struct CountTiles {
  Mask mask;
  i64* counts;

  void run() const {
    const i64 total = mask.count_in_tile().total;
    if (threadIdx.x == 0) counts[blockIdx.x] = total;
  }
};

// One block turns each count into the sum of those before it.
struct SumCounts {
  i64* counts;
  i64 tiles;

  void run() const {
    i64 carry = 0;
    for (i64 first = 0; first < tiles; first += BLOCK) {
      const i64 tile = first + threadIdx.x;
      const Prefix prefix = block_prefix(tile < tiles ? counts[tile] : 0);
      if (tile < tiles) counts[tile] = carry + prefix.before;
      carry += prefix.total;
    }
  }
};

template <int DIMS> struct WriteCoordinates {
  Mask mask;
  // Not read for the first tile, so a lone tile needs none.
  const i64* starts;
  Shape<DIMS> shape;
  i64* output;
  i64 count;

  void run() const {
    i64 found = mask.count_in_tile().before + (blockIdx.x == 0 ? 0 : starts[blockIdx.x]);
    mask.for_each_true([&](i64 position) {
#pragma unroll
      for (int dim = DIMS - 1; dim >= 0; dim--) {
        if (dim >= shape.rank || found >= count) continue;
        output[dim * count + found] = position % shape.sizes[dim];
        position /= shape.sizes[dim];
      }
      found++;
    });
  }
};
