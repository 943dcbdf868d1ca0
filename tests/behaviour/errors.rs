//! An error names the op, the values and the fix, and a failed call changes nothing.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;

use gradtape::ErrorKind::{Argument, Index, OutOfMemory, Shape};
use gradtape::prelude::*;
use gradtape::{ErrorKind, nn};

use crate::harness::{assert_fails, assert_holds, vector};

statements! {
    on_each_device:
        errors_have_a_kind_and_name_the_op_and_the_values,
        a_failed_write_changes_neither_values_nor_history,
        running_out_of_memory_is_an_error,
        absurd_sizes_are_errors,
        extreme_bounds_and_steps_are_clamped;
    once: a_bad_index_on_the_cpu_is_found_before_anything_is_written;
    alone: methods_and_operators_panic_at_the_callers_line;
}

fn errors_have_a_kind_and_name_the_op_and_the_values(device: Device) -> Result<()> {
    let x = Tensor::zeros([2, 3], device);
    let (row, integers) = (x.at(ix![0]), x.to(DType::I64));
    assert_fails(ops::add(&x, x.t()), Shape, &["add: ", "[2, 3]", "[3, 2]"]);
    assert_fails(ops::matmul(&x, &x), Shape, &["matmul: ", "[2, 3] and [2, 3]"]);
    assert_fails(ops::reshape(&x, [4, -1]), Shape, &["reshape: ", "6 elements", "[4, -1]"]);
    assert_fails(ops::view(&x.t(), 6), Shape, &["view: ", "use `reshape`"]);
    assert_fails(ops::sum(&x, 2), Shape, &["sum: ", "dim 2", "-2..2"]);
    assert_fails(ops::permute(&x, [0, -2]), Shape, &["permute: ", "twice"]);
    assert_fails(ops::amax(&x.at(ix![..0]), 0), Shape, &["amax: ", "[0, 3]", "empty"]);
    assert_fails(ops::hsplit(&x, 2), Shape, &["hsplit: ", "tensor_split"]);
    assert_fails(ops::vstack([&x, &x.t()]), Shape, &["vstack: ", "[3, 2]"]);
    assert_fails(ops::stack([&x, &row], 0), Shape, &["stack: ", "tensor 1", "[3]"]);
    assert_fails(x.item::<f32>(), Shape, &["item: ", "6 elements"]);
    assert_fails(ops::at(&x, ix![0, -4]), Index, &["at: ", "-4", "dim 1", "[2, 3]"]);
    assert_fails(ops::at(&x, ix![0, 0, 0]), Index, &["3 dims", "[2, 3]"]);
    assert_fails(ops::at(&x, ix![[0, 1], [0, 1, 2]]), Shape, &["index arrays", "[2] and [3]"]);
    assert_fails(ops::narrow(&x, 1, 2, 2), Index, &["narrow: ", "dim 1"]);
    assert_fails(ops::at(&x, ix![..;0]), Argument, &["step of 0"]);
    assert_fails(ops::full(1, 256, (DType::U8, device)), Argument, &["full: ", "256", "u8"]);
    assert_fails(ops::mean(&integers, ..), ErrorKind::DType, &["mean: ", "i64"]);
    assert_fails(ops::index_select(&x, 0, &row), ErrorKind::DType, &["index_select: ", "f32"]);
    assert_fails(ops::div_(&integers, 2), ErrorKind::DType, &["div_: ", "f32", "i64"]);
    assert_eq!(ops::flatten(&x, 1, 0).unwrap_err().op(), "flatten");
    Ok(())
}

fn a_failed_write_changes_neither_values_nor_history(device: Device) -> Result<()> {
    let x = vector([1, 2, 3], device).with_grad();
    let (y, pair) = (x.copy(), vector([7, 8], device).with_grad());
    let tape = y.tape().to_string();
    assert_fails(ops::set(&y, ix![..], &pair), Shape, &["[2]", "[3]"]);
    assert_fails(ops::mul_(&y, &pair), Shape, &["[2]", "[3]"]);
    assert_fails(ops::add_(&y, x.expand([2, 3])), Shape, &["[2, 3]"]);
    assert_fails(ops::set(&y, ix![[0, 3]], &pair), Index, &["index 3"]);
    assert_fails(ops::add_at(&y, ix![[true, false]], 1), Shape, &["mask"]);
    assert_fails(ops::masked_fill_(&y, &x, 0), ErrorKind::DType, &["f64"]);
    assert_holds(&y, [1, 2, 3]);
    assert_eq!(y.tape().to_string(), tape);
    Ok(())
}

fn a_bad_index_on_the_cpu_is_found_before_anything_is_written() -> Result<()> {
    for len in [3, 200_000] {
        let (y, index) =
            (Tensor::ones(len, DType::F32).with_grad().copy(), Tensor::arange(0..len, DType::I64));
        index.set(ix![-1], len);
        let (tape, source) = (y.tape().to_string(), y.full_like(5));
        assert_fails(ops::set(&y, ix![&index], &source), Index, &["set: "]);
        assert_fails(ops::add_at(&y, ix![&index], 1), Index, &["add_at: "]);
        assert_fails(ops::index_add_(&y, 0, &index, &source), Index, &["index_add_: "]);
        assert_fails(ops::scatter_add_(&y, 0, &index, &source), Index, &["scatter_add_: "]);
        assert_holds(&y.amax(..), [1]);
        assert_eq!(y.tape().to_string(), tape);
    }
    Ok(())
}

