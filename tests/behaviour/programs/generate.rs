//! Random valid programs. Each seed adds a few steps, so dropping seeds shrinks a program.

use gradtape::Rng;
use proptest::prelude::{Strategy, any, prop};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::model::Model;
use super::program::{Function, Id, Input, Order, Picks, Program, Source, Step, View};

/// Views that would have more elements or dims are not made, so that the model stays quick.
const MAX_ELEMENTS: usize = 48;
const MAX_RANK: usize = 4;

pub fn programs() -> impl Strategy<Value = Program> {
    (any::<u64>(), prop::collection::vec(any::<u64>(), 0..30)).prop_map(|(first, seeds)| {
        let mut generator = Generator::new(first);
        for seed in seeds {
            generator.rng = Rng::seed(seed);
            generator.extend();
        }
        generator.finish()
    })
}

struct Generator {
    program: Program,
    /// Follows the program, to tell the shapes and what may be written.
    model: Model,
    rng: Rng,
}

impl Generator {
    fn new(seed: u64) -> Self {
        let mut this =
            Self { program: Program::default(), model: Model::default(), rng: Rng::seed(seed) };
        this.program.inputs = vec![this.input(), this.input()];
        this.model = Model::run(&this.program);
        let (shape, order) = (this.base_shape(), this.order());
        this.push(Step::Buffer(shape));
        this.push(Step::Compute(Function::Sin, 0, 0, order));
        this
    }

    fn finish(mut self) -> Program {
        self.program.scored = (0..self.rng.random_range(1..8)).map(|_| self.tensor()).collect();
        // A tensor that is scored, or an earlier one that it may have come from.
        self.program.probes = vec![self.program.scored[0], self.below(self.program.scored[0] + 1)];
        self.program
    }

    fn extend(&mut self) {
        let of = self.tensor();
        let writable = self.tensor_where(|model, id| model.is_writable(id));
        let target = writable.expect("the first buffer stays writable");
        let step = match self.below(16) {
            0..4 => self.view(of).map(|view| Step::View(of, view)),
            4..7 => self.view(target).map(|view| Step::View(target, view)),
            7 => self.split(of),
            8 => Some(Step::Pick(of, self.picks(of).0)),
            9 => Some(Step::Compute(self.function(), of, self.operand(of), self.order())),
            10..14 => Some(self.write(target)),
            _ => Some(Step::InPlace(self.function(), target, self.operand(target))),
        };
        if let Some(step) = step {
            self.push(step);
        }
    }

    /// Returns the newest tensor.
    fn push(&mut self, step: Step) -> Id {
        self.model.step(&step);
        self.program.steps.push(step);
        self.model.count() - 1
    }

    fn below(&mut self, bound: usize) -> usize {
        self.rng.random_range(0..bound)
    }

    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn order(&mut self) -> Order {
        self.one_of(&[Order::RowMajor, Order::RowMajor, Order::ColumnMajor])
    }

    fn function(&mut self) -> Function {
        self.one_of(&[Function::Add, Function::Mul, Function::Sin, Function::Tanh])
    }

    fn base_shape(&mut self) -> Vec<usize> {
        self.one_of::<&[usize]>(&[&[6], &[3, 4], &[4, 4], &[2, 3, 2], &[3, 1, 3], &[9, 2]]).to_vec()
    }

    fn input(&mut self) -> Input {
        let shape = self.base_shape();
        let values =
            (0..shape.iter().product()).map(|_| self.rng.random_range(-1.0..1.0)).collect();
        Input { shape, order: self.order(), values }
    }

    fn tensor(&mut self) -> Id {
        self.tensor_where(|_, _| true).unwrap()
    }

    /// Often one of the newest, which makes chains long, and seldom an empty one.
    fn tensor_where(&mut self, suits: impl Fn(&Model, Id) -> bool) -> Option<Id> {
        let (model, allows_empty) = (&self.model, self.rng.random_bool(0.1));
        let suitable: Vec<Id> = (0..model.count())
            .filter(|&id| suits(model, id) && (allows_empty || !model.shape(id).contains(&0)))
            .collect();
        let oldest = if self.rng.random() { suitable.len().saturating_sub(2) } else { 0 };
        suitable[oldest..].choose(&mut self.rng).copied()
    }

    /// A dim that is not empty, and its size.
    fn dim(&mut self, of: Id) -> Option<(usize, usize)> {
        let sizes = self.model.shape(of).iter().copied().enumerate();
        sizes.filter(|&(_, size)| size > 0).collect::<Vec<_>>().choose(&mut self.rng).copied()
    }

