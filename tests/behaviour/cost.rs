//! A slice costs the slice, backward too. Counts prove it, not clocks.

use gradtape::prelude::*;
use gradtape::{nn, optim, thread_counters};

statements! {
    on_each_device:
        row_reads_cost_their_rows,
        row_writes_cost_their_rows,
        a_recurrence_in_one_buffer_costs_its_rows,
        in_place_ops_on_rows_cost_their_rows,
        copies_within_a_buffer_cost_their_rows,
        small_index_selects_cost_their_rows,
        list_index_writes_cost_their_rows,
        fresh_chains_of_views_cost_their_rows,
        pieces_of_a_buffer_being_written_cost_their_rows,
        fresh_splits_of_a_buffer_being_written_cost_their_rows,
        rows_of_fresh_aliases_cost_their_rows,
        rows_of_fresh_aliases_of_views_cost_their_rows,
        a_chain_of_splits_costs_its_rows,
        gradients_for_a_transposed_view_cost_their_rows,
        rows_of_a_transposed_buffer_cost_their_rows,
        only_the_first_write_over_saved_rows_copies_the_buffer,
        a_training_step_makes_no_write_copies;
    alone: a_steady_training_step_allocates_nothing;
}

const WIDTH: usize = 4;

/// Asserts that ten times the rows move about ten times the bytes, however they are differentiated.
/// `program` takes a matrix and a row of weights.
fn assert_linear(device: Device, program: fn(&Tensor, &Tensor) -> Tensor) -> Result<()> {
    type Pass = fn(&Tensor, [&Tensor; 2]) -> Result<()>;
    let passes: [(&str, Pass); 3] = [
        ("backward", |loss, _| loss.backward().map(drop)),
        ("grad, then backward", |loss, leaves| {
            size_of_gradient(loss, leaves)?.backward().map(drop)
        }),
        ("grad twice", |loss, leaves| grad(&size_of_gradient(loss, leaves)?, leaves).map(drop)),
    ];
    for (name, pass) in passes {
        let bytes_for = |rows: usize| {
            let x = Tensor::full([rows, WIDTH], 0.5, device).with_grad();
            let w = Tensor::full(WIDTH, 0.5, device).with_grad();
            let before = thread_counters();
            pass(&program(&x, &w).square().sum(..), [&x, &w])?;
            Result::<f64>::Ok((thread_counters() - before).bytes_moved as f64)
        };
        let growth = bytes_for(640)? / bytes_for(64)?;
        assert!((8.0..12.0).contains(&growth), "{name}: {growth:.1} times the bytes");
    }
    Ok(())
}

fn size_of_gradient(loss: &Tensor, leaves: [&Tensor; 2]) -> Result<Tensor> {
    let [a, b] = grad(loss, leaves)?;
    Ok(a.square().sum(..) + b.square().sum(..))
}

/// Calls `step` on a copy of `x` for each row but the first, and returns that copy.
fn row_by_row(x: &Tensor, step: impl Fn(&Tensor, usize)) -> Tensor {
    let buffer = x.copy();
    (1..x.size(0)).for_each(|t| step(&buffer, t));
    buffer
}

fn row_reads_cost_their_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| (0..x.size(0)).fold(w.clone(), |h, t| (h * x.at(ix![t])).tanh()))
}

fn row_writes_cost_their_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| {
        let out = x.zeros_like();
        (0..x.size(0)).for_each(|t| out.set(ix![t], x.at(ix![t]) * w));
        out
    })
}

fn a_recurrence_in_one_buffer_costs_its_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| row_by_row(x, |h, t| h.set(ix![t], h.at(ix![t - 1]) * w)))?;
    // Here the gradient starts as one row, not as the whole buffer.
    assert_linear(device, |x, w| {
        row_by_row(x, |h, t| h.set(ix![t], h.at(ix![t - 1]) * w)).at(ix![-1])
    })
}

fn in_place_ops_on_rows_cost_their_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| {
        row_by_row(x, |h, t| {
            let row = h.at(ix![t]);
            row.mul_(w);
            row.add_(h.at(ix![t - 1]));
            row.mul_(h.at(ix![t - 1]));
            row.tanh_();
            row.masked_fill_(&w.gt(1), 0);
        })
    })
}

fn copies_within_a_buffer_cost_their_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| {
        row_by_row(&(x * w), |h, t| h.set(ix![t, 1..], h.at(ix![t - 1, ..-1])))
    })
}

fn small_index_selects_cost_their_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| {
        let pair = |t: usize| x.index_select(0, &Tensor::new([t as i64, 0]).to(x.device()));
        (0..x.size(0)).fold(w.clone(), |h, t| (h * pair(t)).tanh())
    })
}

