//! Runs conformance cases: small programs as JSON lines in, their values and derivatives out.
//!
//! It calls the public functions and nothing else. The checker that sends the cases holds the answers.

#[macro_use]
mod arguments;
mod calls;
mod protocol;

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, LineWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use gradtape::prelude::*;
use gradtape::{GradOptions, grad_with};

use arguments::Arguments;
use protocol::{Answer, Case, Derivative, Encoded, Failure, Outcome, Reply};

#[derive(Parser)]
struct Options {
    #[arg(long, default_value = "cpu")]
    device: Device,
    #[arg(long, value_enum, default_value = "eager")]
    mode: Mode,
    cases: PathBuf,
    results: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    Eager,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Options { device, mode: Mode::Eager, cases, results } = Options::parse();
    let mut results = LineWriter::new(File::create(results)?);
    for line in BufReader::new(File::open(cases)?).lines() {
        let case: Case = serde_json::from_str(&line?)?;
        let answer =
            catch_unwind(AssertUnwindSafe(|| answer(&case, device))).unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<&str>().map(ToString::to_string);
                Err(Failure::Panic(
                    text.or(panic.downcast_ref::<String>().cloned()).unwrap_or_default(),
                ))
            });
        // Also clears a fault that a failed case left on the device.
        let outcome = match (answer, device.synchronize()) {
            (Err(failure), _) => Outcome::Failure(failure),
            (Ok(_), Err(error)) => Outcome::Failure(error.into()),
            (Ok(answer), Ok(())) => Outcome::Answer(answer),
        };
        writeln!(results, "{}", serde_json::to_string(&Reply { id: &case.id, outcome })?)?;
    }
    Ok(())
}

fn answer(case: &Case, device: Device) -> Result<Answer, Failure> {
    let (mut variables, mut leaves, mut tangents) = (HashMap::new(), Vec::new(), Vec::new());
    for input in &case.inputs {
        let mut tensor = input.tensor.decode(&input.tensor.data, device)?;
        if input.requires_grad {
            tensor = ops::with_grad(&tensor)?;
            leaves.push(tensor.clone());
        }
        if let Some(tangent) = &input.tangent {
            tangents.push(input.tensor.decode(tangent, device)?);
        }
        variables.insert(input.var, tensor);
    }
    for step in &case.steps {
        let results =
            calls::call(&step.op, &Arguments { values: &step.args, variables: &variables })?;
        if results.len() != step.outs.len() && !step.outs.is_empty() {
            return Err(Failure::Panic(format!(
                "{} gave {} results, not {}",
                step.op,
                results.len(),
                step.outs.len()
            )));
        }
        variables.extend(step.outs.iter().copied().zip(results));
    }

    let encode = |tensors: &[Tensor]| tensors.iter().map(Encoded::new).collect::<Result<Vec<_>>>();
    let outputs: Vec<Tensor> = case.outputs.iter().map(|var| variables[var].clone()).collect();
    let mut answer = Answer { values: encode(&outputs)?, grad: Vec::new(), hvp: Vec::new() };
    let Some(loss) = case.loss.map(|var| &variables[&var]) else { return Ok(answer) };
    if case.want.contains(&Derivative::Jvp) {
        return Err(Failure::Unsupported("forward mode".into()));
    }

    // The first derivative is taken unrecorded, as `backward` takes it, and then again recorded.
    let gradients = |of: &Tensor| grad_with(of, &leaves, GradOptions::default().unused_as_zeros());
    answer.grad = encode(&no_grad(|| gradients(loss))?)?;
    if case.want.contains(&Derivative::Hvp) {
        let mut slope = ops::zeros_like(loss)?;
        for (gradient, tangent) in gradients(loss)?.iter().zip(&tangents) {
            slope = ops::add(slope, ops::sum(&ops::mul(gradient, tangent)?, ..)?)?;
        }
        answer.hvp = encode(&no_grad(|| gradients(&slope))?)?;
    }
    Ok(answer)
}
