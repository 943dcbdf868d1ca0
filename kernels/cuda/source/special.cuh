// Scalar functions that are too long for a row of the table: the twins of `special.rs`.

// A negative power of an integer rounds towards zero.
inline i64 integer_power(i64 base, i64 exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
  i64 power = 1;
  for (; exponent != 0; exponent >>= 1, base = times(base, base)) {
    if (exponent & 1) power = times(power, base);
  }
  return power;
}

template <class T> bool rounded_up(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0);
}

// C++ leaves a divisor of 0, and the overflow that -1 can cause, undefined.
inline i64 quotient_of(i64 a, i64 b) { return b == 0 ? a : b == -1 ? i64(-u64(a)) : a / b; }
inline i64 rest_of(i64 a, i64 b) { return b == 0 || b == -1 ? 0 : a % b; }
inline f32 rest_of(f32 a, f32 b) { return fmod(a, b); }
inline f64 rest_of(f64 a, f64 b) { return fmod(a, b); }

template <class T> T floored_rest(T a, T b) {
  const T rest = rest_of(a, b);
  return rounded_up(rest, b) ? rest + b : rest;
}

template <class T> T floored_quotient(T a, T b) {
  const T rest = fmod(a, b), whole = rint((a - rest) / b) - rounded_up(rest, b);
  return b == 0 ? a / b : copysign(whole, a / b);
}

template <class T> T larger(T a, T b) { return a > b || a != a ? a : b; }
template <class T> T smaller(T a, T b) { return a < b || a != a ? a : b; }
template <class T> T sigmoid(T x) { return 1 / (1 + exp(-x)); }
template <class T> T softplus(T x) { return log1p(exp(-fabs(x))) + (x < 0 ? T(0) : x); }
template <class T> T hardsigmoid(T x) { return smaller(larger(x + 3, T(0)), T(6)) / 6; }

constexpr f64 PI = 3.141592653589793, ASYMPTOTIC = 16;
constexpr int BERNOULLI_TERMS = 7;

inline f64 bernoulli(int k) {
  const f64 numbers[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};
  return numbers[k - 1];
}

inline f64 digamma(f64 x) {
  f64 sum = 0, series = 0, power = 1;
  if (x < 0) {
    const f64 fraction = x - round(x);
    sum = fraction == 0 ? nan("") : -PI / tan(PI * fraction);
    x = 1 - x;
  }
  for (; x < ASYMPTOTIC; x += 1) sum -= 1 / x;
#pragma unroll
  for (int k = 1; k <= BERNOULLI_TERMS; k++) {
    power /= x * x;
    series += bernoulli(k) * power / (2 * k);
  }
  return sum + (log(x) - 0.5 / x - series);
}

inline f64 zeta(f64 s, f64 x) {
  f64 sum = 0;
  for (; x < ASYMPTOTIC + s; x += 1) sum += pow(x, -s);
  f64 series = 1 / (s - 1) + 0.5 / x, factor = s / (2 * x * x);
#pragma unroll
  for (int k = 1; k <= BERNOULLI_TERMS; k++) {
    const f64 n = 2 * k;
    series += bernoulli(k) * factor;
    factor *= (s + n - 1) * (s + n) / ((n + 1) * (n + 2) * x * x);
  }
  return sum + series * pow(x, 1 - s);
}

inline f64 polygamma(f64 x, f64 order) {
  const f64 s = order + 1, sign = fmod(order, 2.0) == 1 ? 1 : -1, fraction = x - round(x);
  const f64 sum = x < 0 ? zeta(s, fraction) + sign * (zeta(s, 1 - fraction) - zeta(s, 1 - x)) : zeta(s, x);
  return sign * tgamma(s) * sum;
}
