//! Where gradtape differs from PyTorch on purpose. The bad index on CUDA is in `devices`.

use gradtape::ErrorKind;
use gradtape::prelude::*;

use crate::harness::{assert_fails, assert_holds, vector};

statements! {
    on_each_device:
        the_tape_keeps_a_value_that_is_overwritten,
        the_tape_keeps_an_index_that_is_overwritten,
        the_pieces_of_a_split_may_be_written,
        a_source_that_overlaps_its_destination_is_read_first,
        the_last_of_repeated_writes_wins_and_alone_gets_a_gradient,
        a_negative_step_gives_a_view,
        a_destination_that_overlaps_itself_is_refused,
        detach_with_grad_and_to_never_alias,
        an_unrecorded_write_to_a_tensor_with_history_is_refused,
        a_view_made_under_no_grad_still_belongs_to_its_base,
        a_u8_index_is_refused_with_both_casts,
        gradients_are_values_that_never_alias,
        clone_is_another_handle_and_copy_copies;
}

fn the_tape_keeps_a_value_that_is_overwritten(device: Device) -> Result<()> {
    let x = vector([1, 2, 3], device).with_grad();
    let y = x.copy();
    let loss = (y.square() + x.square()).sum(..);
    y.set(ix![1], 100);
    no_grad(|| x.zero_());
    assert_holds(&loss.backward()?[&x], [4, 8, 12]);
    Ok(())
}

fn the_tape_keeps_an_index_that_is_overwritten(device: Device) -> Result<()> {
    let (x, index) = (vector([1, 2, 3], device).with_grad(), Tensor::new([2, 2]).to(device));
    let loss = x.index_select(0, &index).sum(..);
    index.set(ix![0], 0);
    assert_holds(&loss.backward()?[&x], [0, 0, 2]);
    Ok(())
}

fn the_pieces_of_a_split_may_be_written(device: Device) -> Result<()> {
    let x = vector([1, 1, 1, 1], device).with_grad();
    let y = x.copy();
    y.split(3, 0)[0].mul_(2);
    y.chunk(2, 0)[1].mul_(3);
    y.unbind(0)[0].zero_();
    assert_holds(&y, [0, 2, 6, 3]);
    assert_holds(&y.sum(..).backward()?[&x], [0, 2, 6, 3]);
    Ok(())
}

fn a_source_that_overlaps_its_destination_is_read_first(device: Device) -> Result<()> {
    let x = vector([1, 2, 3, 4], device);
    x.at(ix![1..]).add_(x.at(ix![..-1]));
    assert_holds(&x, [1, 3, 5, 7]);
    x.copy_(&x.at(ix![..;-1]));
    assert_holds(&x, [7, 5, 3, 1]);
    x.view([2, 2]).sub_(x.view([2, 2]).t());
    assert_holds(&x, [0, 2, -2, 0]);

    let own_index = Tensor::new([1i64, 2, 0]).to(device);
    own_index.set(ix![&own_index], &own_index * 10);
    assert_holds(&own_index, [0, 10, 20]);
    Ok(())
}

fn the_last_of_repeated_writes_wins_and_alone_gets_a_gradient(device: Device) -> Result<()> {
    let (x, source) = (vector([0, 0, 9], device), vector([1, 2, 3, 4], device).with_grad());
    x.set(ix![[0, 1, -3, 0]], &source);
    assert_holds(&x, [4, 2, 9]);
    assert_holds(&x.sum(..).backward()?[&source], [0, 1, 0, 1]);
    Ok(())
}

fn a_negative_step_gives_a_view(device: Device) -> Result<()> {
    let x = Tensor::arange(0..7, device);
    let view = x.at(ix![5..1;-2]);
    assert_holds(&view, [5, 3]);
    view.neg_();
    assert_holds(&x, [0, 1, 2, -3, 4, -5, 6]);
    Ok(())
}

fn a_destination_that_overlaps_itself_is_refused(device: Device) -> Result<()> {
    let x = vector([1, 2, 3, 4], device);
    assert_fails(ops::add_(&x.expand([2, 4]), 1), ErrorKind::Write, &["add_", "twice", "copy"]);
    assert_fails(ops::set(&x.unfold(0, 2, 1), ix![..], 0), ErrorKind::Write, &["set", "twice"]);
    // Parts of them that hold no element twice are fine.
    x.expand([2, 4]).set(ix![1, 0], 10);
    x.unfold(0, 2, 1).at(ix![..;2]).add_(1);
    assert_holds(&x, [11, 3, 4, 5]);
    Ok(())
}

fn detach_with_grad_and_to_never_alias(device: Device) -> Result<()> {
    for convert in [Tensor::detach, Tensor::with_grad, |x: &Tensor| x.to(x.dtype())] {
        let x = vector([1, 2], device);
        let before = gradtape::thread_counters();
        let (a, b) = (convert(&x), convert(&x));
        assert_eq!(gradtape::thread_counters(), before, "nothing is copied until a write");
        no_grad(|| a.set(ix![0], 10));
        x.set(ix![1], 20);
        assert_holds(&Tensor::cat([x, a, b], 0), [1, 20, 10, 2, 1, 2]);
    }
    Ok(())
}

fn an_unrecorded_write_to_a_tensor_with_history_is_refused(device: Device) -> Result<()> {
    let y = vector([1, 2], device).with_grad() * 2;
    assert_fails(no_grad(|| ops::mul_(&y, 3)), ErrorKind::Write, &["mul_", "no_grad", "detach"]);
    assert_fails(no_grad(|| ops::zero_(&y.at(ix![0]))), ErrorKind::Write, &["history"]);
    assert_holds(&y, [2, 4]);
    Ok(())
}

fn a_view_made_under_no_grad_still_belongs_to_its_base(device: Device) -> Result<()> {
    let x = vector([1, 2, 3], device).with_grad();
    let y = x.copy();
    let tail = no_grad(|| y.at(ix![1..]));
    tail.mul_(5);
    assert_holds(&(y.sum(..) + tail.sum(..)).backward()?[&x], [1, 10, 10]);
    Ok(())
}

fn a_u8_index_is_refused_with_both_casts(device: Device) -> Result<()> {
    let (x, index) = (vector([1, 2], device), Tensor::new([1u8, 0]).to(device));
    assert_fails(ops::at(&x, ix![&index]), ErrorKind::DType, &["DType::Bool", "DType::I64"]);
    assert_fails(ops::set(&x, ix![&index], 0), ErrorKind::DType, &["DType::Bool", "DType::I64"]);
    Ok(())
}

fn gradients_are_values_that_never_alias(device: Device) -> Result<()> {
    let [a, b] = [(); 2].map(|()| vector([1, 2], device).with_grad());
    let loss = || (&a + &b).square().sum(..);
    let mut grads = loss().backward()?;
    grads[&a].set(ix![0], 0);
    assert_holds(&grads[&b], [4, 8]);
    grads += loss().backward()?;
    assert_holds(&grads[&a], [4, 16]);

    let [once, twice] = grad(&loss(), [&a, &a])?;
    once.zero_();
    assert_holds(&twice, [4, 8]);
    Ok(())
}

fn clone_is_another_handle_and_copy_copies(device: Device) -> Result<()> {
    let x = vector([1, 2], device);
    let (handle, copy) = (x.clone(), x.copy());
    x.add_(10);
    assert_holds(&handle, [11, 12]);
    assert_holds(&copy, [1, 2]);
    Ok(())
}
