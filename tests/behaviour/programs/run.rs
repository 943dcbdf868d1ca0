//! A program as calls to gradtape.

use gradtape::Index;
use gradtape::prelude::*;

use super::program::{Function, Id, Order, Picks, Program, Source, Step, View, weight};

pub fn leaves(program: &Program, device: Device) -> Result<Vec<Tensor>> {
    let leaves = program.inputs.iter().map(|input| {
        let values = Tensor::from_vec(input.values.clone(), &input.shape)?.to(device);
        Ok(laid_out(&values, input.order).with_grad())
    });
    leaves.collect()
}

/// Every tensor of the program, as it is at the end.
pub fn tensors(program: &Program, inputs: &[Tensor]) -> Vec<Tensor> {
    let mut all = inputs.to_vec();
    for step in &program.steps {
        match *step {
            Step::Buffer(ref shape) => {
                all.push(Tensor::full(shape, 0.5, (all[0].dtype(), all[0].device())))
            }
            Step::View(of, ref view) => all.push(viewed(&all[of], view)),
            Step::Split { of, dim, cuts: None } => all.extend(all[of].unbind(dim)),
            Step::Split { of, dim, cuts: Some(ref cuts) } => {
                all.extend(all[of].tensor_split(cuts, dim))
            }
            Step::Pick(of, ref picks) => {
                all.push(all[of].at(index(&all[of], Some(picks))).contiguous())
            }
            Step::Compute(function, a, b, order) => {
                all.push(laid_out(&call(function, &all[a], &all[b]), order))
            }
            Step::Write { target, ref picks, source, adds } => {
                let (target, index) = (&all[target], index(&all[target], picks.as_ref()));
                match (source, adds) {
                    (Source::Number(number), false) => target.set(index, number),
                    (Source::Number(number), true) => target.add_at(index, number),
                    (Source::Tensor(source), false) => target.set(index, &all[source]),
                    (Source::Tensor(source), true) => target.add_at(index, &all[source]),
                }
            }
            Step::InPlace(Function::Add, target, other) => all[target].add_(&all[other]),
            Step::InPlace(Function::Mul, target, other) => all[target].mul_(&all[other]),
            Step::InPlace(Function::Sin, target, _) => all[target].sin_(),
            Step::InPlace(Function::Tanh, target, _) => all[target].tanh_(),
        }
    }
    all
}

pub fn loss(program: &Program, tensors: &[Tensor]) -> Tensor {
    weighted_sum(program.scored.iter().map(|&id| (id, tensors[id].square())))
}

/// The sum of all elements, each times its [`weight`].
pub fn weighted_sum(tensors: impl Iterator<Item = (Id, Tensor)>) -> Tensor {
    let terms = tensors.map(|(id, tensor)| {
        let weights = (0..tensor.numel()).map(|position| weight(id, position)).collect();
        (Tensor::from_vec(weights, tensor.shape()).unwrap().type_as(&tensor) * tensor).sum(..)
    });
    terms.reduce(|sum, term| sum + term).unwrap()
}

fn call(function: Function, a: &Tensor, b: &Tensor) -> Tensor {
    match function {
        Function::Add => a + b,
        Function::Mul => a * b,
        Function::Sin => a.sin(),
        Function::Tanh => a.tanh(),
    }
}

fn laid_out(tensor: &Tensor, order: Order) -> Tensor {
    let reversed: Vec<usize> = (0..tensor.ndim()).rev().collect();
    match order {
        Order::RowMajor => tensor.contiguous(),
        Order::ColumnMajor => tensor.permute(&reversed).contiguous().permute(&reversed).copy(),
    }
}

fn along(dim: usize, item: Index) -> Vec<Index> {
    std::iter::repeat_n(Index::from(..), dim).chain([item]).collect()
}

fn index(of: &Tensor, picks: Option<&Picks>) -> Vec<Index> {
    match picks {
        None => vec![Index::ELLIPSIS],
        Some(Picks::List { dim, indices }) => along(*dim, indices.into()),
        Some(Picks::Mask(mask)) => {
            vec![Tensor::new(&mask[..]).reshape(of.shape()).to(of.device()).into()]
        }
    }
}

fn viewed(tensor: &Tensor, view: &View) -> Tensor {
    match *view {
        View::Slice { dim, start, len, step } => {
            let (start, step) = (start as i64, step as i64);
            let stop = Some(start + len as i64 * step).filter(|&stop| stop >= 0);
            tensor.at(along(dim, Index::range(Some(start), stop, step)))
        }
        View::Select { dim, index } => tensor.select(dim, index),
        View::Permute(ref dims) => tensor.permute(dims),
        View::Reshape(ref shape) => tensor.reshape(shape),
        View::Expand(ref shape) => tensor.expand(shape),
        View::Diagonal { offset, dims } => tensor.diagonal(offset, dims[0], dims[1]),
        View::Unfold { dim, size, step } => tensor.unfold(dim, size, step),
    }
}
