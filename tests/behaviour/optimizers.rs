//! Optimizers and schedules follow PyTorch 2.11 for twenty steps, and can be stopped and resumed.

use gradtape::ErrorKind;
use gradtape::nn::Parameters;
use gradtape::optim::{Adam, AdamW, Group, RmsProp, Schedule, Sgd};
use gradtape::prelude::*;

use crate::harness::{assert_fails, assert_holds, values, vector};
use crate::support::assert_close;

statements! {
    on_each_device:
        each_optimizer_follows_pytorch_also_when_resumed,
        each_schedule_follows_pytorch,
        a_state_that_does_not_fit_changes_nothing,
        clipping_limits_only_what_is_too_large;
}

type Make = fn(Parameters) -> Box<dyn Optimizer>;

struct Problem {
    a: Tensor,
    b: Tensor,
}

impl Problem {
    fn new(device: Device) -> Self {
        Self { a: vector([1, -2], device).with_grad(), b: Tensor::new(0.5).to(device).with_grad() }
    }

    fn parameters(&self) -> Parameters {
        Parameters::from_iter([("a", &self.a), ("b", &self.b)])
    }

    fn step(&self, optimizer: &mut dyn Optimizer) -> Result<()> {
        optimizer
            .step(&((&self.a * &self.b - 1).square().sum(..) + self.a.sin().sum(..)).backward()?)
    }

    #[track_caller]
    fn assert_at(&self, expected: [f64; 3]) {
        assert_close(&Tensor::hstack([&self.a, &self.b]), &Tensor::new(expected), 1e-10);
    }
}

#[rustfmt::skip]
const TRAJECTORIES: [(Make, [f64; 3]); 7] = [
    (|p| Box::new(Sgd::new(p, 0.02).momentum(0.9)), [-2.298990502912, -1.41253887806, -0.578894881317]),
    (|p| Box::new(Sgd::new(p, 0.02).momentum(0.9).nesterov().weight_decay(0.1)), [-1.960024998206, -1.287504311383, -0.55796818771]),
    (|p| Box::new(Adam::new(p, 0.05).betas(0.8, 0.9).weight_decay(0.1)), [-0.046072554725, -1.445942925279, -0.347076991891]),
    (|p| Box::new(AdamW::new(p, 0.05)), [-0.026276828022, -1.397099044374, -0.339220978448]),
    (|p| Box::new(RmsProp::new(p, 0.01)), [-0.125564428308, -1.650223303076, -0.122413471211]),
    (|p| Box::new(RmsProp::new(p, 0.01).alpha(0.9).momentum(0.5).weight_decay(0.1)), [0.303619393652, -1.61327734731, 0.037386472974]),
    (
        |p| Box::new(AdamW::new(p, 0.05).weight_decay(0.3).group(|name, _| name == "b", Group::default().lr_scale(0.1).weight_decay(0.0))),
        [-0.159192283228, -0.72367540353, 0.410212938449],
    ),
];

fn each_optimizer_follows_pytorch_also_when_resumed(device: Device) -> Result<()> {
    for (make, expected) in TRAJECTORIES {
        let problem = Problem::new(device);
        let mut optimizer = make(problem.parameters());
        for steps in [0, 7, 13] {
            let state = optimizer.state();
            optimizer = make(problem.parameters());
            optimizer.set_lr(9.0);
            optimizer.load_state(&state)?;
            (0..steps).try_for_each(|_| problem.step(&mut *optimizer))?;
        }
        problem.assert_at(expected);
    }
    Ok(())
}

fn each_schedule_follows_pytorch(device: Device) -> Result<()> {
    for (schedule, expected) in [
        (
            Schedule::cosine(0.05, 20).floor(0.01),
            [0.368504855313, -1.828229984477, -0.342737134365],
        ),
        (Schedule::step(0.05, 6, 0.5), [0.500379256579, -1.827197271198, -0.301500508368]),
        (Schedule::linear(0.05, 20), [0.518601268591, -1.827651518699, -0.295538656806]),
    ] {
        let problem = Problem::new(device);
        let mut optimizer = Sgd::new(problem.parameters(), 0.0);
        for step in 0..20 {
            optimizer.set_lr(schedule.at(step));
            problem.step(&mut optimizer)?;
        }
        problem.assert_at(expected);
    }
    Ok(())
}

fn a_state_that_does_not_fit_changes_nothing(device: Device) -> Result<()> {
    let problem = Problem::new(device);
    let mut adam = Adam::new(problem.parameters(), 0.5);
    let loaded = adam.load_state(&RmsProp::new(problem.parameters(), 0.25).state());
    assert_fails(
        loaded,
        ErrorKind::Argument,
        &["missing", "`a.exp_avg`", "unexpected", "`b.square_avg`"],
    );
    assert_eq!(adam.lr(), 0.5);
    Ok(())
}

fn clipping_limits_only_what_is_too_large(device: Device) -> Result<()> {
    let [a, b] = [vector([0, 3], device), vector([-4, 0], device)].map(|x| x.with_grad());
    let mut grads = ((a.square() + b.square()).sum(..) / 2).backward()?;
    assert_holds(&grads.clip_norm(10.0)?, [5]);
    assert_holds(&grads[&a], [0, 3]);
    grads.clip_value(3.5)?;
    assert_eq!((values(&grads[&a]), values(&grads[&b])), (vec![0.0, 3.0], vec![-3.5, 0.0]));
    Ok(())
}
