//! Attention over many blocks gives what its formula gives, without holding all of the scores.

use gradtape::ErrorKind;
use gradtape::ops::{AttentionOptions, Causal};
use gradtape::prelude::*;

use crate::harness::{assert_agrees, assert_fails, normals, values};

statements! {
    on_each_device:
        causal_blocks_agree_with_the_formula,
        grouped_queries_and_a_learned_mask_agree_with_the_formula,
        heads_cut_from_one_projection_agree_in_every_float,
        a_row_masked_by_a_huge_number_keeps_its_gradient,
        a_query_that_sees_no_key_gives_zeros;
    alone: memory_is_linear_in_the_length, grouped_queries_do_not_copy_the_keys;
    once: bad_arguments_are_explained;
}

fn attend(q: &Tensor, k: &Tensor, v: &Tensor, options: AttentionOptions) -> Tensor {
    q.scaled_dot_product_attention_with(k, v, options)
}

fn options() -> AttentionOptions {
    AttentionOptions::default()
}

fn formula(q: &Tensor, k: &Tensor, v: &Tensor, mask: &Tensor) -> Tensor {
    (q.matmul(&k.transpose(-1, -2)) / (q.size(-1) as f64).sqrt() + mask).softmax(-1).matmul(v)
}

fn causal_mask(queries: usize, keys: usize, diagonal: usize) -> Tensor {
    Tensor::full([queries, keys], f64::NEG_INFINITY, DType::F64).triu(diagonal + 1)
}

fn causal_blocks_agree_with_the_formula(device: Device) -> Result<()> {
    for (causal, queries, keys, diagonal) in [
        (Causal::FromFirst, 140, 300, 0),
        (Causal::FromFirst, 270, 131, 0),
        (Causal::FromLast, 140, 300, 160),
    ] {
        assert_agrees(
            normals([&[2, queries, 3], &[2, keys, 3], &[2, keys, 5]]),
            (DType::F64, device),
            1e-12,
            [&|[q, k, v]| attend(q, k, v, options().causal(causal)), &|[q, k, v]| {
                formula(q, k, v, &causal_mask(queries, keys, diagonal))
            }],
        );
    }
    Ok(())
}

fn grouped_queries_and_a_learned_mask_agree_with_the_formula(device: Device) -> Result<()> {
    let repeated = |x: &Tensor| x.index_select(1, &Tensor::new([0, 0, 1, 1]));
    for mask in [&[4, 130, 70][..], &[2, 1, 1, 70]] {
        assert_agrees(
            normals([&[2, 4, 130, 3], &[2, 2, 70, 3], &[1, 2, 70, 2], mask]),
            (DType::F64, device),
            1e-12,
            [
                &|[q, k, v, mask]| attend(q, k, v, options().mask(mask).grouped_queries()),
                &|[q, k, v, mask]| formula(q, &repeated(k), &repeated(v), mask),
            ],
        );
    }
    Ok(())
}

fn heads_cut_from_one_projection_agree_in_every_float(device: Device) -> Result<()> {
    let heads = |x: &Tensor| [0, 1, 2].map(|part| x.select(2, part).transpose(1, 2));
    let fused = |[x]: &[Tensor; 1]| {
        let [q, k, v] = heads(x);
        let output = attend(&q, &k, &v, options().causal(Causal::FromFirst));
        assert!(output.transpose(1, 2).is_contiguous(), "joining the heads should be a view");
        output
    };
    let plain = |[x]: &[Tensor; 1]| {
        let [q, k, v] = heads(x);
        formula(&q, &k, &v, &causal_mask(150, 150, 0))
    };
    for (dtype, tolerance) in [(DType::F32, 1e-6), (DType::F16, 1e-3), (DType::BF16, 8e-3)] {
        assert_agrees(normals([&[2, 150, 3, 2, 8]]), (dtype, device), tolerance, [&fused, &plain]);
    }
    Ok(())
}

fn a_row_masked_by_a_huge_number_keeps_its_gradient(device: Device) -> Result<()> {
    let mask = Tensor::new([[0.0], [-1e30]]);
    assert_agrees(
        normals([&[2, 3], &[4, 3], &[4, 3]]),
        (DType::F64, device),
        1e-12,
        [&|[q, k, v]| attend(q, k, v, options().mask(&mask.to(device))), &|[q, k, v]| {
            formula(q, k, v, &mask)
        }],
    );
    Ok(())
}

fn a_query_that_sees_no_key_gives_zeros(device: Device) -> Result<()> {
    let [q, k] = normals([&[200, 2], &[3, 2]]).map(|x| x.to(device).with_grad());
    let output = attend(&q, &k, &k, options().causal(Causal::FromLast));
    let grads = output.square().sum(..).backward()?;
    for rows in [&output, &grads[&q]] {
        assert_eq!(values(&rows.at(ix![..197])), [0.0; 394]);
        assert!(values(&rows.at(ix![198..])).iter().all(|x| x.is_normal()));
    }
    Ok(())
}

fn memory_is_linear_in_the_length(device: Device) -> Result<()> {
    let peak_for = |length: usize| {
        let x = Tensor::ones([length, 4], (DType::F32, device)).with_grad();
        attend(&x, &x, &x, options().causal(Causal::FromFirst)).sum(..).backward()?;
        Result::<usize>::Ok(device.memory_stats().peak)
    };
    let (short, long) = (peak_for(256)?, peak_for(1024)?);
    assert!((3 * short..5 * short).contains(&long), "{short} bytes grew to {long}");
    Ok(())
}

fn grouped_queries_do_not_copy_the_keys(device: Device) -> Result<()> {
    let ones = |shape: [usize; 4]| Tensor::ones(shape, (DType::F32, device));
    let (q, cache) = (ones([3, 8, 1, 64]), ones([3, 4, 200, 64]));
    let (keys, before) = (cache.at(ix![.., .., ..150]), device.memory_stats().peak);
    attend(&q, &keys, &keys, options().grouped_queries().causal(Causal::FromLast));
    let growth = device.memory_stats().peak - before;
    assert!(growth < keys.numel(), "{growth} bytes is over a quarter of the keys");
    Ok(())
}

fn bad_arguments_are_explained() -> Result<()> {
    let [q, k, narrow] = normals([&[4, 2, 3], &[2, 5, 3], &[2, 5, 2]]);
    let call = |k, options| ops::scaled_dot_product_attention_with(&q, k, k, options);
    let grouped = || options().grouped_queries();
    assert_fails(call(&k, options()), ErrorKind::Shape, &["[4, 2, 3]", "grouped_queries"]);
    assert_fails(call(&narrow, grouped()), ErrorKind::Shape, &["[.., keys, width]"]);
    assert_fails(call(&k, grouped().mask(&q)), ErrorKind::Shape, &["mask", "[4, 2, 5]"]);
    assert_fails(call(&k, grouped().mask(&Tensor::new(1))), ErrorKind::DType, &["mask", "bool"]);
    Ok(())
}
