//! Factoring square matrices, and solving with the factors.

use super::Spec;
use crate::DType;
use crate::kernels::Array;
use crate::layout::Layout;

/// Works on each matrix of a batch of `f32` or `f64`. Matrices come out column-major.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinalgOp {
    /// `a`. Gives a form of the determinant, `factors`, `order`, and the determinant's sign.
    ///
    /// The rows of `a`, taken in `order` (`[.., n, 1]`), are `L @ U`. The factors share one matrix,
    /// without the ones on the diagonal of `L`. Below a zero on the diagonal of `U`, `L` is zero.
    Lu(Determinant),
    /// `a`, whose lower triangle is read. Gives the lower factor and a status: zero, or else the
    /// size of the first leading block that is not positive definite.
    Cholesky,
    /// `a, b, factors`. Gives the `x` of `a @ x = b`, where `a` is the product of these triangles of
    /// `factors`, which broadcast to `b`'s batch. `a` is not read: it is there to get the gradient.
    Substitute(Triangles),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Determinant {
    Plain,
    LogAbs,
}

/// A matrix as `lower @ upper`. A triangle that is missing counts as the identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Triangles {
    pub lower: Option<Diagonal>,
    pub upper: Option<Diagonal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagonal {
    Stored,
    Ones,
}

impl Triangles {
    pub const LU: Self = Self { lower: Some(Diagonal::Ones), upper: Some(Diagonal::Stored) };

    pub const fn lower(diagonal: Diagonal) -> Self {
        Self { lower: Some(diagonal), upper: None }
    }

    pub const fn transposed(self) -> Self {
        Self { lower: self.upper, upper: self.lower }
    }
}

impl LinalgOp {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lu(Determinant::Plain) => "det",
            Self::Lu(Determinant::LogAbs) => "slogdet",
            Self::Cholesky => "cholesky",
            Self::Substitute(Triangles { lower: Some(_), upper: Some(_) }) => "solve",
            Self::Substitute(_) => "solve_triangular",
        }
    }

    /// The input that the kernel starts from, and the output in which it works on a copy of that.
    pub fn in_place(self) -> (usize, usize) {
        match self {
            Self::Lu(_) => (0, 1),
            Self::Cholesky => (0, 0),
            Self::Substitute(_) => (1, 0),
        }
    }

    pub(super) fn infer(self, inputs: &[impl AsRef<Array>], output: usize) -> Spec {
        let (start, matrices) = self.in_place();
        let start = inputs[start].as_ref();
        let shape = &start.layout().shape;
        let row = shape.len() - 2;
        let (layout, dtype) = match (self, output) {
            _ if output == matrices => {
                (Layout::dense(shape, (0..row).chain([row + 1, row])), start.dtype())
            }
            (Self::Lu(_), 2) => (Layout::contiguous(&[&shape[..=row], &[1]].concat()), DType::I64),
            (Self::Lu(_), _) => (Layout::contiguous(&shape[..row]), start.dtype()),
            _ => (Layout::contiguous(&shape[..row]), DType::I64),
        };
        Spec { layout, dtype, device: start.device() }
    }
}
