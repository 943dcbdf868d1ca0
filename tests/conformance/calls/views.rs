use super::*;

pub fn call(op: &str, a: &Arguments) -> Called {
    let x = || a.tensor("input");
    let each = |function: fn(&Tensor) -> Result<Tensor>| {
        Ok::<_, Failure>(a.tensors("tensors")?.iter().map(function).collect::<Result<Vec<_>>>()?)
    };
    calls! { op,
        for f in [t contiguous detach copy zeros_like ones_like] => f(&x()?);
        for f in [hsplit vsplit dsplit] => sections!(a, "indices_or_sections", cuts => f(&x()?, cuts));
        for f in [hstack vstack row_stack dstack column_stack] => f(a.tensors("tensors")?);
        for f in [cat stack] => f(a.tensors("tensors")?, a.int("dim")?);
        for f in [reshape view expand] => f(&x()?, a.ints("shape")?);
        for f in [permute flip] => f(&x()?, a.ints("dims")?);
        for f in [unbind unsqueeze] => f(&x()?, a.int("dim")?);
        for f in [index_select gather] => f(&x()?, a.int("dim")?, &a.tensor("index")?);
        for f in [type_as copy_] => f(&x()?, &a.tensor("other")?);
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
        "getitem" => ops::at(&x()?, a.index("index")?),
        "setitem" => operand!(a, "value", value => ops::set(&x()?, a.index("index")?, value)),
        "slice_update" => operand!(a, "value", value => ops::slice_update(&x()?, a.index("index")?, value)),
        "fill_" => operand!(a, "value", value => ops::fill_(&x()?, value)),
        "masked_fill_" => operand!(a, "value", value => ops::masked_fill_(&x()?, &a.tensor("mask")?, value)),
    }
}
