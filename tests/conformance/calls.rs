//! Each op's name, and the function that it stands for.

use gradtape::prelude::*;

use crate::arguments::Arguments;
use crate::protocol::Failure;

/// What a function returns, as the results of a step.
trait Results {
    fn list(self) -> Vec<Tensor>;
}

impl Results for () {
    fn list(self) -> Vec<Tensor> {
        Vec::new()
    }
}

impl Results for Tensor {
    fn list(self) -> Vec<Tensor> {
        vec![self]
    }
}

impl Results for Vec<Tensor> {
    fn list(self) -> Vec<Tensor> {
        self
    }
}

/// Arms of `"name" => call`, after lists of functions that are called alike.
macro_rules! calls {
    ($op:ident, $(for $function:ident in [$($name:ident)*] => $call:expr;)* ; $($pattern:pat => $single:expr,)*) => {{
        $($(if $op == stringify!($name) {
            use ops::$name as $function;
            return Ok($call?.list());
        })*)*
        match $op {
            $($pattern => Ok($single?.list()),)*
            _ => Err(Failure::Unsupported(format!("the op `{}`", $op))),
        }
    }};
}

pub fn call(op: &str, a: &Arguments) -> Result<Vec<Tensor>, Failure> {
    let x = || a.tensor("input");
    let each = |function: fn(&Tensor) -> Result<Tensor>| {
        Ok::<_, Failure>(a.tensors("tensors")?.iter().map(function).collect::<Result<Vec<_>>>()?)
    };
    calls! { op,
        for f in [t contiguous detach copy zeros_like ones_like] => f(&x()?);
        for f in [abs neg sign reciprocal square sqrt exp log sin cos tanh sigmoid relu] => f(&x()?);
        for f in [zero_ neg_ sin_ cos_ tanh_ sigmoid_ relu_] => f(&x()?);
        for f in [mul maximum minimum eq ne lt le gt ge] => operand!(a, "input", x => operand!(a, "other", y => f(x, y)));
        for f in [add_ sub_ mul_ div_] => operand!(a, "other", y => f(&x()?, y));
        for f in [sum mean amax amin argmax argmin] => axes!(a, dims => f(&x()?, dims));
        for f in [hsplit vsplit dsplit] => sections!(a, "indices_or_sections", cuts => f(&x()?, cuts));
        for f in [hstack vstack row_stack dstack column_stack] => f(a.tensors("tensors")?);
        for f in [cat stack] => f(a.tensors("tensors")?, a.int("dim")?);
        for f in [reshape view expand] => f(&x()?, a.ints("shape")?);
        for f in [permute flip] => f(&x()?, a.ints("dims")?);
        for f in [unbind unsqueeze softmax log_softmax] => f(&x()?, a.int("dim")?);
        for f in [index_select gather] => f(&x()?, a.int("dim")?, &a.tensor("index")?);
        for f in [type_as matmul copy_] => f(&x()?, &a.tensor("other")?);
        ;
        "tensor_split" => sections!(a, "indices_or_sections", cuts => ops::tensor_split(&x()?, cuts, a.int("dim")?)),
        "split" => sections!(a, "split_size_or_sections", cuts => ops::split(&x()?, cuts, a.int("dim")?)),
        "chunk" => ops::chunk(&x()?, a.int("chunks")?, a.int("dim")?),
        "atleast_1d" => each(ops::atleast_1d),
        "atleast_2d" => each(ops::atleast_2d),
        "atleast_3d" => each(ops::atleast_3d),
        "flatten" => ops::flatten(&x()?, a.int("start_dim")?, a.int("end_dim")?),
        "squeeze" => if a.is_null("dim") { ops::squeeze(&x()?, ..) } else { ops::squeeze(&x()?, a.ints("dim")?) },
        "transpose" => ops::transpose(&x()?, a.int("dim0")?, a.int("dim1")?),
        "cast" => ops::to(&x()?, a.get::<DType>("dtype")?),
        "narrow" => ops::narrow(&x()?, a.int("dim")?, a.int("start")?, a.int("length")?),
        "select" => ops::select(&x()?, a.int("dim")?, a.int("index")?),
        "diagonal" => ops::diagonal(&x()?, a.int("offset")?, a.int("dim1")?, a.int("dim2")?),
        "unfold" => ops::unfold(&x()?, a.int("dimension")?, a.int("size")?, a.int("step")?),
        "scatter_add" => ops::scatter_add(&x()?, a.int("dim")?, &a.tensor("index")?, &a.tensor("src")?),
        "index_add" => number!(a, "alpha", alpha => ops::index_add_scaled(&x()?, a.int("dim")?, &a.tensor("index")?, &a.tensor("source")?, alpha)),
        "index_add_" => number!(a, "alpha", alpha => ops::index_add_scaled_(&x()?, a.int("dim")?, &a.tensor("index")?, &a.tensor("source")?, alpha)),
        "where" => operand!(a, "input", x => operand!(a, "other", y => ops::where_else(&a.tensor("condition")?, x, y))),
        "getitem" => ops::at(&x()?, a.index("index")?),
        "setitem" => operand!(a, "value", value => ops::set(&x()?, a.index("index")?, value)),
        "slice_update" => operand!(a, "value", value => ops::slice_update(&x()?, a.index("index")?, value)),
        "fill_" => operand!(a, "value", value => ops::fill_(&x()?, value)),
        "masked_fill_" => operand!(a, "value", value => ops::masked_fill_(&x()?, &a.tensor("mask")?, value)),
        "add" => operand!(a, "other", y => number!(a, "alpha", alpha => ops::add_scaled(&x()?, y, alpha))),
        "sub" => operand!(a, "other", y => number!(a, "alpha", alpha => ops::sub_scaled(&x()?, y, alpha))),
        "pow" => operand!(a, "input", x => operand!(a, "exponent", y => ops::pow(x, y))),
        "linear" => ops::linear(&x()?, &a.tensor("weight")?, a.get::<Option<Tensor>>("bias")?.as_ref()),
    }
}
