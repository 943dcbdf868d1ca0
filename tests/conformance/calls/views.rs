use gradtape::ops::{EmbeddingOptions, GridIndexing, PadMode};

use super::*;

/// A list of dims, or `..` for `None`.
macro_rules! dims_or_all {
    ($args:ident, $name:literal, $x:ident => $body:expr) => {
        if $args.is_null($name) {
            let $x = ..;
            $body
        } else {
            let $x = $args.ints($name)?;
            $body
        }
    };
}

/// An integer, which may come in a tensor.
fn size(a: &Arguments, name: &str) -> Result<i64, Failure> {
    match a.tensor(name) {
        Ok(size) if size.ndim() == 0 && !size.dtype().is_float() => Ok(size.item()?),
        _ => a.int(name),
    }
}

fn pad_mode(a: &Arguments) -> Result<PadMode, Failure> {
    let value = match a.get::<bool>("value") {
        Ok(flag) => flag.into(),
        Err(_) => a.get::<Option<f64>>("value")?.unwrap_or(0.0),
    };
    let constant = PadMode::Constant(value);
    if value != 0.0 {
        return a.choice("mode", [("constant", constant)]);
    }
    a.choice(
        "mode",
        [
            ("constant", constant),
            ("reflect", PadMode::Reflect),
            ("replicate", PadMode::Replicate),
            ("circular", PadMode::Circular),
        ],
    )
}

pub fn call(op: &str, a: &Arguments) -> Called {
    let x = || a.tensor("input");
    let each = |function: fn(&Tensor) -> Result<Tensor>| {
        Ok::<_, Failure>(a.tensors("tensors")?.iter().map(function).collect::<Result<Vec<_>>>()?)
    };
    calls! { op,
        for f in [t nonzero contiguous detach copy zeros_like ones_like] => f(&x()?);
        for f in [hsplit vsplit dsplit] => sections!(a, "indices_or_sections", cuts => f(&x()?, cuts));
        for f in [hstack vstack row_stack dstack column_stack] => f(a.tensors("tensors")?);
        for f in [cat stack] => f(a.tensors("tensors")?, a.int("dim")?);
        for f in [reshape view expand broadcast_to] => f(&x()?, a.ints("shape")?);
        for f in [permute flip tile] => f(&x()?, a.ints("dims")?);
        for f in [unbind unsqueeze] => f(&x()?, a.int("dim")?);
        for f in [index_select gather] => f(&x()?, a.int("dim")?, &a.tensor("index")?);
        for f in [type_as reshape_as view_as expand_as copy_] => f(&x()?, &a.tensor("other")?);
        for f in [diag tril triu] => f(&x()?, a.int("diagonal")?);
        ;
        "T" => ops::reverse_dims(&x()?),
        "mT" => ops::mt(&x()?),
        "broadcast_tensors" => ops::broadcast_tensors(a.tensors("tensors")?),
        "meshgrid" => ops::meshgrid(a.tensors("tensors")?, a.choice("indexing", [("ij", GridIndexing::Matrix), ("xy", GridIndexing::Cartesian)])?),
        "repeat" => ops::repeat(&x()?, a.ints("repeats")?),
        "unflatten" => ops::unflatten(&x()?, a.int("dim")?, a.ints("sizes")?),
        "movedim" => ops::movedim(&x()?, a.ints("source")?, a.ints("destination")?),
        "diag_embed" => ops::diag_embed(&x()?, a.int("offset")?, a.int("dim1")?, a.int("dim2")?),
        "roll" => dims_or_all!(a, "dims", dims => ops::roll(&x()?, a.ints("shifts")?, dims)),
        "rot90" => ops::rot90(&x()?, a.int("k")?, a.ints("dims")?),
        "pad" => ops::pad_with(&x()?, a.ints("pad")?, pad_mode(a)?),
        "scatter" => operand!(a, "src", source => ops::scatter(&x()?, a.int("dim")?, &a.tensor("index")?, source)),
        "index_copy" => ops::index_copy(&x()?, a.int("dim")?, &a.tensor("index")?, &a.tensor("source")?),
        "index_fill" => operand!(a, "value", value => ops::index_fill(&x()?, a.int("dim")?, &a.tensor("index")?, value)),
        "index_put" => (if a.get("accumulate")? { ops::index_put_add } else { ops::index_put })(&x()?, a.tensors("indices")?, &a.tensor("values")?),
        "take" => ops::take(&x()?, &a.tensor("index")?),
        "take_along_dim" => dims_or_all!(a, "dim", dim => ops::take_along_dim(&x()?, &a.tensor("indices")?, dim)),
        "masked_fill" => operand!(a, "value", value => ops::masked_fill(&x()?, &a.tensor("mask")?, value)),
        "masked_scatter" => ops::masked_scatter(&x()?, &a.tensor("mask")?, &a.tensor("source")?),
        "repeat_interleave" => operand!(a, "repeats", repeats => dims_or_all!(a, "dim", dim => ops::repeat_interleave(&x()?, repeats, dim))),
        "masked_select" => ops::masked_select(&x()?, &a.tensor("mask")?),
        "embedding" => match a.get::<Option<i64>>("padding_idx")? {
            Some(row) => ops::embedding_with(&x()?, &a.tensor("weight")?, EmbeddingOptions::default().padding_index(row)),
            None => ops::embedding(&x()?, &a.tensor("weight")?),
        },
        "one_hot" => ops::one_hot(&x()?, a.int("num_classes")?),
        "tensor_split" => match a.tensor("indices_or_sections") {
            Ok(cuts) if cuts.ndim() == 1 => ops::tensor_split(&x()?, cuts.to_vec::<i64>()?, a.int("dim")?),
            Ok(_) => ops::tensor_split(&x()?, size(a, "indices_or_sections")?, a.int("dim")?),
            Err(_) => sections!(a, "indices_or_sections", cuts => ops::tensor_split(&x()?, cuts, a.int("dim")?)),
        },
        "split" => sections!(a, "split_size_or_sections", cuts => ops::split(&x()?, cuts, a.int("dim")?)),
        "chunk" => ops::chunk(&x()?, a.int("chunks")?, a.int("dim")?),
        "atleast_1d" => each(ops::atleast_1d),
        "atleast_2d" => each(ops::atleast_2d),
        "atleast_3d" => each(ops::atleast_3d),
        "flatten" => ops::flatten(&x()?, a.int("start_dim")?, a.int("end_dim")?),
        "squeeze" => dims_or_all!(a, "dim", dims => ops::squeeze(&x()?, dims)),
        "transpose" => ops::transpose(&x()?, a.int("dim0")?, a.int("dim1")?),
        "cast" => ops::to(&x()?, a.get::<DType>("dtype")?),
        "narrow" => ops::narrow(&x()?, a.int("dim")?, size(a, "start")?, a.int("length")?),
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