fn running_out_of_memory_is_an_error(device: Device) -> Result<()> {
    // More than any address space, so that no overcommitting system grants it.
    let (huge, one) = (1usize << 56, Tensor::ones(1, device).with_grad());
    let (wide, mut rng) = (one.expand(huge), Rng::seed(0));
    assert_fails(ops::zeros(huge, device), OutOfMemory, &["zeros: ", &device.to_string(), "bytes"]);
    assert_fails(ops::exp(&wide), OutOfMemory, &["exp: "]);
    assert_fails(ops::cat([&wide, &one], 0), OutOfMemory, &["cat: "]);
    assert_fails(wide.to_vec::<f32>(), OutOfMemory, &["to_vec: "]);
    assert_fails(Tensor::from_fn(huge, |_| 0f32), OutOfMemory, &["from_fn: "]);
    assert_fails(ops::at(&wide, ix![&one.gt(0).expand(huge)]), OutOfMemory, &["at: "]);
    assert_fails(
        ops::matmul(&one.expand([1 << 28, 1]), &one.expand([1, 1 << 28])),
        OutOfMemory,
        &[],
    );
    assert_fails(ops::randn(huge, device, &mut rng), OutOfMemory, &["randn: "]);
    assert_holds(&one.rand_like(&mut rng).eq(one.rand_like(&mut Rng::seed(0))), [1]);
    // What needs only a few of the elements works.
    assert_holds(&wide.at(ix![-3..]).sum(..).backward()?[&one], [3]);
    assert!(wide.to_string().contains("1.,  ..., 1."));
    Ok(())
}

fn absurd_sizes_are_errors(device: Device) -> Result<()> {
    let (big, one) = (1usize << 40, Tensor::ones([1, 1], device));
    assert_fails(ops::zeros([big, big], device), Shape, &["too large"]);
    assert_fails(ops::zeros([0, big, big], device), Shape, &["too large"]);
    assert_fails(ops::zeros(usize::MAX, device), Shape, &["too large"]);
    assert_fails(ops::zeros([2, -1], device), Shape, &["negative"]);
    assert_fails(ops::zeros(vec![1; 100], device), Shape, &["100 dims"]);
    assert_fails(ops::arange(i64::MIN..i64::MAX, device), Shape, &["too large"]);
    assert_fails(ops::expand(&one, [big, big]), Shape, &["too large"]);
    assert_fails(ops::add(one.expand([big, 1]), one.expand([1, big])), Shape, &["too large"]);
    assert_fails(ops::matmul(&one.expand([big, 1]), &one.expand([1, big])), Shape, &["too large"]);
    assert_fails(ops::unfold(&one.expand([1, big]), 1, big / 2, 1), Shape, &["too large"]);
    assert_fails(ops::cat(vec![one.expand([1usize << 56, 1]); 512], 0), Shape, &["too large"]);
    let index = one.to(DType::I64);
    assert_fails(
        ops::at(&one, ix![index.expand([big, 1]), index.expand([1, big])]),
        Shape,
        &["too large"],
    );
    assert_fails(ops::unbind(&one.expand([big, 1]), 0), Argument, &["pieces"]);
    assert_fails(ops::tensor_split(&one, big, 0), Argument, &["pieces"]);
    Ok(())
}

fn extreme_bounds_and_steps_are_clamped(device: Device) -> Result<()> {
    let (x, least, most) = (vector([1, 2, 3], device).with_grad(), i64::MIN, i64::MAX);
    assert_holds(&x.at(ix![least..=most]), [1, 2, 3]);
    assert_holds(&x.at(ix![most..least;least]), [3]);
    assert_holds(&x.unfold(0, 2, most), [1, 2]);
    assert_holds(&x.expand([2, 3]).diagonal(least, 0, 1), []);
    assert_holds(&x.tensor_split([least, most], 0)[1], [1, 2, 3]);
    assert_holds(&x.at(ix![..;most]).backward()?[&x], [1, 0, 0]);
    assert_fails(ops::select(&x, least, 0), Shape, &["out of range"]);
    assert_fails(ops::narrow(&x, 0, least, most), Index, &["out of range"]);
    Ok(())
}

fn methods_and_operators_panic_at_the_callers_line(device: Device) -> Result<()> {
    let (x, layer) =
        (Tensor::zeros([2, 3], device), nn::Linear::new(5, 1, device, &mut Rng::seed(0)));
    let calls: [(u32, &str, &dyn Fn()); 10] = [
        (line!(), "reshape", &|| _ = x.reshape(5)),
        (line!(), "set", &|| x.set(ix![2], 0)),
        (line!(), "add", &|| _ = &x + x.t()),
        (line!(), "mul_", &|| std::ops::MulAssign::mul_assign(&mut x.clone(), x.t())),
        (line!(), "zeros", &|| _ = Tensor::zeros(-1, device)),
        (line!(), "cat", &|| _ = Tensor::cat([&x], 2)),
        (line!(), "new", &|| _ = Tensor::new(vec![vec![1], vec![]])),
        (line!(), "dims", &|| _ = x.dims::<3>()),
        (line!(), "Gradients", &|| _ = Gradients::default()[&x].numel()),
        (line!(), "linear", &|| _ = layer.forward(&x)),
    ];
    let (report, reports) = mpsc::channel();
    panic::set_hook(Box::new(move |panic| _ = report.send(panic.to_string())));
    for (_, _, call) in calls {
        _ = panic::catch_unwind(AssertUnwindSafe(call));
    }
    drop(panic::take_hook());
    for (line, op, _) in calls {
        let report = reports.recv().unwrap();
        let names_both = report.contains(&format!("{}:{line}:", file!()))
            && report.contains(&format!("\n{op}: "));
        assert!(names_both, "`{op}` at line {line} {report}");
    }
    Ok(())
}
