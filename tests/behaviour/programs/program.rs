//! A program of views and writes, as plain data.

/// A tensor, by the order in which it was made.
pub type Id = usize;

/// Its loss is a sum over the `scored` tensors of each element's square times a [`weight`].
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The first tensors: `f64` leaves, which are never written.
    pub inputs: Vec<Input>,
    pub steps: Vec<Step>,
    pub scored: Vec<Id>,
    /// Tensors of any kind whose gradients are asked for, besides those of the inputs.
    pub probes: Vec<Id>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub shape: Vec<usize>,
    pub order: Order,
    /// In row-major order.
    pub values: Vec<f64>,
}

/// How a new tensor lies in memory, which decides what a reshape of it aliases.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    RowMajor,
    ColumnMajor,
}

/// Each step makes one tensor, except that a split makes several and a write makes none.
#[derive(Clone, Debug)]
pub enum Step {
    /// Halves, without history.
    Buffer(Vec<usize>),
    View(Id, View),
    /// `unbind`, or with cuts, `tensor_split`.
    Split {
        of: Id,
        dim: usize,
        cuts: Option<Vec<usize>>,
    },
    Pick(Id, Picks),
    Compute(Function, Id, Id, Order),
    Write {
        target: Id,
        picks: Option<Picks>,
        source: Source,
        adds: bool,
    },
    InPlace(Function, Id, Id),
}

#[derive(Clone, Debug)]
pub enum View {
    Slice {
        dim: usize,
        start: usize,
        len: usize,
        step: isize,
    },
    Select {
        dim: usize,
        index: usize,
    },
    Permute(Vec<usize>),
    /// A copy where no strides express it.
    Reshape(Vec<usize>),
    Expand(Vec<usize>),
    Diagonal {
        offset: isize,
        dims: [usize; 2],
    },
    Unfold {
        dim: usize,
        size: usize,
        step: usize,
    },
}

#[derive(Clone, Debug)]
pub enum Picks {
    /// May repeat, and count from the end.
    List { dim: usize, indices: Vec<i64> },
    /// For the whole tensor, in row-major order.
    Mask(Vec<bool>),
}

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Number(f64),
    Tensor(Id),
}

/// The second operand broadcasts to the first. Functions of one ignore it.
#[derive(Clone, Copy, Debug)]
pub enum Function {
    Add,
    Mul,
    Sin,
    Tanh,
}

/// Differs from one position to the next, so that a gradient in the wrong place shows.
pub fn weight(tensor: Id, position: usize) -> f64 {
    ((7 * tensor + 3 * position) as f64 + 0.5).sin()
}
