// Teams of threads, each of which folds one sequence in a fixed order.

// A fold has a `State`, with an `identity` and a commutative `combine`. `lift` makes a state of one
// element, and `finish` a result of the last state.
template <class T> struct Plain {
  using Value = T;
  using State = T;

  static T lift(T value, i64 /* position */) { return value; }
  static T finish(T state, i64 /* count */) { return state; }
};

template <class T> struct Sum : Plain<T> {
  static T identity() { return 0; }
  static T combine(T a, T b) { return plus(a, b); }
};

template <class T> T highest() {
  if constexpr (is_same<T, i64>) return I64_MAX;
  else return from_bits<f32>(0x7f800000);
}

template <class T> T lowest() {
  if constexpr (is_same<T, i64>) return ~I64_MAX;
  else return -highest<T>();
}

// NaN wins, in both.
template <class T> struct Max : Plain<T> {
  static T identity() { return lowest<T>(); }
  static bool beats(T a, T b) { return a > b || (a != a && b == b); }
  static T combine(T a, T b) { return beats(b, a) ? b : a; }
};

template <class T> struct Min : Plain<T> {
  static T identity() { return highest<T>(); }
  static bool beats(T a, T b) { return a < b || (a != a && b == b); }
  static T combine(T a, T b) { return beats(b, a) ? b : a; }
};

// The value of the thread whose number differs in the bit `distance`. The whole block must call.
template <class State> State exchange(State own, u32 distance) {
  __shared__ State board[BLOCK];
  if (distance >= WARP) {
    __syncthreads();
    board[threadIdx.x] = own;
    __syncthreads();
    return board[threadIdx.x ^ distance];
  }
  u32 words[sizeof(State) / 4];
  memcpy(words, &own, sizeof(State));
#pragma unroll
  for (u32& word : words) word = __shfl_xor_sync(ALL_LANES, word, distance);
  memcpy(&own, words, sizeof(State));
  return own;
}

// How a block divides: a team has 2^size_bits members, whose numbers lie 2^spacing_bits apart.
struct Teams {
  u64 size_bits, spacing_bits;

  u32 size() const { return 1 << size_bits; }
  u32 spacing() const { return 1 << spacing_bits; }
  u32 member() const { return threadIdx.x >> spacing_bits & (size() - 1); }

  // The number of this thread's team, if its block is the given one.
  i64 job(u32 block) const {
    const u32 before = threadIdx.x >> (spacing_bits + size_bits) << spacing_bits;
    return i64(block) * (blockDim.x >> size_bits) + before + (threadIdx.x & (spacing() - 1));
  }

  // Gives every member the fold of `item(begin)..item(end)`. The whole block must call, so a team
  // without a job passes an empty range.
  template <class Fold, class Item> auto fold(i64 begin, i64 end, Item item) const {
    // A member adds up short runs, and then the runs, which keeps the error of a long sum small.
    constexpr i64 RUN = 64;
    auto total = Fold::identity();
    for (i64 first = begin + member(); first < end; first += RUN << size_bits) {
      const i32 steps = min(RUN, ((end - first - 1) >> size_bits) + 1);
      auto run = Fold::identity();
#pragma unroll 4
      for (i32 step = 0; step < steps; step++) {
        run = Fold::combine(run, item(first + (step << size_bits)));
      }
      total = Fold::combine(total, run);
    }
    for (u32 distance = spacing(); distance < spacing() * size(); distance *= 2) {
      total = Fold::combine(total, exchange(total, distance));
    }
    return total;
  }

  // Shares out the calls `visit(0)..visit(count)` among the members.
  template <class Visit> void for_each(i64 count, Visit visit) const {
    for (i64 i = member(); i < count; i += size()) visit(i);
  }
};
