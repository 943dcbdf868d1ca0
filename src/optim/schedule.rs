//! Learning rates that change with the step.

use std::f64::consts::PI;

/// The learning rate as a function of the step, which counts from 0. It has no state to save.
///
/// ```
/// # use gradtape::optim::Schedule;
/// let schedule = Schedule::linear(1.0, 6).warmup(2);
/// assert_eq!([0, 1, 2, 4, 6, 9].map(|step| schedule.at(step)), [0.5, 1.0, 1.0, 0.5, 0.0, 0.0]);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Schedule {
    peak: f64,
    floor: f64,
    warmup: u64,
    decay: Decay,
}

#[derive(Clone, Copy, Debug)]
enum Decay {
    Steps { every: u64, factor: f64 },
    Cosine { end: u64 },
    Linear { end: u64 },
}

impl Schedule {
    fn new(peak: f64, decay: Decay) -> Self {
        Self { peak, floor: 0.0, warmup: 0, decay }
    }

    /// Always `lr`, unless it is given a warm-up.
    pub fn constant(lr: f64) -> Self {
        Self::step(lr, u64::MAX, 1.0)
    }

    /// Starts at `lr`, and is multiplied by `factor` after every so many steps, at least one.
    pub fn step(lr: f64, every: u64, factor: f64) -> Self {
        Self::new(lr, Decay::Steps { every: every.max(1), factor })
    }

    /// Falls from `lr` along half a cosine, to reach the floor at step `end` and stay there.
    pub fn cosine(lr: f64, end: u64) -> Self {
        Self::new(lr, Decay::Cosine { end })
    }

    /// Falls from `lr` in a straight line, to reach the floor at step `end` and stay there.
    pub fn linear(lr: f64, end: u64) -> Self {
        Self::new(lr, Decay::Linear { end })
    }

    /// First rises to `lr` in this many equal steps. The decay starts after them.
    pub fn warmup(self, steps: u64) -> Self {
        Self { warmup: steps, ..self }
    }

    /// The rate that the decay stops at: 0 by default.
    pub fn floor(self, lr: f64) -> Self {
        Self { floor: lr, ..self }
    }

    /// The rate for a step.
    pub fn at(&self, step: u64) -> f64 {
        let Some(since) = step.checked_sub(self.warmup) else {
            return self.peak * (step + 1) as f64 / self.warmup as f64;
        };
        let progress =
            |end: u64| if step < end { since as f64 / (end - self.warmup) as f64 } else { 1.0 };
        let between = |share: f64| self.floor + (self.peak - self.floor) * share;
        match self.decay {
            Decay::Steps { every, factor } => {
                (self.peak * factor.powf((since / every) as f64)).max(self.floor)
            }
            Decay::Cosine { end } => between(0.5 + 0.5 * (PI * progress(end)).cos()),
            Decay::Linear { end } => between(1.0 - progress(end)),
        }
    }
}
