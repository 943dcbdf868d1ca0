//! Any program that runs has the right gradient: random ones, against a naive model.

pub mod generate;
pub mod model;
pub mod program;
pub mod run;
pub mod table;

use gradtape::prelude::*;
use gradtape::{GradOptions, grad_with};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::assert_close;
use model::{Dual, Model};
use program::Program;

statements! {
    on_each_device: values_and_two_derivatives_match_the_model;
}

/// Runs `check` on the same programs each time, and shrinks one that fails.
/// `PROPTEST_CASES` sets their number on the CPU; CUDA gets an eighth of them.
pub fn for_each_program(device: Device, check: impl Fn(&Program) -> Result<()>) {
    let mut config =
        Config { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() };
    config.cases /= if device.is_cpu() { 1 } else { 8 };
    let outcome =
        TestRunner::new(config).run(&generate::programs(), |program| Ok(check(&program)?));
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn values_and_two_derivatives_match_the_model(device: Device) -> Result<()> {
    for_each_program(device, |program| check(program, device));
    Ok(())
}

fn check(program: &Program, device: Device) -> Result<()> {
    let (model, leaves) = (Model::run(program), run::leaves(program, device)?);
    let assert_matches = |got: &Tensor, id, expected: &[Dual], part: fn(&Dual) -> f64| {
        let expected = Tensor::from_vec(expected.iter().map(part).collect(), model.shape(id));
        assert_close(got, &expected.unwrap(), 1e-9);
    };
    let tensors = run::tensors(program, &leaves);
    let loss = run::loss(program, &tensors);
    assert_close(&loss, &Tensor::new(model.loss(program).value), 1e-9);

    let gradients =
        |of: &Tensor, by: &[Tensor]| grad_with(of, by, GradOptions::default().unused_as_zeros());
    let first = gradients(&loss, &leaves)?;
    let second = gradients(&run::weighted_sum(first.iter().cloned().enumerate()), &leaves)?;

    let probes = program.probes.iter().copied().filter(|&id| tensors[id].requires_grad());
    let probed: Vec<Tensor> = probes.clone().map(|id| tensors[id].clone()).collect();
    for (id, gradient) in probes.zip(gradients(&loss, &probed)?) {
        assert_matches(&gradient, id, &model.derivatives(program, id), |x| x.first);
    }

    let by_backward = if loss.requires_grad() { loss.backward()? } else { Gradients::default() };
    for (id, leaf) in leaves.iter().enumerate() {
        let expected = model.derivatives(program, id);
        assert_matches(by_backward.get(leaf).unwrap_or(&leaf.zeros_like()), id, &expected, |x| {
            x.first
        });
        assert_matches(&first[id], id, &expected, |x| x.first);
        assert_matches(&second[id], id, &expected, |x| x.mixed);
    }

    // Last, so as to show also that no backward pass changed them.
    assert_eq!(tensors.len(), model.count());
    for (id, tensor) in tensors.iter().enumerate() {
        assert_matches(tensor, id, &model.read(id).items, |x| x.value);
    }
    Ok(())
}
