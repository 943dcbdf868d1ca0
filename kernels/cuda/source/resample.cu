// Averages and interpolation along one dim, with the filters of `primitive/resampling.rs`.

struct Extents {
  i64 pixels, samples;

  i64 clamp(i64 pixel) const { return max(min(pixel, pixels - 1), 0LL); }
};

// The taps of a sample are `first..end`.
struct Even {
  i64 first, end, divisor;

  f64 weight(i64) const { return 1; }
};

struct Average {
  i64 size, stride, padding;
  u64 counts_padding;

  Even taps(Extents extents, i64 sample) const {
    const i64 start = sample * stride - padding, stop = min(start + size, extents.pixels + padding);
    const i64 first = max(start, 0LL), end = min(stop, extents.pixels);
    return {first, end, counts_padding ? stop - start : end - first};
  }
};

struct Area {
  Even taps(Extents extents, i64 sample) const {
    const i64 first = sample * extents.pixels / extents.samples;
    const i64 end = ((sample + 1) * extents.pixels + extents.samples - 1) / extents.samples;
    return {first, end, end - first};
  }
};

struct Nearest {
  f64 scale, offset;

  Even taps(Extents, i64 sample) const {
    const i64 pixel = truncate((f32(sample) + f32(offset)) * f32(scale));
    return {pixel, pixel + 1, 1};
  }
};

// Through the two or four pixels around a place.
template <int COUNT> struct Curve {
  f64 scale, shift;

  struct Taps {
    i64 first, end, divisor;
    f64 fraction;

    f64 weight(i64 tap) const {
      constexpr f64 A = -0.75;
      const f64 x = fabs(f64(tap - first - (COUNT / 2 - 1)) - fraction);
      if (COUNT == 2) return 1 - x;
      return x <= 1 ? ((A + 2) * x - (A + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * A;
    }
  };

  Taps taps(Extents extents, i64 sample) const {
    const f64 unbounded = f64(sample) * scale + shift;
    const f64 place = COUNT == 2 ? fmax(unbounded, 0.0) : unbounded;
    const i64 pixel = min(truncate(floor(place)), extents.pixels - 1), first = pixel + 1 - COUNT / 2;
    return {first, first + COUNT, 1, fmin(place - f64(pixel), 1.0)};
  }
};

using Linear = Curve<2>;
using Cubic = Curve<4>;

// A thread computes one element of the output.
template <class T, class Filter, bool IS_TRANSPOSED> struct Resample : Filter {
  Extents extents;
  const T* input;
  T* output;
  i64 outer, inner, strides[3];

  T sample_at(const T* line, i64 sample) const {
    const auto taps = this->taps(extents, sample);
    T sum = 0;
    for (i64 tap = taps.first; tap < taps.end; tap++) {
      sum += T(taps.weight(tap)) * line[extents.clamp(tap) * strides[1]];
    }
    return sum / T(taps.divisor);
  }

  // The samples that read a pixel are adjacent, so a binary search finds the first.
  T pixel_at(const T* line, i64 pixel) const {
    i64 sample = 0;
    for (i64 high = extents.samples; sample < high;) {
      const i64 middle = (sample + high) / 2;
      if (extents.clamp(this->taps(extents, middle).end - 1) < pixel) sample = middle + 1;
      else high = middle;
    }
    T sum = 0;
    for (; sample < extents.samples; sample++) {
      const auto taps = this->taps(extents, sample);
      if (extents.clamp(taps.first) > pixel) break;
      const i64 end = pixel == extents.pixels - 1 ? taps.end : pixel + 1;
      for (i64 tap = pixel == 0 ? taps.first : max(pixel, taps.first); tap < end; tap++) {
        sum += T(taps.weight(tap)) / T(taps.divisor) * line[sample * strides[1]];
      }
    }
    return sum;
  }

  void run() const {
    const i64 job = thread_number();
    i64 slab = job;
    const i64 lane = take(slab, inner);
    const i64 index = take(slab, IS_TRANSPOSED ? extents.pixels : extents.samples);
    if (slab >= outer) return;
    const T* line = input + slab * strides[0] + lane * strides[2];
    output[job] = IS_TRANSPOSED ? pixel_at(line, index) : sample_at(line, index);
  }
};
