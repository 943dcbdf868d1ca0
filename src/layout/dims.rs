//! Shapes and dims, and the rules that every op shares about them.

use smallvec::SmallVec;

use crate::error::{Result, bail, ensure};

/// Sizes, or the numbers of dims.
pub type Dims = SmallVec<[usize; 4]>;
/// Steps in elements. Zero repeats an element, and a negative one runs backwards.
pub type Strides = SmallVec<[isize; 4]>;

const MAX_RANK: usize = 64;
/// Any count of bytes then fits an `isize`.
const MAX_ELEMENTS: usize = isize::MAX as usize / 8;

/// Refuses a shape past the limits. Sizes of zero count as one, so that strides cannot overflow.
pub fn check_shape(shape: &[usize]) -> Result<()> {
    let rank = shape.len();
    ensure!(rank <= MAX_RANK, Shape, "the result has {rank} dims; use at most {MAX_RANK}");
    let elements = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
    ensure!(
        elements.is_some_and(|count| count <= MAX_ELEMENTS),
        Shape,
        "shape {shape:?} is too large; its sizes may multiply to at most {MAX_ELEMENTS}"
    );
    Ok(())
}

/// The position of a dim that may count from the end. Rank 0 accepts 0 and -1, as in PyTorch.
pub fn resolve_dim(dim: i64, rank: usize) -> Result<usize> {
    let count = rank.max(1) as i64;
    ensure!(
        (-count..count).contains(&dim),
        Shape,
        "dim {dim} is out of range for {rank} dims; use {}..{count}",
        -count
    );
    Ok(dim.rem_euclid(count) as usize)
}

/// The shape that all of `shapes` stretch to.
pub fn broadcast_shapes<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Dims> {
    let mut result = Dims::new();
    for shape in shapes {
        let mut merged = Dims::from_elem(1, shape.len().saturating_sub(result.len()));
        merged.extend_from_slice(&result);
        for (size, &other) in merged.iter_mut().rev().zip(shape.iter().rev()) {
            if *size == 1 {
                *size = other;
            } else if other != 1 && other != *size {
                bail!(
                    Shape,
                    "shapes {result:?} and {shape:?} do not broadcast; counting from the last dim, \
                     sizes must be equal or 1, but {size} meets {other}"
                );
            }
        }
        result = merged;
    }
    check_shape(&result)?;
    Ok(result)
}

/// Some of a tensor's dims.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DimSet(u64);

impl DimSet {
    /// The dims that a user lists, each at most once.
    pub fn resolve(dims: &[i64], rank: usize) -> Result<Self> {
        let mut set = Self::default();
        for &dim in dims {
            let position = resolve_dim(dim, rank)?;
            ensure!(
                !set.contains(position),
                Shape,
                "dims {dims:?} name dim {position} twice; name each once"
            );
            set.0 |= 1 << position;
        }
        Ok(set)
    }

    pub fn contains(self, dim: usize) -> bool {
        self.0 >> dim & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        (0..(u64::BITS - self.0.leading_zeros()) as usize).filter(move |&dim| self.contains(dim))
    }

    /// The entries of `list` at these dims.
    pub fn select<T: Copy, B: FromIterator<T>>(self, list: &[T]) -> B {
        (0..list.len()).filter(|&dim| self.contains(dim)).map(|dim| list[dim]).collect()
    }

    /// `shape` with size 1 at these dims.
    pub fn collapse(self, shape: &[usize]) -> Dims {
        (0..shape.len()).map(|dim| if self.contains(dim) { 1 } else { shape[dim] }).collect()
    }

    /// The number of elements that these dims of `shape` span.
    pub fn span(self, shape: &[usize]) -> usize {
        self.select::<_, Dims>(shape).iter().product()
    }

    /// The other dims of `rank`.
    pub fn others(self, rank: usize) -> Self {
        (0..rank).filter(|&dim| !self.contains(dim)).collect()
    }
}

impl FromIterator<usize> for DimSet {
    fn from_iter<I: IntoIterator<Item = usize>>(dims: I) -> Self {
        Self(dims.into_iter().fold(0, |bits, dim| bits | 1 << dim))
    }
}
