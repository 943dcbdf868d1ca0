//! The checks that the family shares.

use smallvec::SmallVec;

use crate::Tensor;
use crate::args::{Cuts, Ints};
use crate::error::{Result, ensure};
use crate::kernels::{Slide, Window};
use crate::layout::Dims;

/// The largest size, stride or padding, and the most elements in one channel of one image.
pub(super) const LARGEST: usize = i32::MAX as usize;

/// One integer for every spatial dim, or one for each.
#[derive(Clone, Debug)]
pub(super) struct PerDim(pub SmallVec<[i64; 4]>);

impl PerDim {
    pub fn new(values: impl Ints) -> Self {
        Self(values.to_list())
    }

    /// A value of at least `least` for each of `rank` dims.
    pub fn resolve(&self, name: &str, rank: usize, least: usize) -> Result<Dims> {
        let values = &self.0[..];
        ensure!(
            values.len() == 1 || values.len() == rank,
            Argument,
            "{name} is {values:?}; give one value, or one for each of the {rank} spatial dims"
        );
        ensure!(
            values.iter().all(|value| (least as i64..=LARGEST as i64).contains(value)),
            Argument,
            "{name} is {values:?}; use {least} to {LARGEST}"
        );
        Ok(values.iter().cycle().take(rank).map(|&value| value as usize).collect())
    }
}

/// The sizes of an output's spatial dims. Here a list of one does not stand for all of them.
pub(super) fn output_sizes(sizes: &Cuts, rank: usize) -> Result<Dims> {
    let sizes = match sizes {
        Cuts::One(size) => PerDim::new(*size),
        Cuts::List(list) => {
            ensure!(
                list.len() == rank,
                Shape,
                "the size is {list:?}; give one integer, or a list of {rank}"
            );
            PerDim(list.clone())
        }
    };
    sizes.resolve("the size", rank, 0)
}

/// An input's shape, with or without a batch dim.
pub(super) struct Images<'a> {
    pub batch: usize,
    pub channels: usize,
    pub sizes: &'a [usize],
    /// The batch dim, if there is one.
    leading: &'a [usize],
}

impl<'a> Images<'a> {
    pub fn of(input: &'a Tensor, rank: usize) -> Result<Self> {
        let shape = input.shape();
        let names = if rank == 1 { "length" } else { "height, width" };
        ensure!(
            (rank + 1..=rank + 2).contains(&shape.len()),
            Shape,
            "the input has shape {shape:?}; use [batch, channels, {names}] or [channels, {names}]"
        );
        let (leading, image) = shape.split_at(shape.len() - rank - 1);
        check_plane("input", &image[1..])?;
        Ok(Self {
            batch: leading.iter().product(),
            channels: image[0],
            sizes: &image[1..],
            leading,
        })
    }

    /// The shape of a result for these images.
    pub fn with(&self, channels: usize, sizes: &[usize]) -> Dims {
        self.leading.iter().chain([&channels]).chain(sizes).copied().collect()
    }
}

pub(super) fn check_plane(role: &str, sizes: &[usize]) -> Result<()> {
    let count = sizes.iter().fold(1, |count: usize, &size| count.saturating_mul(size.max(1)));
    ensure!(
        count <= LARGEST,
        Shape,
        "each channel of the {role} has size {sizes:?}; use at most {LARGEST} elements"
    );
    Ok(())
}

/// A window of one or two dims, as one of two.
pub(super) fn window(slides: &[Slide]) -> Window {
    let (&across, others) = slides.split_last().expect("a window has a dim");
    Window { down: others.first().copied().unwrap_or(Slide::STILL), across }
}

/// From a window's first tap to its last.
pub(super) fn span(taps: usize, dilation: usize) -> usize {
    (taps - 1) * dilation + 1
}
