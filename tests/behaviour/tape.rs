//! The printed tape shows each op, and the op that is its backward, by name.

use gradtape::prelude::*;
use gradtape::{GradOptions, grad_with};

statements! {
    once:
        index_select_and_scatter_add_undo_each_other,
        split_and_cat_undo_each_other,
        stack_and_unbind_undo_each_other,
        an_indexed_write_is_a_slice_update,
        a_tape_prints_as_graphviz,
        a_tensor_without_history_has_an_empty_tape;
}

fn names(tensor: &Tensor) -> Vec<String> {
    let name = |line: &str| line.split([' ', '(']).nth(2).unwrap().to_owned();
    tensor.tape().to_string().lines().map(name).collect()
}

/// Asserts that `function` records `forward` once, and that its backward pass adds one `backward`.
#[track_caller]
fn assert_pair(forward: &str, backward: &str, function: impl Fn(&Tensor) -> Tensor) -> Result<()> {
    let count = |tensor: &Tensor, op: &str| names(tensor).iter().filter(|name| *name == op).count();
    let x = Tensor::ones([2, 2], DType::F32).with_grad();
    let y = function(&x);
    assert_eq!(count(&y, forward), 1, "{}", y.tape());
    let [gradient] = grad_with(&y, [&x], GradOptions::default().cotangent(&y.with_grad()))?;
    assert_eq!(count(&gradient, backward), count(&y, backward) + 1, "{}", gradient.tape());
    Ok(())
}

fn index_select_and_scatter_add_undo_each_other() -> Result<()> {
    let index = Tensor::new([1, 1]);
    assert_pair("index_select", "scatter_add", |x| x.index_select(0, &index))?;
    assert_pair("scatter_add", "index_select", |x| x.zeros_like().index_add(0, &index, x))?;
    assert_pair("scatter_add", "gather", |x| {
        x.zeros_like().scatter_add(0, &index.expand([2, 2]), x)
    })
}

fn split_and_cat_undo_each_other() -> Result<()> {
    assert_pair("split", "cat", |x| x.hsplit(2).into_iter().reduce(|a, b| a + b).unwrap())?;
    assert_pair("cat", "split", |x| Tensor::cat([x, x], 1))
}

fn stack_and_unbind_undo_each_other() -> Result<()> {
    assert_pair("unbind", "stack", |x| x.unbind(0).into_iter().reduce(|a, b| a + b).unwrap())?;
    assert_pair("stack", "unbind", |x| Tensor::stack([x, x], 1))
}

fn an_indexed_write_is_a_slice_update() -> Result<()> {
    assert_pair("slice_update", "slice_update", |x| x.slice_update(ix![0], 0))?;

    let x = Tensor::ones([2, 3], DType::F64).with_grad();
    let y = x.exp();
    let older_view = y.t();
    y.set(ix![1, ..;-2], x.at(ix![0, 1..]));
    let expected = "\
%0 = leaf : f64[2, 3]
%1 = exp(%0) : f64[2, 3]
%2 = select(%0, dim 0, 0) : f64[3]
%3 = slice(%2, dim 0, 1..3) : f64[2]
%4 = slice_update(%1, %3, at select(dim 0, 1).slice(dim 0, 2 from 2 by -2)) : f64[2, 3]
%5 = permute(%4, [1, 0]) : f64[3, 2]
";
    assert_eq!(older_view.tape().to_string(), expected);
    Ok(())
}

fn a_tape_prints_as_graphviz() -> Result<()> {
    let halves = Tensor::ones(4, DType::F32).with_grad().chunk(2, 0);
    let expected = r#"digraph tape {
  node [shape=box, fontname=monospace];
  n0 [label="leaf\nf32[4]"];
  n1 [label="split dim 0\n2 pieces"];
  n0 -> n1;
  n2 [label="mul\nf32[2]"];
  n1 -> n2 [label="1"];
  n1 -> n2 [label="0"];
}
"#;
    assert_eq!((&halves[1] * &halves[0]).tape().to_dot(), expected);
    Ok(())
}

fn a_tensor_without_history_has_an_empty_tape() -> Result<()> {
    assert_eq!(Tensor::new(1.0).with_grad().exp().detach().tape().to_string(), "");
    Ok(())
}
