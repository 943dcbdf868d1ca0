//! Asking for gradients: what is an error, what is zero, and what is recorded.

use std::panic::catch_unwind;
use std::thread;

use gradtape::prelude::*;
use gradtape::{ErrorKind, GradOptions, enable_grad, grad_with};

use crate::harness::{assert_fails, assert_holds, vector};

statements! {
    on_each_device:
        an_unused_input_is_an_error_unless_zeros_are_asked_for,
        an_input_that_is_overwritten_has_a_gradient_of_zero,
        the_derivative_of_a_constant_gradient_is_zero,
        derivatives_go_to_any_order,
        a_cotangent_weighs_the_output_and_has_a_gradient,
        an_output_needs_history_and_one_element,
        backward_frees_saved_values_and_grad_keeps_them,
        views_and_tensors_outlive_a_backward,
        a_leaf_is_written_only_under_no_grad_and_stays_a_leaf,
        a_gradient_has_the_dtype_and_device_of_its_input,
        an_overwritten_infinity_leaves_no_nan;
    once:
        no_grad_is_per_thread_and_nests,
        no_grad_ends_when_its_body_panics;
}

fn an_unused_input_is_an_error_unless_zeros_are_asked_for(device: Device) -> Result<()> {
    let [used, unused] = [(); 2].map(|()| vector([1, 2], device).with_grad());
    let loss = used.sum(..);
    assert_fails(
        grad(&loss, [&used, &unused]),
        ErrorKind::Gradient,
        &["input 1", "unused_as_zeros"],
    );
    let gradients =
        grad_with(&loss, vec![&used, &unused], GradOptions::default().unused_as_zeros())?;
    assert_holds(&Tensor::cat(gradients, 0), [1, 1, 0, 0]);
    let grads = loss.backward()?;
    assert!(grads.len() == 1 && grads.get(&unused).is_none());
    Ok(())
}

fn an_input_that_is_overwritten_has_a_gradient_of_zero(device: Device) -> Result<()> {
    let x = vector([1, 2], device).with_grad();
    let y = x.exp();
    y.fill_(3);
    assert_holds(&grad(&y.sum(..), [&x])?[0], [0, 0]);
    assert_holds(&y.sum(..).backward()?[&x], [0, 0]);
    Ok(())
}

fn the_derivative_of_a_constant_gradient_is_zero(device: Device) -> Result<()> {
    let x = vector([1, 2], device).with_grad();
    let [slope] = grad(&(3 * &x).sum(..), [&x])?;
    let [curvature] = grad(&slope.sum(..), [&x])?;
    assert_holds(&curvature, [0, 0]);
    assert_holds(&curvature.sum(..).backward()?[&x], [0, 0]);
    Ok(())
}

fn derivatives_go_to_any_order(device: Device) -> Result<()> {
    let x = vector([2], device).with_grad();
    let powers = Tensor::ones(5, (DType::F64, device));
    (1..5).for_each(|t| powers.set(ix![t], powers.at(ix![t - 1]) * &x));
    let mut derivative = powers.at(ix![-1]);
    for expected in [32, 48, 48, 24, 0] {
        [derivative] = grad(&derivative, [&x])?;
        assert_holds(&derivative, [expected]);
    }
    Ok(())
}

fn a_cotangent_weighs_the_output_and_has_a_gradient(device: Device) -> Result<()> {
    let (x, weights) = (vector([1, 2], device).with_grad(), vector([10, 100], device).with_grad());
    let weighted = |by: &Tensor| grad_with(&x.square(), [&x], GradOptions::default().cotangent(by));
    let [gradient] = weighted(&weights)?;
    assert_holds(&gradient, [20, 400]);
    assert_holds(&gradient.sum(..).backward()?[&weights], [2, 4]);
    assert_fails(weighted(&weights.at(ix![..1])), ErrorKind::Shape, &["[1]", "[2]"]);
    Ok(())
}

