//! What a program means, with no tape and no strides: a tensor is a table of places in a buffer,
//! and derivatives travel forward with the numbers.

use std::collections::HashSet;
use std::ops::{Add, Mul};

use super::program::{Function, Id, Order, Picks, Program, Source, Step, View, weight};
use super::table::{Table, indices, position};

/// A value, its derivatives along two directions, and the mixed second derivative.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dual {
    pub value: f64,
    pub first: f64,
    pub second: f64,
    pub mixed: f64,
}

impl From<f64> for Dual {
    fn from(value: f64) -> Self {
        Self { value, ..Self::default() }
    }
}

impl Add for Dual {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            value: self.value + other.value,
            first: self.first + other.first,
            second: self.second + other.second,
            mixed: self.mixed + other.mixed,
        }
    }
}

impl Mul for Dual {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let cross = self.first * other.second + self.second * other.first;
        Self {
            value: self.value * other.value,
            first: self.first * other.value + self.value * other.first,
            second: self.second * other.value + self.value * other.second,
            mixed: self.mixed * other.value + cross + self.value * other.mixed,
        }
    }
}

impl Function {
    fn of(self, a: Dual, b: Dual) -> Dual {
        let chain = |value, slope: f64, curvature: f64| Dual {
            value,
            first: slope * a.first,
            second: slope * a.second,
            mixed: slope * a.mixed + curvature * a.first * a.second,
        };
        let (sin, tanh) = (a.value.sin(), a.value.tanh());
        match self {
            Self::Add => a + b,
            Self::Mul => a * b,
            Self::Sin => chain(sin, a.value.cos(), -sin),
            Self::Tanh => chain(tanh, 1.0 - tanh * tanh, -2.0 * tanh * (1.0 - tanh * tanh)),
        }
    }
}

#[derive(Clone, Copy)]
struct Place {
    buffer: usize,
    offset: usize,
    /// Whether this is the probed element, reached through the probed tensor.
    is_probed: bool,
}

/// The element that [`Dual::first`] is the derivative by. As for `grad`, only what reads it through
/// that tensor or its views counts, and only after the last write to its buffer.
#[derive(Clone, Copy)]
struct Probe {
    tensor: Id,
    position: usize,
    after_writes: usize,
}

#[derive(Default)]
struct Buffer {
    elements: Vec<Dual>,
    writes: usize,
}

/// The state of a program.
#[derive(Default)]
pub struct Model {
    buffers: Vec<Buffer>,
    /// Each with the number of its buffer.
    tensors: Vec<(usize, Table<Place>)>,
    inputs: usize,
    probe: Option<Probe>,
}

impl Model {
    pub fn run(program: &Program) -> Self {
        Self::run_probed(program, None)
    }

    /// The loss, differentiated first by each element of a tensor in turn, and second along
    /// [`weight`] in all inputs.
    pub fn derivatives(&self, program: &Program, tensor: Id) -> Vec<Dual> {
        let after_writes = self.buffers[self.buffer_of(tensor)].writes;
        let by = |position| {
            Self::run_probed(program, Some(Probe { tensor, position, after_writes })).loss(program)
        };
        (0..self.shape(tensor).iter().product()).map(by).collect()
    }

    fn run_probed(program: &Program, probe: Option<Probe>) -> Self {
        let mut model = Self { inputs: program.inputs.len(), probe, ..Self::default() };
        for (id, input) in program.inputs.iter().enumerate() {
            let values = Table::from_fn(&input.shape, |index| {
                let position = position(&input.shape, index);
                Dual { second: weight(id, position), ..input.values[position].into() }
            });
            model.allocate(values, input.order);
        }
        program.steps.iter().for_each(|step| model.step(step));
        model
    }

    pub fn loss(&self, program: &Program) -> Dual {
        let terms = program.scored.iter().flat_map(|&id| {
            let elements = self.read(id).items.into_iter().enumerate();
            elements.map(move |(position, x)| x * x * weight(id, position).into())
        });
        terms.fold(Dual::default(), Dual::add)
    }

    pub fn count(&self) -> usize {
        self.tensors.len()
    }

    pub fn shape(&self, id: Id) -> &[usize] {
        &self.places(id).shape
    }

