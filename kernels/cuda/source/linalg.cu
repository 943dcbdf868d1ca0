// Factors and substitution, in place in column-major matrices. A block's size is a power of two.

// Shares out the calls `visit(begin)..visit(end)` among the block, and waits for them.
template <class Visit> void each(i64 begin, i64 end, Visit visit) {
  for (i64 i = begin + threadIdx.x; i < end; i += blockDim.x) visit(i);
  __syncthreads();
}

// The same for `visit(row, column)` on the square `begin..end`, with a warp to a column.
template <class Visit> void each_in_square(i64 begin, i64 end, Visit visit) {
  for (i64 column = begin + threadIdx.x / WARP; column < end; column += blockDim.x / WARP) {
    for (i64 row = begin + threadIdx.x % WARP; row < end; row += WARP) visit(row, column);
  }
  __syncthreads();
}

template <class T> void swap(T& a, T& b) {
  const T old = a;
  a = b;
  b = old;
}

// The first largest element or NaN. Without their signs, floats order as their bits do.
struct Pivot {
  i64 size, row;

  static Pivot of(f64 value, i64 row) { return {__double_as_longlong(value) & I64_MAX, row}; }
  static Pivot identity() { return {-1, 0}; }
  static Pivot combine(Pivot a, Pivot b) {
    return b.size > a.size || (b.size == a.size && b.row < a.row) ? b : a;
  }
};

template <class T> struct Lu {
  i64 n;
  T *determinants, *factors;
  i64* orders;
  T* signs;
  u64 takes_log;

  void run() const {
    T* a = factors + blockIdx.x * n * n;
    i64* order = orders + blockIdx.x * n;
    const Teams block = {u64(31 - __clz(blockDim.x)), 0};
    f64 parity = 1;
    each(0, n, [&](i64 row) { order[row] = row; });
    for (i64 j = 0; j < n; j++) {
      T* own = a + j * n;
      const i64 best = block.fold<Pivot>(j, n, [&](i64 i) { return Pivot::of(own[i], i); }).row;
      const T pivot = own[best];
      __syncthreads();
      if (best != j) {
        parity = -parity;
        if (threadIdx.x == 0) swap(order[j], order[best]);
        each(0, n, [&](i64 column) { swap(a[column * n + j], a[column * n + best]); });
      }
      if (pivot != 0) each(j + 1, n, [&](i64 row) { own[row] /= pivot; });
      each_in_square(j + 1, n, [&](i64 row, i64 column) {
        a[column * n + row] -= own[row] * a[column * n + j];
      });
    }
    if (threadIdx.x == 0) summarize(a, parity);
  }

  void summarize(const T* a, f64 parity) const {
    f64 sign = parity, total = takes_log ? 0 : parity;
    for (i64 j = 0; j < n; j++) {
      const f64 pivot = a[j * n + j];
      sign *= (pivot > 0) - (pivot < 0);
      total = takes_log ? total + log(fabs(pivot)) : total * pivot;
    }
    determinants[blockIdx.x] = total;
    signs[blockIdx.x] = sign;
  }
};

template <class T> struct Cholesky {
  i64 n;
  T* factors;
  i64* statuses;

  void run() const {
    T* a = factors + blockIdx.x * n * n;
    i64 status = 0;
    for (i64 j = 0; j < n; j++) {
      T* own = a + j * n;
      const T root = sqrt(own[j]);
      if (status == 0 && !(root > 0 && root < highest<T>())) status = j + 1;
      __syncthreads();
      each(0, n, [&](i64 row) { own[row] = row < j ? T(0) : row == j ? root : own[row] / root; });
      each_in_square(j + 1, n, [&](i64 row, i64 column) {
        if (row >= column) a[column * n + row] -= own[row] * own[column];
      });
    }
    if (threadIdx.x == 0) statuses[blockIdx.x] = status;
  }
};

template <class T, int DIMS> struct Substitute {
  i64 n;
  T* solutions;
  const T* factors;
  i64 down, across;
  // Over the columns of the solutions, and the matrix of factors that each belongs to.
  Walk<DIMS, 1> columns;
  struct {
    u64 is_present, divides;
  } lower, upper;

  void run() const {
    T* x = solutions + blockIdx.x * n;
    const T* a = factors + columns.at(i64(blockIdx.x))[0];
    // Settles unknown `j`, and takes it out of the rows `begin..end`.
    const auto settle = [&](i64 j, bool divides, i64 begin, i64 end) {
      const T known = divides ? x[j] / a[j * down + j * across] : x[j];
      each(begin, end, [&](i64 row) { x[row] -= a[row * down + j * across] * known; });
      if (threadIdx.x == 0) x[j] = known;
    };
    for (i64 j = 0; lower.is_present && j < n; j++) settle(j, lower.divides, j + 1, n);
    __syncthreads();
    for (i64 j = n - 1; upper.is_present && j >= 0; j--) settle(j, upper.divides, 0, j);
  }
};