fn list_index_writes_cost_their_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| {
        row_by_row(x, |h, t| {
            h.set(ix![[t, 0, t]], h.at(ix![[t - 1]]) * w);
            h.add_at(ix![[t, t]], w);
        })
    })
}

fn fresh_chains_of_views_cost_their_rows(device: Device) -> Result<()> {
    fn row(of: &Tensor, t: usize) -> Tensor {
        let windows = of.flatten(0, 1).unfold(0, WIDTH, WIDTH).t().unsqueeze(0);
        windows.expand([2, -1, -1]).at(ix![1, ..;-1]).select(1, t)
    }
    assert_linear(device, |x, w| {
        row_by_row(x, |h, t| row(h, t).copy_(&(row(h, t - 1) * row(x, t) * w)))
    })
}

fn pieces_of_a_buffer_being_written_cost_their_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| {
        let buffer = x.copy();
        buffer.unbind(0).windows(2).for_each(|pair| pair[1].add_(&pair[0] * w));
        buffer
    })
}

fn fresh_splits_of_a_buffer_being_written_cost_their_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| {
        row_by_row(x, |h, t| {
            h.set(ix![t], &h.tensor_split([t - 1, t], 0)[1] * w + &h.tensor_split([1], 0)[0])
        })
    })
}

fn rows_of_fresh_aliases_cost_their_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| {
        (0..x.size(0)).fold(w.clone(), |h, t| (h * x.to(x.device()).at(ix![t])).tanh())
    })
}

fn rows_of_fresh_aliases_of_views_cost_their_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| {
        (0..x.size(0)).fold(w.clone(), |h, t| (h * x.t().to(x.dtype()).at(ix![.., t])).tanh())
    })
}

fn a_chain_of_splits_costs_its_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| {
        (0..x.size(0) / 2).fold(x.clone(), |rest, _| rest.tensor_split([1], 0).remove(1)) * w
    })
}

fn gradients_for_a_transposed_view_cost_their_rows(device: Device) -> Result<()> {
    let bytes_for = |rows: usize| {
        let view = Tensor::ones([rows, WIDTH], device).with_grad().t();
        let loss = Tensor::stack((0..rows).map(|t| view.t().view(-1).at(ix![t])), 0).sum(..);
        let before = thread_counters();
        grad(&loss, [&view]).map(|_| (thread_counters() - before).bytes_moved)
    };
    assert!(bytes_for(640)? < 12 * bytes_for(64)?);
    Ok(())
}

fn rows_of_a_transposed_buffer_cost_their_rows(device: Device) -> Result<()> {
    assert_linear(device, |x, w| {
        let transposed = x.t().contiguous().t();
        row_by_row(&transposed, |h, t| h.set(ix![t], h.at(ix![t - 1]) * w)).contiguous()
    })
}

fn only_the_first_write_over_saved_rows_copies_the_buffer(device: Device) -> Result<()> {
    let w = Tensor::ones(WIDTH, device).with_grad();
    let before = thread_counters();
    row_by_row(&Tensor::ones([50, WIDTH], device), |h, t| h.set(ix![t], h.at(ix![t - 1]) * &w));
    assert_eq!((thread_counters() - before).write_copies, 1);
    Ok(())
}

fn training_step(device: Device) -> impl FnMut() -> Result<()> {
    let rng = &mut Rng::seed(0);
    let layers = [nn::Linear::new(20, 30, device, rng), nn::Linear::new(30, 10, device, rng)];
    let (x, y) = (Tensor::randn([10, 20], device, rng), Tensor::arange(0..10, device));
    let mut optimizer = optim::AdamW::new(layers.parameters(), 0.01);
    move || {
        let loss = layers[1].forward(&layers[0].forward(&x).relu()).cross_entropy(&y);
        optimizer.step(&loss.backward()?)
    }
}

fn a_training_step_makes_no_write_copies(device: Device) -> Result<()> {
    let mut step = training_step(device);
    let before = thread_counters();
    (0..3).try_for_each(|_| step())?;
    let work = thread_counters() - before;
    assert!(work.kernels > 0 && work.write_copies == 0, "{work:?}");
    Ok(())
}

fn a_steady_training_step_allocates_nothing(device: Device) -> Result<()> {
    let mut step = training_step(device);
    (0..2).try_for_each(|_| step())?;
    let warm = device.memory_stats();
    (0..5).try_for_each(|_| step())?;
    assert!(warm.allocations > 0);
    assert_eq!(device.memory_stats(), warm);
    Ok(())
}
