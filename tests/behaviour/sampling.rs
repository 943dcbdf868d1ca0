//! Random ops draw from the right distributions, and from one stream on every device.

use gradtape::ErrorKind;
use gradtape::ops::Replacement;
use gradtape::prelude::*;

use crate::harness::values;

statements! {
    on_each_device:
        each_distribution_has_its_mean_and_variance,
        uniform_halves_stay_below_the_upper_bound,
        randint_covers_the_widest_range,
        randperm_puts_each_integer_anywhere_equally_often,
        multinomial_draws_in_proportion_to_the_weights,
        multinomial_without_replacement_repeats_nothing,
        dropout_passes_gradient_where_it_kept_the_value,
        split_streams_are_unrelated,
        impossible_probabilities_are_errors,
        a_refused_draw_leaves_the_stream_where_it_was;
}

const COUNT: usize = 20_000;

/// Allows five standard errors on the mean, and a tenth on the variance.
#[track_caller]
fn assert_moments(samples: &Tensor, mean: f64, variance: f64) {
    let samples = values(samples);
    let average = |term: &dyn Fn(f64) -> f64| {
        samples.iter().map(|&x| term(x)).sum::<f64>() / samples.len() as f64
    };
    approx::assert_abs_diff_eq!(
        average(&|x| x),
        mean,
        epsilon = 5.0 * (variance / samples.len() as f64).sqrt()
    );
    approx::assert_relative_eq!(average(&|x| (x - mean).powi(2)), variance, max_relative = 0.1);
}

fn each_distribution_has_its_mean_and_variance(device: Device) -> Result<()> {
    let rng = &mut Rng::seed(0);
    for dtype in [DType::F16, DType::F32, DType::F64] {
        let x = Tensor::zeros(COUNT, (dtype, device));
        x.uniform_(-1, 5, rng);
        assert_moments(&x, 2.0, 3.0);
        x.normal_(3, 0.5, rng);
        assert_moments(&x, 3.0, 0.25);
        x.exponential_(4, rng);
        assert_moments(&x, 0.25, 0.0625);
        assert_moments(&x.full_like(0.25).bernoulli(rng), 0.25, 0.1875);
        assert_moments(&x.ones_like().dropout(0.2, rng), 1.0, 0.25);
    }
    assert_moments(&Tensor::randint(1..7, COUNT, device, rng), 3.5, 35.0 / 12.0);
    Ok(())
}

fn uniform_halves_stay_below_the_upper_bound(device: Device) -> Result<()> {
    let x = Tensor::zeros(COUNT, (DType::BF16, device));
    x.uniform_(1, 2, &mut Rng::seed(0));
    assert!(values(&x).iter().all(|x| (1.0..2.0).contains(x)));
    Ok(())
}

fn randint_covers_the_widest_range(device: Device) -> Result<()> {
    let integers = Tensor::randint(i64::MIN..i64::MAX, COUNT, device, &mut Rng::seed(0));
    assert_moments(&integers.lt(0), 0.5, 0.25);
    assert_moments(
        &Tensor::new(integers.to_vec::<i64>()?.iter().map(|n| n & 1).collect::<Vec<_>>()),
        0.5,
        0.25,
    );
    Ok(())
}

fn randperm_puts_each_integer_anywhere_equally_often(device: Device) -> Result<()> {
    let order = Tensor::randperm(COUNT, device, &mut Rng::seed(0));
    let mut sorted = order.to_vec::<i64>()?;
    sorted.sort_unstable();
    assert!(sorted.into_iter().eq(0..COUNT as i64));
    let n = COUNT as f64;
    assert_moments(&order.narrow(0, 0, COUNT / 4), n / 2.0, n * n / 12.0);
    Ok(())
}

fn multinomial_draws_in_proportion_to_the_weights(device: Device) -> Result<()> {
    let (weights, rng) = (Tensor::new([0.0f32, 3.0, 0.0, 1.0, 0.0]).to(device), &mut Rng::seed(0));
    let from_one_row = weights.multinomial(COUNT, Replacement::With, rng);
    let from_many_rows = weights.expand([4000, 5]).multinomial(1, Replacement::Without, rng);
    for classes in [from_one_row, from_many_rows] {
        assert!(values(&classes).iter().all(|class| [1.0, 3.0].contains(class)));
        assert_moments(&classes.eq(1), 0.75, 0.1875);
    }
    Ok(())
}

fn multinomial_without_replacement_repeats_nothing(device: Device) -> Result<()> {
    let weights = Tensor::new([0.0, 1e-30, 1e30, 1.0]).to(device);
    assert_eq!(
        values(&weights.multinomial(4, Replacement::Without, &mut Rng::seed(0))),
        [2.0, 3.0, 1.0, 0.0]
    );
    Ok(())
}

fn dropout_passes_gradient_where_it_kept_the_value(device: Device) -> Result<()> {
    let (x, rng) = (Tensor::ones(100, device).with_grad(), &mut Rng::seed(0));
    let y = x.dropout(0.5, rng);
    assert_eq!(values(&y.sum(..).backward()?[&x]), values(&y));
    assert_eq!(
        (values(&x.dropout(0.0, rng)), values(&x.dropout(1.0, rng))),
        (vec![1.0; 100], vec![0.0; 100])
    );
    Ok(())
}

fn split_streams_are_unrelated(device: Device) -> Result<()> {
    let mut rng = Rng::seed(0);
    let [a, b, c] =
        [rng.split(), rng.split(), rng].map(|mut rng| Tensor::randn(COUNT, device, &mut rng));
    for product in [&a * &b, &a * &c, &b * &c] {
        assert_moments(&product, 0.0, 1.0);
    }
    Ok(())
}

fn impossible_probabilities_are_errors(device: Device) -> Result<()> {
    let rng = &mut Rng::seed(0);
    let kind = |result: Result<Tensor>| result.and_then(|x| x.to_vec::<f64>()).unwrap_err().kind();
    for p in [-0.1, 1.1, f64::NAN] {
        assert_eq!(
            kind(ops::bernoulli(&Tensor::new([0.5, p]).to(device), rng)),
            ErrorKind::Argument
        );
        assert_eq!(kind(ops::dropout(&Tensor::ones(2, device), p, rng)), ErrorKind::Argument);
    }
    for weights in [[0.0, 0.0], [1.0, -1.0], [1.0, f64::INFINITY], [f64::NAN, 1.0]] {
        let weights = Tensor::new(weights).to(device);
        assert_eq!(
            kind(ops::multinomial(&weights, 1, Replacement::With, rng)),
            ErrorKind::Argument
        );
    }
    Ok(())
}

fn a_refused_draw_leaves_the_stream_where_it_was(device: Device) -> Result<()> {
    let mut rng = Rng::seed(0);
    assert!(ops::normal_(&Tensor::zeros(3, device).with_grad(), 0, 1, &mut rng).is_err());
    assert_eq!(
        values(&Tensor::rand(3, device, &mut rng)),
        values(&Tensor::rand(3, device, &mut Rng::seed(0)))
    );
    Ok(())
}
