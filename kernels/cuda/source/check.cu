// Reports an element that is not zero.

template <class E, int SHAPE> struct Check {
  const E* flaws;
  i64 count;
  Watch<SHAPE> watch;

  void run() const {
    const i64 position = thread_number();
    if (position < count && flaws[position] != 0) watch.report(flaws[position], position);
  }
};
