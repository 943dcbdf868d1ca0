// The products that cuBLAS has no form for. A team computes one element.

template <class E, int DIMS> struct Matmul {
  E* output;
  const E *a, *b;
  // Over the output, and the first factors in `a` and `b` of each of its elements.
  Walk<DIMS, 3> walk;
  Teams teams;
  i64 inner, a_stride, b_stride;
  u64 adds;

  void run() const {
    const i64 job = teams.job(blockIdx.x);
    const bool has_job = job < walk.count;
    const auto start = walk.at(has_job ? job : 0);
    const auto sum = teams.fold<Sum<Compute<E>>>(0, has_job ? inner : 0, [&](i64 i) {
      return times(widen(a[start[1] + i * a_stride]), widen(b[start[2] + i * b_stride]));
    });
    if (!has_job || teams.member() != 0) return;
    output[start[0]] = cast<E>(adds ? plus(widen(output[start[0]]), sum) : sum);
  }
};
