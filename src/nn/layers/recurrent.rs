//! Recurrent layers: one layer, in one direction. Sequences are `[steps, batch, width]`.

use super::fan_in_uniform;
use crate::args::Place;
use crate::error::{Result, ensure, op, or_panic};
use crate::nn::{Editor, Module, Parameter, Visitor};
use crate::{Rng, Tensor, ops};

/// The projections of the input and of the hidden state to all gates.
#[derive(Clone, Debug)]
struct Gates {
    weight_ih_l0: Parameter,
    weight_hh_l0: Parameter,
    bias_ih_l0: Parameter,
    bias_hh_l0: Parameter,
}

crate::module!(Gates { weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0 });

impl Gates {
    #[track_caller]
    fn new(count: usize, inputs: usize, hidden: usize, place: impl Place, rng: &mut Rng) -> Self {
        let rows = hidden.saturating_mul(count);
        Self {
            weight_ih_l0: fan_in_uniform([rows, inputs], hidden, place, rng),
            weight_hh_l0: fan_in_uniform([rows, hidden], hidden, place, rng),
            bias_ih_l0: fan_in_uniform(rows, hidden, place, rng),
            bias_hh_l0: fan_in_uniform(rows, hidden, place, rng),
        }
    }

    /// The input's share of the gates at each step, from one large product.
    fn of_input(&self, input: &Tensor) -> Result<Vec<Tensor>> {
        let (shape, width) = (input.shape(), self.weight_ih_l0.size(1));
        ensure!(
            matches!(*shape, [1..=usize::MAX, _, last] if last == width),
            Shape,
            "the input has shape {shape:?}; use [steps, batch, {width}], with at least one step"
        );
        ops::unbind(&ops::linear(input, &self.weight_ih_l0, Some(&self.bias_ih_l0))?, 0)
    }

    fn of_hidden(&self, hidden: &Tensor) -> Result<Tensor> {
        ops::linear(hidden, &self.weight_hh_l0, Some(&self.bias_hh_l0))
    }

    /// A given state of the right shape, or zeros.
    fn start(&self, input: &Tensor, given: Option<&Tensor>) -> Result<Tensor> {
        let shape = [input.size(1), self.weight_hh_l0.size(1)];
        let Some(given) = given else { return ops::zeros(shape, (input.dtype(), input.device())) };
        ensure!(
            given.shape() == shape,
            Shape,
            "the state has shape {:?}; use [batch, hidden], which is {shape:?}",
            given.shape()
        );
        Ok(given.clone())
    }
}

/// A long short-term memory.
#[derive(Clone, Debug)]
pub struct Lstm(Gates);

/// What an [`Lstm`] carries from one step to the next. Both are `[batch, hidden]`.
#[derive(Clone, Debug)]
pub struct LstmState {
    /// The latest output.
    pub hidden: Tensor,
    /// The memory.
    pub cell: Tensor,
}

impl Lstm {
    /// From `inputs` features to `hidden`.
    #[track_caller]
    pub fn new(inputs: usize, hidden: usize, place: impl Place, rng: &mut Rng) -> Self {
        Self(Gates::new(4, inputs, hidden, place, rng))
    }

    /// The output of every step, and the last state. Without a `state`, it starts from zeros.
    #[track_caller]
    pub fn forward(&self, input: &Tensor, state: Option<&LstmState>) -> (Tensor, LstmState) {
        or_panic(op("Lstm", || {
            let steps = self.0.of_input(input)?;
            let mut hidden = self.0.start(input, state.map(|state| &state.hidden))?;
            let mut cell = self.0.start(input, state.map(|state| &state.cell))?;
            let mut outputs = Vec::with_capacity(steps.len());
            for step in steps {
                let gates = ops::tensor_split(&ops::add(self.0.of_hidden(&hidden)?, step)?, 4, 1)?;
                let (admit, retain, candidate, emit) = (&gates[0], &gates[1], &gates[2], &gates[3]);
                let news = ops::mul(ops::sigmoid(admit)?, ops::tanh(candidate)?)?;
                cell = ops::add(ops::mul(ops::sigmoid(retain)?, cell)?, news)?;
                hidden = ops::mul(ops::sigmoid(emit)?, ops::tanh(&cell)?)?;
                outputs.push(hidden.clone());
            }
            Ok((ops::stack(outputs, 0)?, LstmState { hidden, cell }))
        }))
    }
}

/// A gated recurrent unit.
#[derive(Clone, Debug)]
pub struct Gru(Gates);

impl Gru {
    /// From `inputs` features to `hidden`.
    #[track_caller]
    pub fn new(inputs: usize, hidden: usize, place: impl Place, rng: &mut Rng) -> Self {
        Self(Gates::new(3, inputs, hidden, place, rng))
    }

    /// The output of every step, and the last of them, which is the state: `[batch, hidden]`.
    /// Without a `state`, it starts from zeros.
    #[track_caller]
    pub fn forward(&self, input: &Tensor, state: Option<&Tensor>) -> (Tensor, Tensor) {
        or_panic(op("Gru", || {
            let steps = self.0.of_input(input)?;
            let (mut hidden, mut outputs) =
                (self.0.start(input, state)?, Vec::with_capacity(steps.len()));
            for step in steps {
                let (new, old) = (
                    ops::tensor_split(&step, 3, 1)?,
                    ops::tensor_split(&self.0.of_hidden(&hidden)?, 3, 1)?,
                );
                let gate = |number: usize| ops::sigmoid(&ops::add(&new[number], &old[number])?);
                let candidate = ops::tanh(&ops::add(ops::mul(gate(0)?, &old[2])?, &new[2])?)?;
                hidden = ops::add(ops::mul(ops::sub(hidden, &candidate)?, gate(1)?)?, candidate)?;
                outputs.push(hidden.clone());
            }
            Ok((ops::stack(outputs, 0)?, hidden))
        }))
    }
}

macro_rules! named_as_their_gates {
    ($($Layer:ident),*) => {$(
        impl Module for $Layer {
            fn visit(&self, visitor: &mut Visitor) {
                self.0.visit(visitor);
            }

            fn edit(&mut self, editor: &mut Editor) {
                self.0.edit(editor);
            }
        }
    )*};
}

named_as_their_gates!(Lstm, Gru);
