//! Chooses vector instructions when the program runs.

use std::sync::LazyLock;

use pulp::Arch;

/// The widest that the processor has. `GRADTAPE_SIMD=scalar|avx2|avx512` caps it.
static LEVEL: LazyLock<Arch> = LazyLock::new(|| match std::env::var("GRADTAPE_SIMD").as_deref() {
    Ok("scalar") => Arch::Scalar,
    #[cfg(target_arch = "x86_64")]
    Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
    _ => Arch::new(),
});

/// Compiles `body` once for each level, and runs the right one. Only what is inlined into it
/// benefits, so mark the closure and all that it calls `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    LEVEL.dispatch(body)
}
