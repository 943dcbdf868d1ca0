//! Averages and interpolation along one dim: each sample is a weighted sum of adjacent pixels.
//!
//! `resample.cu` has the same filters.

use crate::error::Result;
use crate::layout::{Layout, check_shape};

/// A banded matrix from pixels to samples, applied to dim 1 of `[outer, pixels, inner]`.
#[derive(Clone, Copy, Debug)]
pub struct Resampling {
    pub filter: Filter,
    /// Not zero. This and `samples` fit an `i32`.
    pub pixels: usize,
    pub samples: usize,
    /// From samples to pixels, as the gradient goes.
    pub is_transposed: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Filter {
    /// The mean of a sliding window.
    Average { size: usize, stride: usize, padding: usize, counts_padding: bool },
    /// The mean of the pixels that a sample overlaps, when both cover the same length.
    Area,
    /// The pixel at `(sample + offset) * scale`. PyTorch rounds that to `f32`, so we must too.
    Nearest { scale: f32, offset: f32 },
    /// The line through the two pixels around `sample * scale + shift`.
    Linear { scale: f64, shift: f64 },
    /// Keys' cubic through the four pixels around it.
    Cubic { scale: f64, shift: f64 },
}

/// The pixels of one sample. Those past an edge stand for the pixel on that edge. Neither end
/// moves back from one sample to the next.
#[derive(Clone, Copy)]
pub struct Taps<T> {
    pub first: isize,
    pub count: usize,
    /// The last serves all further taps.
    pub weights: [T; 4],
    pub divisor: T,
}

impl Resampling {
    pub fn taps(&self, sample: usize) -> Taps<f64> {
        let pixels = self.pixels as isize;
        let mean = |first: isize, end: isize, divisor: isize| Taps {
            first,
            count: (end - first) as usize,
            weights: [1.0; 4],
            divisor: divisor as f64,
        };
        let split = |place: f64| {
            let pixel = (place.floor() as isize).min(pixels - 1);
            (pixel, (place - pixel as f64).min(1.0))
        };
        match self.filter {
            Filter::Average { size, stride, padding, counts_padding } => {
                let start = (sample * stride) as isize - padding as isize;
                let stop = (start + size as isize).min(pixels + padding as isize);
                let (first, end) = (start.max(0), stop.min(pixels));
                mean(first, end, if counts_padding { stop - start } else { end - first })
            }
            Filter::Area => {
                let first = (sample * self.pixels / self.samples) as isize;
                let end = ((sample + 1) * self.pixels).div_ceil(self.samples) as isize;
                mean(first, end, end - first)
            }
            Filter::Nearest { scale, offset } => {
                let pixel = ((sample as f32 + offset) * scale) as isize;
                mean(pixel, pixel + 1, 1)
            }
            Filter::Linear { scale, shift } => {
                let (first, t) = split((sample as f64 * scale + shift).max(0.0));
                Taps { first, count: 2, weights: [1.0 - t, t, 0.0, 0.0], divisor: 1.0 }
            }
            Filter::Cubic { scale, shift } => {
                const A: f64 = -0.75;
                let near = |x: f64| ((A + 2.0) * x - (A + 3.0)) * x * x + 1.0;
                let far = |x: f64| (((x - 5.0) * x + 8.0) * x - 4.0) * A;
                let (pixel, t) = split(sample as f64 * scale + shift);
                let weights = [far(1.0 + t), near(t), near(1.0 - t), far(2.0 - t)];
                Taps { first: pixel - 1, count: 4, weights, divisor: 1.0 }
            }
        }
    }

    pub fn transposed(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    pub(super) fn layout(&self, input: &[usize]) -> Result<Layout> {
        let len = if self.is_transposed { self.pixels } else { self.samples };
        let shape = [input[0], len, input[2]];
        check_shape(&shape)?;
        Ok(Layout::contiguous(&shape))
    }

    pub(super) fn name(&self) -> &'static str {
        match self.filter {
            Filter::Average { .. } | Filter::Area => "avg_pool",
            _ => "interpolate",
        }
    }
}
