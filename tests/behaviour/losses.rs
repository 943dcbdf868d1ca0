//! Losses at their edges.

use gradtape::ErrorKind;
use gradtape::ops::{CrossEntropyOptions, LossOptions, LossReduction};
use gradtape::prelude::*;

use crate::harness::{assert_fails, assert_holds, vector};
use crate::support::assert_close;

statements! {
    on_each_device:
        binary_cross_entropy_is_finite_at_zero_and_one,
        a_probability_out_of_range_is_refused,
        rows_that_are_all_ignored_have_no_gradient,
        an_infinite_distance_has_a_bounded_gradient,
        sums_of_halves_do_not_overflow;
    once: bad_arguments_are_explained;
}

fn binary_cross_entropy_is_finite_at_zero_and_one(device: Device) -> Result<()> {
    let p = vector([0, 1, 0, 1], device).with_grad();
    let loss = p.binary_cross_entropy(&vector([0, 1, 1, 0], device));
    assert_holds(&loss, [50]);
    assert_close(&loss.backward()?[&p], &Tensor::new([0.0, 0.0, -0.25e12, 0.25e12]), 1e-15);
    Ok(())
}

fn a_probability_out_of_range_is_refused(device: Device) -> Result<()> {
    for [p, target] in [[2.0, 1.0], [f64::NAN, 1.0], [0.5, -1.0]] {
        let [p, target] = [p, target].map(|x| Tensor::new([0.5, x]).to(device));
        let loss = ops::binary_cross_entropy(&p, &target).and_then(|loss| loss.item::<f64>());
        assert_fails(loss, ErrorKind::Argument, &["binary_cross_entropy", "element 1", "logits"]);
    }
    Ok(())
}

fn rows_that_are_all_ignored_have_no_gradient(device: Device) -> Result<()> {
    let (x, y) = (vector([1, 2], device).with_grad(), Tensor::new(-100).to(device));
    let weight = vector([1, 3], device);
    let options = CrossEntropyOptions::default().label_smoothing(0.1).weight(&weight);
    for loss in [x.cross_entropy(&y), x.cross_entropy_with(&y, options), x.nll_loss(&y)] {
        assert!(loss.item::<f64>()?.is_nan());
        assert_holds(&loss.backward()?[&x], [0, 0]);
    }
    Ok(())
}

fn an_infinite_distance_has_a_bounded_gradient(device: Device) -> Result<()> {
    let x = Tensor::new([f64::NEG_INFINITY]).to(device).with_grad();
    assert_holds(&x.huber_loss(&vector([0], device)).backward()?[&x], [-1]);
    Ok(())
}

fn sums_of_halves_do_not_overflow(device: Device) -> Result<()> {
    let x = vector([400, 0, 0, 0], device).to(DType::F16);
    assert_holds(&x.mse_loss(&x.zeros_like()), [40_000]);
    Ok(())
}

fn bad_arguments_are_explained() -> Result<()> {
    let x = Tensor::zeros([2, 3], DType::F32);
    assert_fails(ops::nll_loss(&x, &Tensor::new([0, 3])), ErrorKind::Index, &["nll_loss", "0..3"]);
    assert_fails(ops::cross_entropy(&x, &x.to(DType::I64)), ErrorKind::DType, &["shape [2]"]);
    let options = LossOptions::default().reduction(LossReduction::BatchMean);
    assert_fails(ops::mse_loss_with(&x, &x, options), ErrorKind::Argument, &["kl_div"]);
    Ok(())
}
