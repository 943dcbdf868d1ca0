// One pass of a reduction: a team folds one part of one output's inputs.

template <class T> struct Mean : Sum<T> {
  static T finish(T sum, i64 count) { return cast<T>(f64(sum) / f64(count)); }
};

template <class T> struct Product : Plain<T> {
  static T identity() { return 1; }
  static T combine(T a, T b) { return times(a, b); }
};

// The position of the first element that nothing beats.
template <class Extreme> struct Position {
  using Value = typename Extreme::Value;
  struct State {
    Value value;
    i64 position;
  };

  static State identity() { return {Extreme::identity(), I64_MAX}; }
  static State lift(Value value, i64 position) { return {value, position}; }
  static i64 finish(State best, i64) { return best.position; }

  static State combine(State a, State b) {
    if (Extreme::beats(a.value, b.value)) return a;
    return Extreme::beats(b.value, a.value) || b.position < a.position ? b : a;
  }
};

template <class T> using ArgMax = Position<Max<T>>;
template <class T> using ArgMin = Position<Min<T>>;

// In the place of a dtype: the states that one pass leaves for the next, as `[outputs, parts]`.
struct Partials;

template <class Fold, class From, class To, int KEPT, int REDUCED> struct Reduce {
  using State = typename Fold::State;

  const void* input;
  void* output;
  Walk<KEPT, 2> kept;
  Walk<REDUCED, 1> reduced;
  Teams teams;
  i64 parts, part_len;
  // The elements that reach one output, over all passes.
  i64 count;

  State read(i64 offset, i64 position) const {
    if constexpr (is_same<From, Partials>) return ((const State*)input)[offset];
    else return Fold::lift(cast<typename Fold::Value>(((const From*)input)[offset]), position);
  }

  void run() const {
    const i64 job = teams.job(blockIdx.x / u32(parts)), part = blockIdx.x % u32(parts);
    const bool has_job = job < kept.count;
    const auto start = kept.at(has_job ? job : 0);
    const i64 begin = part * part_len, end = has_job ? min(begin + part_len, reduced.count) : 0;
    const State state = teams.fold<Fold>(begin, end, [&](i64 position) {
      return read(start[0] + reduced.at(position)[0], position);
    });
    if (!has_job || teams.member() != 0) return;
    if constexpr (is_same<To, Partials>) ((State*)output)[job * parts + part] = state;
    else ((To*)output)[start[1]] = cast<To>(Fold::finish(state, count));
  }
};
