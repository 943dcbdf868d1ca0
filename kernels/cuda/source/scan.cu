// One pass of a scan: a team takes one part of one sequence, and each member SHARE elements in a row.

// A running fold has a `State` and an associative `combine`, which takes the earlier state first.
// `lift` makes a state of an element of its first and last inputs, and `finish` a result of a state.
template <class T> struct Running {
  using Value = T;
  using State = T;

  static T lift(T value, T, i64 /* position */) { return value; }
  static T finish(T state) { return state; }
};

template <class T> struct RunningSum : Running<T> {
  static T combine(T a, T b) { return plus(a, b); }
};

template <class T> struct RunningProduct : Running<T> {
  static T combine(T a, T b) { return times(a, b); }
};

template <class T> struct LogSumExp : Running<T> {
  static T combine(T a, T b) {
    const T high = Max<T>::combine(a, b), low = Min<T>::combine(a, b);
    return fabs(high) == highest<T>() ? high : high + log1p(exp(low - high));
  }
};

template <class Extreme> struct Latest {
  using Value = typename Extreme::Value;
  struct State {
    Value value;
    i64 position;
  };

  static State lift(Value value, Value, i64 position) { return {value, position}; }
  static State combine(State a, State b) { return Extreme::beats(a.value, b.value) ? a : b; }
  static i64 finish(State best) { return best.position; }
};

template <class T> using LatestMax = Latest<Max<T>>;
template <class T> using LatestMin = Latest<Min<T>>;

// A state is the map `y -> factor * y + addend`.
template <class T> struct Recurrence {
  using Value = T;
  struct State {
    T factor, addend;
  };

  static State lift(T factor, T addend, i64) { return {factor, addend}; }
  static T finish(State map) { return map.addend; }

  static State combine(State a, State b) {
    return {a.factor * b.factor, b.factor * a.addend + b.addend};
  }
};

// The fold of the last group in a stretch of elements. All zeros stand for no elements.
template <class Fold> struct Span {
  typename Fold::State state;
  i64 group, is_filled;

  Span then(Span later) const {
    if (!later.is_filled) return *this;
    if (is_filled && group == later.group) later.state = Fold::combine(state, later.state);
    return later;
  }
};

// In the place of a dtype: the totals of an earlier pass.
struct Spans;

struct Strided {
  void* start;
  i64 step;

  template <class E> E& at(i64 offset, i64 i) const { return ((E*)start)[offset + i * step]; }
};

template <class Fold, class From, class To, int SHARE, int DIMS> struct Scan {
  using Part = Span<Fold>;
  using Value = typename Fold::Value;

  Strided first, last, groups, output;
  Walk<DIMS, 4> starts;
  Teams teams;
  i64 len, parts;
  // `[sequences, parts]`, or null. A pass with totals fills them and leaves the output alone.
  // Carries are those totals, scanned.
  Part* totals;
  const Part* carries;

  Part read(const Array<i64, 4>& start, i64 i) const {
    if constexpr (is_same<From, Spans>) {
      return first.at<Part>(start[0], i);
    } else {
      const From a = first.at<From>(start[0], i), b = last.at<From>(start[1], i);
      const i64 group = groups.start ? groups.at<i64>(start[2], i) : 0;
      return {Fold::lift(cast<Value>(a), cast<Value>(b), i), group, true};
    }
  }

  void write(const Array<i64, 4>& start, i64 i, Part span) const {
    if constexpr (is_same<To, Spans>) output.at<Part>(start[3], i) = span;
    else output.at<To>(start[3], i) = cast<To>(Fold::finish(span.state));
  }

  void run() const {
    const i64 job = teams.job(blockIdx.x / u32(parts)), part = blockIdx.x % u32(parts);
    const bool has_job = job < starts.count;
    const auto start = starts.at(has_job ? job : 0);
    const i64 begin = (part * teams.size() + teams.member()) * SHARE, end = has_job ? len : 0;

    Part own[SHARE], total = {}, before = {};
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
      if (begin + i < end) total = total.then(read(start, begin + i));
      own[i] = total;
    }
    // Each round doubles the stretch of members that `total` and `before` cover.
    for (u32 distance = teams.spacing(); distance < teams.spacing() * teams.size(); distance *= 2) {
      const Part other = exchange(total, distance);
      const bool is_later = threadIdx.x & distance;
      if (is_later) before = other.then(before);
      total = is_later ? other.then(total) : total.then(other);
    }
    if (!has_job) return;
    if (totals) {
      if (teams.member() == 0) totals[job * parts + part] = total;
      return;
    }
    if (part > 0) before = carries[job * parts + part - 1].then(before);
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
      if (begin + i < end) write(start, begin + i, before.then(own[i]));
    }
  }
};
