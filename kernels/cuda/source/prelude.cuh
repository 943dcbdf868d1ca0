// What every kernel starts with: the dtypes, their conversions, and strided walks.
//
// A kernel is a struct, usually a template, whose fields are its arguments and whose `run` is its
// body. Every field is made of 8-byte words, which the host lists in order: see `launch.rs`.
// `WARP`, `BLOCK` and `LARGEST_BLOCK` come from there too.
//
// All functions are device functions, and no multiplication is fused unless it says `fma`.

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

constexpr i64 I64_MAX = 0x7fffffffffffffff;
constexpr u32 ALL_LANES = 0xffffffff;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

inline i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

// The value in the low bytes of a word.
template <class T> T from_bits(u64 word) {
  if constexpr (is_same<T, f32>) return __uint_as_float(u32(word));
  else if constexpr (is_same<T, f64>) return __longlong_as_double(word);
  else return T(word);
}

// An element as its compute type, which holds it exactly.
template <class Integer> i64 widen(Integer x) { return x; }
inline f32 widen(f32 x) { return x; }
inline f64 widen(f64 x) { return x; }
inline f32 widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }
inline f32 widen(f16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

template <class E> using Compute = decltype(widen(E()));

inline f16 round_to_f16(f32 x) {
  f16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
  return half;
}

inline bf16 round_to_bf16(f32 x) {
  bf16 half;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
#else
  const u32 bits = __float_as_uint(x), is_odd = bits >> 16 & 1;
  half.bits = x != x ? 0x7fff : (bits + 0x7fff + is_odd) >> 16;
#endif
  return half;
}

// Rust's `as i64`. The instruction saturates, where a C++ cast is undefined.
inline i64 truncate(i64 x) { return x; }
inline i64 truncate(f32 x) {
  i64 whole;
  asm("cvt.rzi.s64.f32 %0, %1;" : "=l"(whole) : "f"(x));
  return x != x ? 0 : whole;
}
inline i64 truncate(f64 x) {
  i64 whole;
  asm("cvt.rzi.s64.f64 %0, %1;" : "=l"(whole) : "d"(x));
  return x != x ? 0 : whole;
}

// The conversions of `src/element.rs`.
template <class To, class From> To cast(From x) {
  if constexpr (is_same<To, From>) return x;
  else if constexpr (is_same<To, bool>) return widen(x) != 0;
  else if constexpr (is_same<To, f16>) return round_to_f16(f32(widen(x)));
  else if constexpr (is_same<To, bf16>) return round_to_bf16(f32(widen(x)));
  else if constexpr (is_same<Compute<To>, i64>) return To(truncate(widen(x)));
  else return To(widen(x));
}

// Integers wrap.
template <class T> T plus(T a, T b) { return a + b; }
template <class T> T times(T a, T b) { return a * b; }
inline i64 plus(i64 a, i64 b) { return u64(a) + u64(b); }
inline i64 times(i64 a, i64 b) { return u64(a) * u64(b); }

template <class T, int N> struct Array {
  T items[N];

  T& operator[](int i) { return items[i]; }
  const T& operator[](int i) const { return items[i]; }
};

// A size of at least 2, and 2^64 / size rounded up, which divides any 32-bit number exactly.
struct Divisor {
  u64 size, reciprocal;

  i32 divide(i32 n) const { return __umul64hi(reciprocal, u32(n)); }
  i64 divide(i64 n) const { return (n | size) >> 32 ? n / size : __umul64hi(reciprocal, u32(n)); }
};

// The `Walk` of `walk.rs` over N operands, innermost dim first, with room for DIMS dims.
template <int DIMS, int N> struct Walk {
  i64 count, rank;
  struct {
    Divisor len;
    i64 strides[N];
  } dims[DIMS];

  // How many elements each operand has advanced at a row-major position. I is i32 or i64.
  template <class I> Array<I, N> at(I position) const {
    Array<I, N> offsets = {};
#pragma unroll
    for (int dim = 0; dim < DIMS; dim++) {
      const bool is_last = dim + 1 == DIMS || dim + 1 >= i32(rank);
      const I outer = is_last ? 0 : dims[dim].len.divide(position);
      const I index = position - outer * I(dims[dim].len.size);
#pragma unroll
      for (int n = 0; n < N; n++) offsets[n] += index * I(dims[dim].strides[n]);
      if (is_last) break;
      position = outer;
    }
    return offsets;
  }
};

template <int DIMS> struct Shape {
  i64 rank, sizes[DIMS];
};
