//! Finding a GPU, mixing it with the CPU, and what goes wrong on it.

use std::thread;

use gradtape::ErrorKind;
use gradtape::prelude::*;

use crate::harness::{assert_fails, assert_holds, values, vector};

statements! {
    once:
        the_best_device_is_a_gpu_or_else_the_error_says_what_is_missing,
        devices_are_parsed_from_their_names;
    on_cuda:
        a_bad_index_is_the_cpus_error_at_the_next_read,
        a_bad_index_fails_only_its_own_thread,
        mixing_devices_names_both_and_changes_nothing;
    on_each_device: scatter_add_repeats_bit_for_bit;
}

fn the_best_device_is_a_gpu_or_else_the_error_says_what_is_missing() -> Result<()> {
    match Device::cuda(0) {
        Ok(gpu) => assert_eq!(Device::best(), gpu),
        Err(error) => {
            assert_eq!((Device::best(), error.kind()), (Device::CPU, ErrorKind::Device));
            let parts = ["driver", "GPU", "NVRTC", "cuBLAS", "`cuda` feature"];
            assert!(parts.iter().any(|part| error.to_string().contains(part)), "{error}");
        }
    }
    assert_fails(Device::cuda(999), ErrorKind::Device, &["Device::cuda: ", "999"]);
    Ok(())
}

fn devices_are_parsed_from_their_names() -> Result<()> {
    assert_eq!(" CPU".parse::<Device>()?, Device::CPU);
    assert_eq!("cuda:0".parse::<Device>().ok(), Device::cuda(0).ok());
    assert_fails("tpu".parse::<Device>(), ErrorKind::Argument, &["\"tpu\"", "\"cuda:1\""]);
    Ok(())
}

fn a_bad_index_is_the_cpus_error_at_the_next_read(device: Device) -> Result<()> {
    let calls: [fn(&Tensor, &Tensor) -> Result<()>; 14] = [
        |x, index| ops::index_select(x, 1, index).map(drop),
        |x, index| ops::gather(x, 1, &index.view([2, 1])).map(drop),
        |x, index| ops::at(x, ix![.., index]).map(drop),
        |x, index| ops::at(x, ix![1, index]).map(drop),
        |x, index| ops::set(x, ix![.., index], 1),
        |x, index| ops::add_at(x, ix![.., index], 1),
        |x, index| ops::slice_update(x, ix![.., index], 1).map(drop),
        |x, index| ops::scatter_add(x, 1, &index.view([2, 1]), x).map(drop),
        |x, index| ops::scatter_add_(x, 1, &index.view([2, 1]), x),
        |x, index| ops::index_add(x, 1, index, &x.at(ix![.., ..2])).map(drop),
        |x, index| ops::index_add_(x, 1, index, &x.at(ix![.., ..2])),
        |x, index| ops::index_add_scaled(x, 1, index, &x.at(ix![.., ..2]), 2).map(drop),
        |x, index| ops::index_add_scaled_(x, 1, index, &x.at(ix![.., ..2]), 2),
        |x, index| ops::cross_entropy(x, index).map(drop),
    ];
    for call in calls {
        for bad in [3, -4, i64::MAX] {
            let on =
                |device| call(&Tensor::ones([2, 3], device), &Tensor::new([1, bad]).to(device));
            let (expected, unrelated) = (on(Device::CPU).unwrap_err(), vector([1, 2], device));
            on(device)?;
            let error = unrelated.to_vec::<f64>().unwrap_err();
            // A late report names the family: `index_add` for `index_add_scaled_`.
            assert!(expected.op().starts_with(error.op()), "{error}");
            let message = error.to_string().replacen(error.op(), expected.op(), 1);
            assert_eq!((error.kind(), message), (ErrorKind::Index, expected.to_string()));
            assert_holds(&(unrelated + 1), [2, 3]);
        }
    }
    Ok(())
}

fn a_bad_index_fails_only_its_own_thread(device: Device) -> Result<()> {
    let x = vector([1, 2], device);
    x.index_select(0, &Tensor::new([2]).to(device));
    thread::spawn(move || assert_holds(&x, [1, 2])).join().unwrap();
    assert_fails(device.synchronize(), ErrorKind::Index, &["index_select: index 2"]);
    device.synchronize()
}

fn mixing_devices_names_both_and_changes_nothing(device: Device) -> Result<()> {
    let both = ["cpu", "cuda:0"];
    for [here, there] in [[device, Device::CPU], [Device::CPU, device]] {
        let (x, other, index) =
            (vector([1, 2], here), vector([3, 4], there), Tensor::new([1, 0]).to(there));
        assert_fails(ops::add(&x, &other), ErrorKind::Device, &both);
        assert_fails(ops::matmul(&x, &other), ErrorKind::Device, &both);
        assert_fails(ops::cat([&x, &other], 0), ErrorKind::Device, &both);
        assert_fails(ops::index_select(&x, 0, &index), ErrorKind::Device, &both);
        assert_fails(ops::mul_(&x, &other), ErrorKind::Device, &both);
        assert_fails(ops::set(&x, ix![..], &other), ErrorKind::Device, &both);
        assert_fails(ops::set(&x, ix![&other.gt(0)], 0), ErrorKind::Device, &both);
        assert_holds(&x, [1, 2]);
    }
    Ok(())
}

fn scatter_add_repeats_bit_for_bit(device: Device) -> Result<()> {
    let rng = &mut Rng::seed(0);
    let source = (Tensor::randn([1500, 3], device, rng) * 4).exp();
    let index = (source.rand_like(rng) * 5).to(DType::I64);
    let sums = || values(&Tensor::zeros([5, 3], device).scatter_add(0, &index, &source));
    let first = sums();
    (0..3).for_each(|_| assert_eq!(sums(), first));
    Ok(())
}
