//! The partial derivatives of the scalar functions.

use std::sync::LazyLock;

use smallvec::SmallVec;

use super::Needs;
use crate::DType;
use crate::dispatch::Value;
use crate::error::Result;
use crate::grad::engine::Pullback;
use crate::grad::tape::Slot;
use crate::kernels::{Expr, Function, Program};

/// `g` times the partial derivative of `y = function(a, b, c)`, for each argument in turn. An
/// argument that is left out has a derivative of zero.
#[rustfmt::skip]
fn partials<'a>(function: Function, [g, y, a, b, _c]: [Expr<'a>; 5]) -> Vec<Option<Expr<'a>>> {
    use Function::*;
    let all = |partials: &[Expr<'a>]| partials.iter().copied().map(Some).collect();
    // At a tie, each side gets half.
    let unless = |loses: Expr<'a>| loses.select(0.0, a.with(Eq, b).select(0.5 * g, g));
    match function {
        Neg        => all(&[-g]),
        Abs        => all(&[g * a.map(Sign)]),
        Square     => all(&[g * (a + a)]),
        Relu       => all(&[y.with(Le, 0.0).select(0.0, g)]),
        Reciprocal => all(&[-g * y * y]),
        Sqrt       => all(&[g / (y + y)]),
        Exp        => all(&[g * y]),
        Log        => all(&[g / a]),
        Tanh       => all(&[g * (1.0 - y * y)]),
        Sigmoid    => all(&[g * (1.0 - y) * y]),
        Sin        => all(&[g * a.map(Cos)]),
        Cos        => all(&[-g * a.map(Sin)]),

        Add     => all(&[g, g]),
        Sub     => all(&[g, -g]),
        Mul     => all(&[g * b, g * a]),
        Div     => all(&[g / b, -g * (y / b)]),
        Maximum => all(&[unless(a.with(Lt, b)), unless(a.with(Gt, b))]),
        Minimum => all(&[unless(a.with(Gt, b)), unless(a.with(Lt, b))]),
        Pow => {
            // Where the base is 0, these additions turn 0 × ∞ into the limit, which is 0.
            let at_zero = |exponent_is: Function| a.with(Eq, 0.0) * b.with(exponent_is, 0.0);
            all(&[g * b * a.with(Pow, b - 1.0 + at_zero(Eq)), g * y * (a + at_zero(Ge)).map(Log)])
        }

        MulAdd => all(&[g * b, g * a, g]),
        Where  => vec![None, Some(a.select(g, 0.0)), Some(a.select(0.0, g))],

        Sign | Eq | Ne | Lt | Le | Gt | Ge => vec![],
    }
}

/// One partial, ready to run. What its formula mentions is what the tape saves.
struct Partial {
    program: Program,
    /// The program's inputs after the first, which is `g`.
    reads: Vec<Slot>,
    needs: Needs,
}

impl Partial {
    fn new(function: Function, argument: usize) -> Option<Self> {
        let mut is_zero = false;
        let mut program = Program::trace(|values| {
            let partial = partials(function, values).get(argument).copied().flatten();
            is_zero = partial.is_none();
            [partial.unwrap_or(values[0])]
        });
        let slot = |input: usize| if input == 1 { Slot::Output(0) } else { Slot::Input(input - 2) };
        let reads: Vec<Slot> = program.prune().into_iter().skip(1).map(slot).collect();
        let need = |slot: &Slot| match *slot {
            Slot::Input(number) => Needs::input_at(number),
            Slot::Output(_) => Needs::OUTPUT,
        };
        let needs = reads.iter().map(need).fold(Needs::default(), Needs::and);
        (!is_zero).then_some(Self { program, reads, needs })
    }

    #[inline]
    fn of(function: Function, argument: usize) -> Option<&'static Self> {
        static TABLE: LazyLock<Vec<[Option<Partial>; 3]>> = LazyLock::new(|| {
            Function::ALL
                .iter()
                .map(|&function| [0, 1, 2].map(|argument| Partial::new(function, argument)))
                .collect()
        });
        TABLE[function as usize][argument].as_ref()
    }
}

#[inline]
pub(super) fn needs(function: Function, argument: usize) -> Needs {
    Partial::of(function, argument).map_or(Needs::default(), |partial| partial.needs)
}

#[inline]
pub(super) fn pull_back(
    to: &mut Pullback,
    function: Function,
    dtype: DType,
    mut grad: Value,
) -> Result<()> {
    let arity = to.node.inputs.len();
    for argument in 0..arity {
        let Some(partial) = Partial::of(function, argument) else {
            to.send_zero(argument)?;
            continue;
        };
        to.send(argument, |to| {
            // The last use gives the gradient away, so that its buffer can be reused.
            let is_last = (argument + 1..arity).all(|later| to.wanted(later).is_none());
            let grad = if is_last { grad.take() } else { grad.clone() };
            if partial.program.steps.is_empty() {
                return Ok(grad);
            }
            let mut inputs = SmallVec::<[Value; 4]>::new();
            inputs.push(grad);
            partial.reads.iter().for_each(|&slot| inputs.push(to.saved(slot)));
            Value::evaluate(&partial.program, dtype, &mut inputs)
        })?;
    }
    Ok(())
}
