//! Modules and optimizers. The expected numbers are PyTorch 2.11's, in `f64`.

use gradtape::ErrorKind;
use gradtape::nn::{Linear, Parameter, Parameters};
use gradtape::optim::{AdamW, Sgd};
use gradtape::prelude::*;

use crate::harness::{assert_fails, assert_holds, vector};
use crate::support::assert_close;

statements! {
    on_each_device:
        sgd_leaves_an_infinite_parameter_infinite,
        sgd_follows_pytorch,
        adamw_follows_pytorch,
        a_refused_step_changes_nothing,
        a_step_reaches_views_but_not_detached_values;
    once: a_module_names_each_parameter_once_by_its_path;
}

/// Takes four steps on `w · sin w`, at half the rate after the second.
#[track_caller]
fn assert_reaches<O: Optimizer>(
    device: Device,
    build: fn(Parameters) -> O,
    expected: [f64; 3],
) -> Result<()> {
    let w = Tensor::new([1.0, -2.0, 0.5]).to(device).with_grad();
    let mut optimizer = build(Parameters::from_iter([("w", &w)]));
    for step in 0..4 {
        if step == 2 {
            optimizer.set_lr(optimizer.lr() / 2.0);
        }
        optimizer.step(&(w.sin() * &w).sum(..).backward()?)?;
    }
    assert_close(&w, &Tensor::new(expected), 1e-11);
    Ok(())
}

fn sgd_follows_pytorch(device: Device) -> Result<()> {
    assert_reaches(device, |w| Sgd::new(w, 0.1), [0.612011709568, -1.96946762668, 0.270091585357])?;
    let decaying = |w| Sgd::new(w, 0.1).weight_decay(0.2);
    assert_reaches(device, decaying, [0.567593717702, -1.81641023075, 0.250958403901])?;
    let coasting = |w| Sgd::new(w, 0.1).weight_decay(0.2).momentum(0.9);
    assert_reaches(device, coasting, [0.160517598059, -1.63505796508, 0.0143204795734])
}

fn adamw_follows_pytorch(device: Device) -> Result<()> {
    assert_reaches(
        device,
        |w| AdamW::new(w, 0.1),
        [0.697899412073, -1.7151293637, 0.204048424373],
    )?;
    let tuned = |w| AdamW::new(w, 0.1).betas(0.5, 0.8).eps(0.01).weight_decay(0.3);
    assert_reaches(device, tuned, [0.627607223796, -1.54828321107, 0.18475734527])
}

fn a_refused_step_changes_nothing(device: Device) -> Result<()> {
    let [a, b, c] = [(); 3].map(|()| vector([1], device).with_grad());
    let all = Parameters::from_iter([("a", &a), ("b", &b), ("c", &c)]);
    let (grads, used) = (a.backward()?, all.clone().filter(|name, _| name == "a"));
    assert_fails(AdamW::new(all, 0.1).step(&grads), ErrorKind::Gradient, &["`b`, `c`", "filter"]);
    assert_fails(
        Sgd::new(used.clone(), f64::NAN).step(&grads),
        ErrorKind::Argument,
        &["learning rate"],
    );
    assert_fails(
        AdamW::new(used, 0.1).betas(0.9, 1.0).step(&grads),
        ErrorKind::Argument,
        &["beta2"],
    );
    assert_holds(&a, [1]);
    Ok(())
}

fn a_step_reaches_views_but_not_detached_values(device: Device) -> Result<()> {
    let w = vector([1, 2, 3, 4], device).view([2, 2]).t().with_grad();
    let (row, before, stale_loss) = (w.at(ix![1]), w.detach(), w.square().sum(..));
    let grads = row.sum(..).backward()?;
    Sgd::new(Parameters::from_iter([("w", &w)]), 1.0).momentum(0.5).step(&grads)?;
    assert_holds(&row, [1, 3]);
    assert_holds(&before, [1, 3, 2, 4]);
    assert_holds(&grads[&w], [0, 0, 1, 1]);
    assert_holds(&stale_loss.backward()?[&w], [2, 6, 4, 8]);
    Ok(())
}

fn a_module_names_each_parameter_once_by_its_path() -> Result<()> {
    struct Scaled<M> {
        inner: M,
        scale: Parameter,
    }
    gradtape::module!(Scaled<M> { inner, scale });

    struct Net {
        blocks: Vec<Scaled<Linear>>,
        tied: Box<Linear>,
        head: Option<Linear>,
        _name: &'static str,
    }
    gradtape::module!(Net { blocks, tied, head } skip { _name });

    let linear = || Linear::new(2, 3, Device::CPU, &mut Rng::seed(0));
    let block = |inner| Scaled { inner, scale: Parameter::new(Tensor::new(1.0)) };
    let tied = Box::new(linear());
    let blocks = vec![block(Linear::clone(&tied)), block(linear().without_bias())];
    let parameters = Net { blocks, tied, head: None, _name: "net" }.parameters();
    let names: Vec<&str> = parameters.iter().map(|(name, _)| name).collect();
    assert_eq!(
        names,
        [
            "blocks.0.inner.weight",
            "blocks.0.inner.bias",
            "blocks.0.scale",
            "blocks.1.inner.weight",
            "blocks.1.scale"
        ]
    );
    assert_eq!(parameters.numel(), 17);
    Ok(())
}

fn sgd_leaves_an_infinite_parameter_infinite(device: Device) -> Result<()> {
    let logits = Tensor::new([0.0, f64::NEG_INFINITY]).to(device).with_grad();
    let mut optimizer = Sgd::new(Parameters::from_iter([("logits", &logits)]), 0.1);
    optimizer.step(&logits.softmax(0).at(ix![0]).backward()?)?;
    assert_eq!(logits.to_vec::<f64>()?, [0.0, f64::NEG_INFINITY]);
    Ok(())
}