fn an_output_needs_history_and_one_element(device: Device) -> Result<()> {
    let x = vector([1, 2], device).with_grad();
    assert_fails(x.backward(), ErrorKind::Shape, &["backward", "[2]", "sum"]);
    assert_fails(x.detach().sum(..).backward(), ErrorKind::Gradient, &["no history", "with_grad"]);
    assert_fails(grad(&x.sum(..), [&x.detach()]), ErrorKind::Gradient, &["input 0", "no history"]);
    assert_fails(ops::with_grad(&x.argmax(0)), ErrorKind::DType, &["i64"]);
    Ok(())
}

fn backward_frees_saved_values_and_grad_keeps_them(device: Device) -> Result<()> {
    let x = vector([0], device).with_grad();
    let loss = x.exp();
    assert_holds(&grad(&loss, [&x])?[0], [1]);
    assert_holds(&loss.backward()?[&x], [1]);
    assert_fails(loss.backward(), ErrorKind::Gradient, &["`exp`", "freed", "`grad`"]);
    assert_fails(grad(&loss, [&x]), ErrorKind::Gradient, &["`exp`"]);
    Ok(())
}

fn views_and_tensors_outlive_a_backward(device: Device) -> Result<()> {
    let x = vector([1, 2, 3], device).with_grad();
    let tail = x.at(ix![1..]);
    for _ in 0..2 {
        let y = tail.square();
        assert_holds(&y.sum(..).backward()?[&x], [0, 4, 6]);
        y.set(ix![0], 7);
        assert_holds(&y, [7, 9]);
    }
    Ok(())
}

fn a_leaf_is_written_only_under_no_grad_and_stays_a_leaf(device: Device) -> Result<()> {
    let x = vector([1, 2], device).with_grad();
    assert_fails(ops::add_(&x, 1), ErrorKind::Write, &["leaf", "no_grad"]);
    assert_fails(ops::zero_(&x.at(ix![0])), ErrorKind::Write, &["leaf"]);
    let earlier = x.square().sum(..);
    no_grad(|| x.set(ix![0], x.at(ix![1]) * 5));
    assert!(x.is_leaf());
    assert_holds(&(earlier + x.square().sum(..)).backward()?[&x], [22, 8]);
    Ok(())
}

fn a_gradient_has_the_dtype_and_device_of_its_input(device: Device) -> Result<()> {
    let x = Tensor::ones(2, DType::BF16).with_grad();
    let buffer = Tensor::zeros([3, 2], (DType::F64, device));
    buffer.at(ix![1..]).copy_(&x);
    let gradient = &(buffer * x.to(device)).sum(..).backward()?[&x];
    assert_eq!((gradient.dtype(), gradient.device()), (DType::BF16, Device::CPU));
    assert_holds(gradient, [4, 4]);
    Ok(())
}

/// The gradient of what was overwritten is set to zero, not multiplied by it.
fn an_overwritten_infinity_leaves_no_nan(device: Device) -> Result<()> {
    let x = vector([1, 1, 1, 1], device).with_grad();
    let y = x.copy();
    y.set(ix![0], 0);
    y.set(ix![[1]], 0);
    y.set(ix![[false, false, true, false]], 0);
    assert_holds(&(2 * y.sqrt()).sum(..).backward()?[&x], [0, 0, 0, 1]);
    Ok(())
}

fn no_grad_is_per_thread_and_nests() -> Result<()> {
    let x = Tensor::new(1.0).with_grad();
    let records = || x.exp().requires_grad();
    no_grad(|| {
        assert!(thread::scope(|scope| scope.spawn(records).join().unwrap()));
        assert!(enable_grad(records) && !no_grad(records) && !records());
    });
    assert!(records());
    let loss = x.exp();
    assert!(!no_grad(|| grad(&loss, [&x]))?[0].requires_grad());
    Ok(())
}

fn no_grad_ends_when_its_body_panics() -> Result<()> {
    assert!(catch_unwind(|| no_grad(|| std::panic::resume_unwind(Box::new(())))).is_err());
    assert!(Tensor::new(1.0).with_grad().exp().requires_grad());
    Ok(())
}
