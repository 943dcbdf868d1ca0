// The geometry of `primitive/window.rs`.

// Takes the innermost coordinate off a row-major index.
inline i64 take(i64& index, i64 size) {
  const i64 outer = (index | size) >> 32 ? index / size : u32(index) / u32(size);
  const i64 coordinate = index - outer * size;
  index = outer;
  return coordinate;
}

struct Slide {
  i64 pixels, positions, taps, stride, dilation, padding;

  i64 pixel(i64 position, i64 tap) const { return position * stride + tap * dilation - padding; }
  bool has(i64 pixel) const { return u64(pixel) < u64(pixels); }

  // How many taps lie before a pixel.
  i64 taps_before(i64 position, i64 bound) const {
    i64 distance = max(bound - pixel(position, 0), 0LL) + dilation - 1;
    if (dilation > 1) take(distance, dilation);
    return min(distance, taps);
  }

  // The position at which a tap lies on a pixel, or -1.
  i64 position(i64 pixel, i64 tap) const {
    i64 steps = pixel + padding - tap * dilation;
    if (steps < 0 || (stride > 1 && take(steps, stride) != 0)) return -1;
    return steps < positions ? steps : -1;
  }
};

struct Window {
  Slide down, across;

  i64 pixels() const { return down.pixels * across.pixels; }
  i64 positions() const { return down.positions * across.positions; }
  i64 taps() const { return down.taps * across.taps; }

  // The pixel under one tap, or -1 for padding.
  i64 pixel(i64 row, i64 column, i64 tap_row, i64 tap_column) const {
    const i64 y = down.pixel(row, tap_row), x = across.pixel(column, tap_column);
    return down.has(y) && across.has(x) ? y * across.pixels + x : -1;
  }

  // Calls `visit(tap, pixel)` for each tap that lies on a pixel at this position.
  template <class Visit> void for_each_pixel(i64 position, Visit visit) const {
    const i64 column = take(position, across.positions), row = position;
    const i64 top = down.taps_before(row, 0), bottom = down.taps_before(row, down.pixels);
    const i64 left = across.taps_before(column, 0), right = across.taps_before(column, across.pixels);
    for (i64 i = top; i < bottom; i++) {
      const i64 line = down.pixel(row, i) * across.pixels;
      for (i64 j = left; j < right; j++) visit(i * across.taps + j, line + across.pixel(column, j));
    }
  }

  // Calls `visit(tap, position)` for each tap that lies on this pixel at some position.
  template <class Visit> void for_each_position(i64 pixel, Visit visit) const {
    const i64 x = take(pixel, across.pixels), y = pixel;
    for (i64 i = 0; i < down.taps; i++) {
      const i64 row = down.position(y, i);
      if (row < 0) continue;
      for (i64 j = 0; j < across.taps; j++) {
        const i64 column = across.position(x, j);
        if (column >= 0) visit(i * across.taps + j, row * across.positions + column);
      }
    }
  }
};
