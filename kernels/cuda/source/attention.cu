// Turns a block of attention's scores into weights, a row to a team: `Scores` in `attention.rs`.

struct NoMask;

template <class E, class M, int DIMS> struct Weigh {
  using T = Compute<E>;

  Walk<DIMS, 2> rows;
  Teams teams;
  i64 queries, keys;
  f64 scale;
  i64 diagonal;
  const M* mask;
  i64 mask_stride;
  T* log_sum_exp;
  // These two may be one array. An element is read and written by one thread only.
  const T* products;
  E* weights;

  // A team without a job has no keys.
  struct Row {
    i64 start, keys, visible, mask;
    T* terms;
  };

  Row row() const {
    const i64 job = teams.job(blockIdx.x);
    if (job >= rows.count) return {0, 0, 0, 0, log_sum_exp};
    const auto offsets = rows.at(job);
    const i64 visible = min(max(job % queries + diagonal + 1, i64(0)), keys);
    return {job * keys, keys, visible, offsets[0], log_sum_exp + offsets[1]};
  }

  T score(const Row& row, i64 i) const {
    const T scaled = products[row.start + i] * T(scale);
    if constexpr (is_same<M, NoMask>) {
      return scaled;
    } else {
      const M element = mask[row.mask + i * mask_stride];
      if constexpr (is_same<M, bool>) return scaled + (element ? 0 : lowest<T>());
      else return scaled + cast<T>(element);
    }
  }

  void run() const {
    const Row row = this->row();
    const T top = teams.fold<Max<T>>(0, row.visible, [&](i64 i) { return score(row, i); });
    const bool is_blind = top == lowest<T>();
    const T shift = is_blind ? 0 : top;
    const auto exponential = [&](i64 i) { return exp(score(row, i) - shift); };
    const T sum = teams.fold<Sum<T>>(0, row.visible, exponential);
    const T factor = is_blind ? 0 : 1 / sum;
    teams.for_each(row.keys, [&](i64 i) {
      weights[row.start + i] = cast<E>(i < row.visible ? exponential(i) * factor : T(0));
    });
    if (row.keys == 0 || teams.member() != 0) return;
    row.terms[0] = shift;
    row.terms[1] = is_blind ? highest<T>() : log(sum);
  }
};

template <class E, class M, int DIMS> struct WeighBackward {
  using T = Compute<E>;

  Weigh<E, M, DIMS> forward;
  const T* d_weights;
  E* d_scores;

  void run() const {
    const auto row = forward.row();
    const T shift = row.terms[0], log_sum = row.terms[1];
    const auto weight = [&](i64 i) { return exp(forward.score(row, i) - shift - log_sum); };
    const auto product = [&](i64 i) { return weight(i) * d_weights[row.start + i]; };
    const Teams teams = forward.teams;
    const T total = teams.fold<Sum<T>>(0, row.visible, product);
    teams.for_each(row.keys, [&](i64 i) {
      const bool is_seen = i < row.visible;
      const T own = is_seen ? weight(i) : 0;
      const T slope = is_seen ? own * d_weights[row.start + i] - own * total : 0;
      forward.weights[row.start + i] = cast<E>(own);
      d_scores[row.start + i] = cast<E>(slope);
    });
  }
};
