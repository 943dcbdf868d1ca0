// Gathers and scatters. A pick is an `Entry`: its offsets in the table and in the picked array.

// The key of a pick with a bad index, which sorts last.
constexpr i64 SKIPPED = I64_MAX;

struct Index {
  const void* values;
  i64 value_size;
  // Of the table.
  i64 dim, size, stride;

  i64 at(i64 offset) const {
    return value_size == 4 ? ((const i32*)values)[offset] : ((const i64*)values)[offset];
  }
};

// The walk is over the table, the picked array and each of N indices.
template <int N, int DIMS, int SHAPE = 0> struct Picks {
  Walk<DIMS, 2 + N> walk;
  Watch<SHAPE> watch;
  Index indices[N];

  Entry at(i64 position) const {
    const auto offsets = walk.at(position);
    i64 table = offsets[0];
#pragma unroll
    for (int n = 0; n < N; n++) {
      const Index& index = indices[n];
      const i64 place = watch.resolve(index.at(offsets[2 + n]), index.dim, index.size);
      if (place < 0) return {SKIPPED, offsets[1]};
      table += place * index.stride;
    }
    return {table, offsets[1]};
  }
};

template <int DIMS> struct Picks<0, DIMS> {
  Walk<DIMS, 2> walk;

  Entry at(i64 position) const {
    const auto offsets = walk.at(position);
    return {offsets[0], offsets[1]};
  }
};

template <class E, int... PICKS> struct Gather {
  const E* table;
  E* picked;
  Picks<PICKS...> picks;

  void run() const {
    if (thread_number() >= picks.walk.count) return;
    const Entry pick = picks.at(thread_number());
    picked[pick.value] = pick.key == SKIPPED ? E{} : table[pick.key];
  }
};

template <int... PICKS> struct SortPicks {
  Picks<PICKS...> picks;
  Entry* sorted;

  void run() const {
    sort_tile(picks.walk.count, sorted, [&](i64 position) { return picks.at(position); });
  }
};

// The picks of one row lie together, in position order: a segment.
struct SortedPicks {
  const Entry* entries;
  i64 count;

  // Whether pick `i` is the one that finishes a segment, and so does the segment's work.
  bool is_last(i64 i) const {
    return entries[i].key != SKIPPED && (i + 1 == count || entries[i + 1].key != entries[i].key);
  }

  i64 segment_start(i64 last) const {
    const i64 key = entries[last].key;
    if (last == 0 || entries[last - 1].key != key) return last;
    return partition_point(last, [&](i64 i) { return entries[i].key < key; });
  }
};

struct Replace {
  template <class E> static void apply(E& target, const E* picked, SortedPicks picks, i64 last) {
    target = picked[picks.entries[last].value];
  }
};

struct Add {
  template <class E> static void apply(E& target, const E* picked, SortedPicks picks, i64 last) {
    auto sum = widen(target);
#pragma unroll 4
    for (i64 i = picks.segment_start(last); i <= last; i++) {
      sum = plus(sum, widen(picked[picks.entries[i].value]));
    }
    target = cast<E>(sum);
  }
};

template <class Write, class E, int DIMS> struct Scatter {
  E* table;
  const E* picked;
  SortedPicks picks;
  // Over one row of the table and of the picked array, and over the picks.
  Walk<DIMS, 3> walk;

  void run() const {
    if (thread_number() >= walk.count) return;
    const auto offsets = walk.at(thread_number());
    const i64 pick = offsets[2];
    if (!picks.is_last(pick)) return;
    Write::apply(table[picks.entries[pick].key + offsets[0]], picked + offsets[1], picks, pick);
  }
};

struct LastPicks {
  SortedPicks picks;
  bool* output;

  void run() const {
    const i64 pick = thread_number();
    if (pick < picks.count) output[picks.entries[pick].value] = picks.is_last(pick);
  }
};
