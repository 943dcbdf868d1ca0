// Sorts along a dim, and searches. An `Entry` is an element's key and its position in its row.

// An integer that is ordered as `x` is, with NaN largest and the two zeros equal.
inline i64 key_of(i64 x) { return x; }
inline i64 key_of(f64 x) {
  const i64 magnitude = __double_as_longlong(x) & I64_MAX;
  return x != x ? I64_MAX : x < 0 ? -magnitude : magnitude;
}
inline i64 key_of(f32 x) {
  const i64 magnitude = __float_as_uint(x) & 0x7fffffff;
  return x != x ? I64_MAX : x < 0 ? -magnitude : magnitude;
}

// Cuts each row into runs of `width`, a power of two, and sorts them. A block takes whole runs.
template <class E, int DIMS> struct SortRuns {
  const E* input;
  i64 step;
  // Over the input and the output.
  Walk<DIMS, 2> rows;
  i64 len, width, is_descending;
  Entry* sorted;

  void run() const {
    const i64 per_row = (len + width - 1) / width, number = thread_number() / width;
    const i64 row = number / per_row, first = number % per_row * width;
    const i32 filled = row < rows.count ? min(width, len - first) : 0;
    sort_run(i32(width), filled, sorted + row * len + first, [&](i32 slot) {
      const i64 key = key_of(widen(input[rows.at(row)[0] + (first + slot) * step]));
      return Entry{is_descending ? ~key : key, first + slot};
    });
  }
};

// Keeps the first `count` of each row.
template <int DIMS> struct WritePositions {
  const Entry* sorted;
  i64 len, count;
  Walk<DIMS, 2> rows;
  i64* output;
  i64 step;

  void run() const {
    const i64 row = thread_number() / count, slot = thread_number() % count;
    if (row < rows.count) output[rows.at(row)[1] + slot * step] = sorted[row * len + slot].value;
  }
};

template <class E> struct Search {
  const E* sorted;
  const E* values;
  i64* output;
  i64 len, count, per_row, is_right;

  void run() const {
    const i64 i = thread_number();
    if (i >= count) return;
    const E* row = sorted + i / per_row * len;
    const auto value = widen(values[i]);
    output[i] = partition_point(len, [&](i64 probe) {
      return !(is_right ? widen(row[probe]) > value : widen(row[probe]) >= value);
    });
  }
};