    fn view(&mut self, of: Id) -> Option<View> {
        let shape = self.model.shape(of).to_vec();
        let mut dims: Vec<usize> = (0..shape.len()).collect();
        dims.shuffle(&mut self.rng);
        let view = match (self.below(9), self.dim(of)) {
            (0..3, Some((dim, size))) => self.slice(dim, size),
            (3, Some((dim, size))) => View::Select { dim, index: self.below(size) },
            (4, _) => View::Permute(dims),
            (5, _) if dims.len() > 1 => {
                View::Diagonal { offset: self.one_of(&[-1, 0, 0, 1, 2]), dims: [dims[0], dims[1]] }
            }
            (6, Some((dim, size))) => {
                View::Unfold { dim, size: 1 + self.below(size), step: 1 + self.below(3) }
            }
            (7, _) => {
                let added = vec![2; self.below(2)];
                let grown =
                    shape.iter().map(|&size| if size == 1 { 1 + self.below(3) } else { size });
                View::Expand(added.into_iter().chain(grown).collect())
            }
            _ => View::Reshape(self.factors(shape.iter().product())),
        };
        let result = self.model.read(of).view(&view);
        (result.items.len() <= MAX_ELEMENTS && result.shape.len() <= MAX_RANK).then_some(view)
    }

    fn slice(&mut self, dim: usize, size: usize) -> View {
        let step: isize = self.one_of(&[1, 1, 2, 3, -1, -1, -2]);
        let skipped = self.below(size).min(self.below(size));
        let most = (size - skipped).div_ceil(step.unsigned_abs());
        let start = if step > 0 { skipped } else { size - 1 - skipped };
        View::Slice { dim, start, len: most - self.one_of(&[0, 0, 0, 1]), step }
    }

    fn factors(&mut self, mut count: usize) -> Vec<usize> {
        let mut shape = Vec::new();
        for _ in 0..self.below(3) {
            let divisors: Vec<usize> =
                (1..=count.max(1)).filter(|&d| count.is_multiple_of(d)).collect();
            shape.push(self.one_of(&divisors));
            count /= shape[shape.len() - 1];
        }
        shape.push(count);
        shape
    }

    fn split(&mut self, of: Id) -> Option<Step> {
        let (dim, size) = self.dim(of)?;
        let mut cuts: Vec<usize> = (0..=self.below(2)).map(|_| self.below(size + 1)).collect();
        cuts.sort_unstable();
        Some(Step::Split { of, dim, cuts: (size > 4 || self.rng.random()).then_some(cuts) })
    }

    /// With the shape of what they pick.
    fn picks(&mut self, of: Id) -> (Picks, Vec<usize>) {
        let table = self.model.read(of);
        let picks = match self.dim(of) {
            Some((dim, size)) if self.below(3) > 0 => {
                let (count, size) = (1 + self.below(4), size as i64);
                Picks::List {
                    dim,
                    indices: (0..count).map(|_| self.rng.random_range(-size..size)).collect(),
                }
            }
            _ => Picks::Mask(table.items.iter().map(|_| self.rng.random()).collect()),
        };
        let shape = table.pick(&picks).shape;
        (picks, shape)
    }

    fn write(&mut self, target: Id) -> Step {
        let (picks, shape) = match self.rng.random() {
            true => Some(self.picks(target)).unzip(),
            false => (None, None),
        };
        let shape = shape.unwrap_or_else(|| self.model.shape(target).to_vec());
        let source = match self.below(6) {
            0 => Source::Number(0.75),
            _ => Source::Tensor(self.source(target, &shape)),
        };
        Step::Write { target, picks, source, adds: self.below(3) == 0 }
    }

    fn operand(&mut self, of: Id) -> Id {
        let shape = self.model.shape(of).to_vec();
        self.source(of, &shape)
    }

    /// A tensor that broadcasts to `shape`, cut to fit. It often shares the target's buffer.
    fn source(&mut self, target: Id, shape: &[usize]) -> Id {
        let mut shape = shape.to_vec();
        if let (0, Some(first)) = (self.below(4), shape.first_mut()) {
            *first = 1;
        }
        let (len, overlaps) = (shape.iter().product(), self.below(3) == 0);
        let size_of = |model: &Model, id| model.shape(id).iter().product::<usize>();
        let Some(from) = self.tensor_where(|model, id| {
            size_of(model, id) >= len
                && (!overlaps || model.buffer_of(id) == model.buffer_of(target))
        }) else {
            return self.push(Step::Buffer(shape));
        };
        if self.model.shape(from) == shape {
            return from;
        }
        let size = size_of(&self.model, from);
        let cut = View::Slice { dim: 0, start: self.below(size - len + 1), len, step: 1 };
        let views = [View::Reshape(vec![size]), cut, View::Reshape(shape)];
        views.into_iter().fold(from, |of, view| self.push(Step::View(of, view)))
    }
}
