//! What all optimizers share: matching parameters to gradients, and the fused update.

use std::ops::RangeBounds;

use smallvec::SmallVec;

use crate::cell::SharedCell;
use crate::dispatch::{Value, apply_many};
use crate::error::{Result, bail, ensure};
use crate::kernels::{Primitive, Program};
use crate::nn::Parameters;
use crate::{Gradients, Tensor, no_grad};

/// Parameters, each with the tensors of state that an optimizer keeps for it.
#[derive(Debug)]
pub(super) struct Trainer {
    parameters: Parameters,
    /// Zeros at first, and made when first needed.
    states: Vec<Vec<Tensor>>,
    pub lr: SharedCell<f64>,
    pub steps: SharedCell<u64>,
}

impl Trainer {
    pub fn new(parameters: Parameters, lr: f64) -> Self {
        let states = vec![Vec::new(); parameters.len()];
        Self { parameters, states, lr: SharedCell::new(lr), steps: SharedCell::default() }
    }

    /// Runs `program` on each parameter. Its inputs are the parameter, `N - 1` tensors of state,
    /// the gradient and the `settings`; its `N` outputs are the new parameter and state.
    pub fn step<const N: usize>(
        &mut self,
        gradients: &Gradients,
        program: &'static Program,
        settings: &[f64],
    ) -> Result<()> {
        check_setting("the learning rate", self.lr.get(), 0.0..f64::INFINITY)?;
        let gradients = self.find(gradients)?;
        for ((_, parameter), state) in self.parameters.iter().zip(&mut self.states) {
            // All memory is found before the first parameter changes.
            parameter.unshare()?;
            while state.len() + 1 < N {
                state.push(crate::ops::zeros_like(parameter)?);
            }
        }
        no_grad(|| {
            let mut updates = self.parameters.iter().zip(&self.states).zip(gradients);
            updates.try_for_each(|(((_, parameter), state), gradient)| {
                update::<N>(program, parameter, state, gradient, settings)
            })
        })?;
        self.steps.update(|steps| steps + 1);
        Ok(())
    }

    fn find<'a>(&self, gradients: &'a Gradients) -> Result<Vec<&'a Tensor>> {
        ensure!(
            !self.parameters.is_empty(),
            Argument,
            "there are no parameters to train; list the model's layers in `module!`"
        );
        let found: Option<Vec<_>> =
            self.parameters.iter().map(|(_, parameter)| gradients.get(parameter)).collect();
        let Some(found) = found else {
            let missing =
                self.parameters.iter().filter(|(_, parameter)| gradients.get(parameter).is_none());
            bail!(
                Gradient,
                "the loss gave no gradient to {}; use them in the loss, without `detach` or `no_grad`, or \
                 leave them out of the optimizer with `parameters().filter(..)`",
                missing.map(|(name, _)| format!("`{name}`")).collect::<Vec<_>>().join(", ")
            )
        };
        Ok(found)
    }
}

fn update<const N: usize>(
    program: &'static Program,
    parameter: &Tensor,
    state: &[Tensor],
    gradient: &Tensor,
    settings: &[f64],
) -> Result<()> {
    let gradient = gradient.value();
    Tensor::change_together::<N>(
        std::array::from_fn(|number| if number == 0 { parameter } else { &state[number - 1] }),
        |mut values| {
            let mut inputs: SmallVec<[Value; 12]> =
                values.iter_mut().map(|value| value.take()).collect();
            inputs.push(gradient);
            inputs.extend(settings.iter().map(|&setting| setting.into()));
            let (new, result) = match apply_many::<N>(
                Primitive::Fused { program, dtype: parameter.dtype() },
                &mut inputs,
            ) {
                Ok(outputs) => (outputs, Ok(())),
                Err(error) => (std::array::from_fn(|number| inputs[number].take()), Err(error)),
            };
            values.into_iter().zip(new).for_each(|(value, new)| *value = new);
            result
        },
    )
}

pub(super) fn check_setting(
    name: &str,
    value: f64,
    range: impl RangeBounds<f64> + std::fmt::Debug,
) -> Result<f64> {
    ensure!(range.contains(&value), Argument, "{name} is {value}; use a value in {range:?}");
    Ok(value)
}
