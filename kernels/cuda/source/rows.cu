// Softmax and cross-entropy. A team makes a few passes over one row, which the cache then holds.

// Where one row of an operand lies.
struct Line {
  void* start;
  i64 offset, stride;

  template <class E> E& at(i64 i) const { return ((E*)start)[offset + i * stride]; }
};

// One row of each of N operands: the inputs, then the output. A team without a job has no elements.
template <class E, int N> struct Row {
  using T = Compute<E>;

  Teams teams;
  Array<Line, N> lines;
  i64 len;

  T input(int n, i64 i) const { return widen(lines[n].template at<E>(i)); }
  void put(i64 i, T value) const { lines[N - 1].template at<E>(i) = cast<E>(value); }

  template <class Item> T sum(Item item) const { return teams.fold<Sum<T>>(0, len, item); }
  template <class Item> void fill(Item item) const {
    teams.for_each(len, [&](i64 i) { put(i, item(i)); });
  }

  // The sum is of `exp(x - max)`, which cannot overflow.
  struct Exponentials {
    T max, sum;
  };

  Exponentials exponentials() const {
    const T max = teams.fold<Max<T>>(0, len, [&](i64 i) { return input(0, i); });
    return {max, sum([&](i64 i) { return exp(input(0, i) - max); })};
  }
};

struct Softmax {
  template <class E> static void apply(const Row<E, 2>& row) {
    const auto all = row.exponentials();
    const auto factor = 1 / all.sum;
    row.fill([&](i64 i) { return exp(row.input(0, i) - all.max) * factor; });
  }
};

struct LogSoftmax {
  template <class E> static void apply(const Row<E, 2>& row) {
    const auto all = row.exponentials();
    const auto log_sum = log(all.sum);
    row.fill([&](i64 i) { return row.input(0, i) - all.max - log_sum; });
  }
};

struct SoftmaxBackward {
  template <class E> static void apply(const Row<E, 3>& row) {
    const auto product = [&](i64 i) { return row.input(0, i) * row.input(1, i); };
    const auto total = row.sum(product);
    row.fill([&](i64 i) { return product(i) - row.input(0, i) * total; });
  }
};

struct LogSoftmaxBackward {
  template <class E> static void apply(const Row<E, 3>& row) {
    const auto total = row.sum([&](i64 i) { return row.input(1, i); });
    row.fill([&](i64 i) { return row.input(1, i) - exp(row.input(0, i)) * total; });
  }
};

// In both, the target is negative where the row counts for nothing.
struct CrossEntropy {
  template <class E> static void apply(const Row<E, 3>& row, bool has_job, i64 target) {
    const auto all = row.exponentials();
    if (!has_job || row.teams.member() != 0) return;
    row.put(0, target < 0 ? 0 : log(all.sum) - (row.input(0, target) - all.max));
  }
};

struct CrossEntropyBackward {
  template <class E> static void apply(const Row<E, 4>& row, bool has_job, i64 target) {
    const auto all = row.exponentials();
    if (!has_job) return;
    const auto grad = row.input(2, 0), factor = grad / all.sum;
    row.fill([&](i64 i) {
      return target < 0 ? 0 : exp(row.input(0, i) - all.max) * factor - (i == target ? grad : 0);
    });
  }
};

template <class Op, class E, int N, int DIMS> struct Rows {
  Walk<DIMS, N> rows;
  Teams teams;
  i64 len;
  struct {
    void* start;
    i64 stride;
  } operands[N];

  bool has_job() const { return teams.job(blockIdx.x) < rows.count; }

  Row<E, N> row() const {
    const auto offsets = rows.at(has_job() ? teams.job(blockIdx.x) : 0);
    Array<Line, N> lines;
#pragma unroll
    for (int n = 0; n < N; n++) lines[n] = {operands[n].start, offsets[n], operands[n].stride};
    return {teams, lines, has_job() ? len : 0};
  }

  void run() const { Op::apply(row()); }
};

// For the ops whose second input is a class.
template <class Op, class E, int N, int DIMS, int SHAPE> struct LabelledRows {
  Rows<Op, E, N, DIMS> rows;
  i64 ignore, dim;
  Watch<SHAPE> watch;

  void run() const {
    const auto row = rows.row();
    const i64 label = rows.has_job() ? row.lines[1].template at<i64>(0) : ignore;
    Op::apply(row, rows.has_job(), label == ignore ? -1 : watch.resolve(label, dim, rows.len));
  }
};
