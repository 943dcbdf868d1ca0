// A thread finds the maximum of one window.

template <class E> struct MaxPool {
  const E* input;
  E* maxima;
  i32* winners;
  Window window;
  i64 count;

  void run() const {
    const i64 job = thread_number();
    if (job >= count) return;
    i64 plane = job, winner = -1;
    const i64 position = take(plane, window.positions());
    const E* image = input + plane * window.pixels();
    auto best = lowest<Compute<E>>();
    window.for_each_pixel(position, [&](i64, i64 pixel) {
      const auto value = widen(image[pixel]);
      if (value > best || value != value || winner < 0) best = value, winner = pixel;
    });
    maxima[job] = cast<E>(best);
    winners[job] = winner;
  }
};