    pub fn buffer_of(&self, id: Id) -> usize {
        self.tensors[id].0
    }

    /// Not part of a leaf, and with no element twice.
    pub fn is_writable(&self, id: Id) -> bool {
        let mut seen = HashSet::new();
        self.buffer_of(id) >= self.inputs
            && self.places(id).items.iter().all(|place| seen.insert(place.offset))
    }

    pub fn read(&self, id: Id) -> Table<Dual> {
        self.places(id).map(|place| {
            let Buffer { elements, writes } = &self.buffers[place.buffer];
            let counts = place.is_probed && self.probe.is_some_and(|it| it.after_writes == *writes);
            elements[place.offset] + Dual { first: counts.into(), ..Dual::default() }
        })
    }

    pub fn step(&mut self, step: &Step) {
        match *step {
            Step::Buffer(ref shape) => {
                self.allocate(Table::from_fn(shape, |_| 0.5.into()), Order::RowMajor);
            }
            Step::View(of, ref view) => self.view(of, view),
            Step::Split { of, dim, cuts: None } => {
                (0..self.shape(of)[dim])
                    .for_each(|index| self.view(of, &View::Select { dim, index }));
            }
            Step::Split { of, dim, cuts: Some(ref cuts) } => {
                for ends in [&[0], &cuts[..], &[self.shape(of)[dim]]].concat().windows(2) {
                    self.view(
                        of,
                        &View::Slice { dim, start: ends[0], len: ends[1] - ends[0], step: 1 },
                    );
                }
            }
            Step::Pick(of, ref picks) => self.allocate(self.read(of).pick(picks), Order::RowMajor),
            Step::Compute(function, a, b, order) => self.allocate(self.call(function, a, b), order),
            Step::Write { target, ref picks, source, adds } => {
                let values = match source {
                    Source::Number(number) => Table::from_fn(&[], |_| number.into()),
                    Source::Tensor(source) => self.read(source),
                };
                self.write(target, picks.as_ref(), &values, adds);
            }
            Step::InPlace(function, target, other) => {
                self.write(target, None, &self.call(function, target, other), false);
            }
        }
    }

    fn places(&self, id: Id) -> &Table<Place> {
        &self.tensors[id].1
    }

    fn call(&self, function: Function, a: Id, b: Id) -> Table<Dual> {
        let (a, b) = (self.read(a), self.read(b));
        Table::from_fn(&a.shape, |index| function.of(a.at(index), b.at(index)))
    }

    fn write(&mut self, target: Id, picks: Option<&Picks>, values: &Table<Dual>, adds: bool) {
        let (buffer, whole) = &self.tensors[target];
        let places = picks.map_or_else(|| whole.clone(), |picks| whole.pick(picks));
        let buffer = &mut self.buffers[*buffer];
        for index in indices(&places.shape) {
            let element = &mut buffer.elements[places.at(&index).offset];
            *element = if adds { *element + values.at(&index) } else { values.at(&index) };
        }
        buffer.writes += 1;
    }

    fn view(&mut self, of: Id, view: &View) {
        let places = self.places(of).view(view);
        if places.map(|place| place.offset).is_strided() {
            self.push(self.buffer_of(of), places);
        } else {
            self.allocate(self.read(of).view(view), Order::RowMajor);
        }
    }

    fn allocate(&mut self, values: Table<Dual>, order: Order) {
        let (buffer, mut elements) = (self.buffers.len(), values.items.clone());
        let reversed = |list: &[usize]| list.iter().rev().copied().collect::<Vec<_>>();
        let places = Table::from_fn(&values.shape, |index| {
            let offset = match order {
                Order::RowMajor => position(&values.shape, index),
                Order::ColumnMajor => position(&reversed(&values.shape), &reversed(index)),
            };
            elements[offset] = values.at(index);
            Place { buffer, offset, is_probed: false }
        });
        self.buffers.push(Buffer { elements, writes: 0 });
        self.push(buffer, places);
    }

    fn push(&mut self, buffer: usize, mut places: Table<Place>) {
        if let Some(probe) = self.probe.filter(|probe| probe.tensor == self.count()) {
            places.items[probe.position].is_probed = true;
        }
        self.tensors.push((buffer, places));
    }
}
