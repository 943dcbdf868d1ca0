// What convolution needs besides matrix products. Every sum is one thread's or one team's.

template <class E, class T> void store(E& element, T sum, bool adds) {
  element = cast<E>(adds ? plus(widen(element), sum) : sum);
}

// Some positions of some images, and their unfolded form: `[channels, taps, images, len]`.
template <class E> struct Patch {
  E *image, *columns;
  Window window;
  i64 channels, images, first, len;

  E* plane(i64 number, i64 channel) const {
    return image + (number * channels + channel) * window.pixels();
  }

  // Where the first tap's row starts. The next starts `images * len` later.
  E* line(i64 number, i64 channel) const {
    return columns + (channel * window.taps() * images + number) * len;
  }
};

// A thread copies one channel's window.
template <class E> struct Unfold {
  Patch<E> patch;

  void run() const {
    const Window& window = patch.window;
    i64 channel = thread_number();
    const i64 offset = take(channel, patch.len), number = take(channel, patch.images);
    if (channel >= patch.channels) return;
    i64 row = patch.first + offset;
    const i64 column = take(row, window.across.positions);
    const E* plane = patch.plane(number, channel);
    E* element = patch.line(number, channel) + offset;
    for (i64 i = 0; i < window.down.taps; i++) {
      for (i64 j = 0; j < window.across.taps; j++, element += patch.images * patch.len) {
        const i64 pixel = window.pixel(row, column, i, j);
        *element = pixel < 0 ? E() : plane[pixel];
      }
    }
  }
};

// A thread adds up the elements that were unfolded from one pixel.
template <class E> struct Fold {
  Patch<E> patch;
  u64 adds;

  void run() const {
    i64 number = thread_number();
    const i64 pixel = take(number, patch.window.pixels()), channel = take(number, patch.channels);
    if (number >= patch.images) return;
    const E* line = patch.line(number, channel);
    Compute<E> sum = 0;
    patch.window.for_each_position(pixel, [&](i64 tap, i64 position) {
      const i64 offset = position - patch.first;
      if (u64(offset) >= u64(patch.len)) return;
      sum = plus(sum, widen(line[tap * patch.images * patch.len + offset]));
    });
    store(patch.plane(number, channel)[pixel], sum, adds);
  }
};

// A convolution with one channel in each group.
template <class E> struct Depthwise {
  E *image, *weight, *features;
  Window window;
  i64 batch, groups, filters;
  u64 adds;

  // A plane of the image is `number * groups + group`.
  E* pixels(i64 plane) const { return image + plane * window.pixels(); }
  E* taps(i64 group, i64 filter) const { return weight + (group * filters + filter) * window.taps(); }
  E* positions(i64 plane, i64 filter) const {
    return features + (plane * filters + filter) * window.positions();
  }
};

template <class E> struct DepthwiseFeatures {
  Depthwise<E> conv;

  void run() const {
    i64 plane = thread_number();
    const i64 position = take(plane, conv.window.positions()), filter = take(plane, conv.filters);
    if (plane >= conv.batch * conv.groups) return;
    const E *pixels = conv.pixels(plane), *taps = conv.taps(plane % conv.groups, filter);
    Compute<E> sum = 0;
    conv.window.for_each_pixel(position, [&](i64 tap, i64 pixel) {
      sum = plus(sum, times(widen(taps[tap]), widen(pixels[pixel])));
    });
    store(conv.positions(plane, filter)[position], sum, conv.adds);
  }
};

template <class E> struct DepthwiseImage {
  Depthwise<E> conv;

  void run() const {
    i64 plane = thread_number();
    const i64 pixel = take(plane, conv.window.pixels());
    if (plane >= conv.batch * conv.groups) return;
    Compute<E> sum = 0;
    for (i64 filter = 0; filter < conv.filters; filter++) {
      const E *features = conv.positions(plane, filter), *taps = conv.taps(plane % conv.groups, filter);
      conv.window.for_each_position(pixel, [&](i64 tap, i64 position) {
        sum = plus(sum, times(widen(taps[tap]), widen(features[position])));
      });
    }
    store(conv.pixels(plane)[pixel], sum, conv.adds);
  }
};

// A team computes one weight.
template <class E> struct DepthwiseWeight {
  Depthwise<E> conv;
  Teams teams;

  void run() const {
    using T = Compute<E>;
    const Window& window = conv.window;
    const i64 job = teams.job(blockIdx.x);
    i64 group = job;
    const i64 j = take(group, window.across.taps), i = take(group, window.down.taps);
    const i64 filter = take(group, conv.filters);
    const bool has_job = group < conv.groups;
    const T sum = teams.fold<Sum<T>>(0, has_job ? conv.batch * window.positions() : 0, [&](i64 term) {
      const i64 position = take(term, window.positions()), plane = term * conv.groups + group;
      i64 row = position;
      const i64 column = take(row, window.across.positions), pixel = window.pixel(row, column, i, j);
      if (pixel < 0) return T(0);
      return times(widen(conv.positions(plane, filter)[position]), widen(conv.pixels(plane)[pixel]));
    });
    if (has_job && teams.member() == 0) store(conv.weight[job], sum, conv.adds);
  }
};
