// The norms: sums over a group of elements, and then something for each of them.
//
// Where a group is cut into parts, each sum takes a launch, and one more finishes the op. Stage `n`
// leaves its part of sum `n` in the partials and stops; later stages add those up and go on.

// In the place of the dtype of a weight or a bias.
struct Missing;

template <class T> struct Pair {
  T first, second;
};

template <class T> struct PairSum {
  static Pair<T> identity() { return {0, 0}; }
  static Pair<T> combine(Pair<T> a, Pair<T> b) { return {a.first + b.first, a.second + b.second}; }
};

// One element of each of N operands.
template <class T, int N> struct Place {
  Array<void*, N> starts;
  Array<i64, N> offsets;

  template <class E> T get(int n, T missing = 0) const {
    if constexpr (is_same<E, Missing>) return missing;
    else return cast<T>(((const E*)starts[n])[offsets[n]]);
  }
  template <class E> void put(int n, T value) const { ((E*)starts[n])[offsets[n]] = cast<E>(value); }
};

template <class Op, class E, class W, class B, int N, int GROUPS, int MEMBERS> struct Normalize {
  using T = Compute<E>;
  using At = Place<T, N>;

  Walk<GROUPS, N> groups;
  Walk<MEMBERS, N> members;
  Teams teams;
  u64 is_centered;
  f64 eps;
  i64 parts, part_len, stage;
  Pair<T>* partials;
  Array<void*, N> starts;

  i64 job() const { return teams.job(blockIdx.x / u32(parts)); }
  i64 part() const { return blockIdx.x % u32(parts); }
  bool has_job() const { return job() < groups.count; }
  bool leads() const { return has_job() && part() == 0 && teams.member() == 0; }
  i64 begin() const { return part() * part_len; }
  i64 end() const { return has_job() ? min(begin() + part_len, members.count) : 0; }

  At member(At group, i64 position) const {
    const auto offsets = members.at(position);
#pragma unroll
    for (int n = 0; n < N; n++) group.offsets[n] += offsets[n];
    return group;
  }

  T inverse_deviation(T variance) const { return 1 / sqrt(variance + T(eps)); }

  // False if this launch ends here.
  template <class Item> bool sum(int number, At group, Pair<T>& total, Item item) const {
    Pair<T>* own = partials + (number * groups.count + job()) * parts;
    if (number < stage) {
      total = teams.fold<PairSum<T>>(0, has_job() ? parts : 0, [&](i64 i) { return own[i]; });
      return true;
    }
    total = teams.fold<PairSum<T>>(begin(), end(), [&](i64 i) { return item(member(group, i)); });
    if (parts > 1 && has_job() && teams.member() == 0) own[part()] = total;
    return parts == 1;
  }

  template <class Visit> void for_each(At group, Visit visit) const {
    teams.for_each(end() - begin(), [&](i64 i) { visit(member(group, begin() + i)); });
  }

  void run() const {
    Op::template apply<T, E, W, B>(*this, At{starts, groups.at(has_job() ? job() : 0)});
  }
};

// Deviations are taken from a first estimate of the mean, which their sum then corrects.
struct Forward {
  enum { X, WEIGHT, BIAS, Y, MEAN, VARIANCE };

  template <class T, class E, class W, class B, class Kernel>
  static void apply(const Kernel& norm, Place<T, 6> group) {
    using At = Place<T, 6>;
    const T size = norm.members.count;
    Pair<T> sums = {0, 0};
    const auto element = [&](At at) { return Pair<T>{at.template get<E>(X), 0}; };
    if (norm.is_centered ? !norm.sum(0, group, sums, element) : norm.parts > 1 && norm.stage == 0) {
      return;
    }
    const T estimate = sums.first / size;
    const auto deviation = [&](At at) {
      const T deviation = at.template get<E>(X) - estimate;
      return Pair<T>{deviation, deviation * deviation};
    };
    if (!norm.sum(1, group, sums, deviation)) return;
    const T correction = norm.is_centered ? sums.first / size : 0;
    const T spread = sums.second / size - correction * correction;
    const T mean = estimate + correction, variance = spread < 0 ? 0 : spread;
    if (norm.leads()) {
      group.template put<T>(MEAN, mean);
      group.template put<T>(VARIANCE, variance);
    }
    const T factor = norm.inverse_deviation(variance);
    norm.for_each(group, [&](At at) {
      const T unit = (at.template get<E>(X) - mean) * factor;
      at.template put<E>(Y, unit * at.template get<W>(WEIGHT, 1) + at.template get<B>(BIAS));
    });
  }
};

struct Backward {
  enum { X, WEIGHT, MEAN, VARIANCE, GRAD, D_X };

  template <class T, class E, class W, class, class Kernel>
  static void apply(const Kernel& norm, Place<T, 6> group) {
    using At = Place<T, 6>;
    const T size = norm.members.count, mean = group.template get<T>(MEAN);
    const T factor = norm.inverse_deviation(group.template get<T>(VARIANCE));
    const auto unit = [&](At at) { return (at.template get<E>(X) - mean) * factor; };
    const auto grad = [&](At at) { return at.template get<W>(WEIGHT, 1) * at.template get<E>(GRAD); };
    Pair<T> sums;
    if (!norm.sum(0, group, sums, [&](At at) { return Pair<T>{grad(at), grad(at) * unit(at)}; })) {
      return;
    }
    const T shift = norm.is_centered ? sums.first / size : 0, slope = sums.second / size;
    norm.for_each(group, [&](At at) {
      at.template put<E>(D_X, (grad(at) - shift - unit(at) * slope) * factor);
    });
  }
};

// Here a group is the elements that share a weight.
struct ParameterGradients {
  enum { X, WEIGHT, MEAN, VARIANCE, GRAD, D_WEIGHT, D_BIAS };

  template <class T, class E, class, class, class Kernel>
  static void apply(const Kernel& norm, Place<T, 7> group) {
    const auto terms = [&](Place<T, 7> at) {
      const T deviation = at.template get<E>(X) - at.template get<T>(MEAN);
      const T factor = norm.inverse_deviation(at.template get<T>(VARIANCE));
      const T grad = at.template get<E>(GRAD);
      return Pair<T>{deviation * factor * grad, grad};
    };
    Pair<T> sums;
    if (!norm.sum(0, group, sums, terms) || !norm.leads()) return;
    group.template put<T>(D_WEIGHT, sums.first);
    group.template put<T>(D_BIAS, sums.second);
  }
};
