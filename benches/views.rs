//! The view and copy ops, forward alone and with their backward.
#![expect(missing_docs, reason = "criterion's macros define a public function")]

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use gradtape::prelude::*;
use gradtape::{GradOptions, grad_with};

const SIDE: usize = 512;

type Op = Box<dyn Fn(&Tensor) -> Vec<Tensor>>;

fn ops(device: Device, rng: &mut Rng) -> Vec<(&'static str, Op)> {
    let elements = (Tensor::rand([SIDE, SIDE], (DType::F64, device), rng) * SIDE).to(DType::I64);
    let (rows, mask) = (elements.at(ix![0]), elements.lt(SIDE / 2));
    macro_rules! ops {
        ($($name:ident: |$x:ident| $($uses:ident)* => $outputs:expr,)*) => {
            vec![$((stringify!($name), {
                $(let $uses = $uses.clone();)*
                Box::new(move |$x: &Tensor| Vec::from($outputs)) as Op
            })),*]
        };
    }
    ops! {
        index_select: |x| rows => [x.index_select(0, &rows)],
        index_select_columns: |x| rows => [x.index_select(1, &rows)],
        index_add: |x| rows => [x.index_add(0, &rows, x)],
        gather: |x| elements => [x.gather(1, &elements)],
        scatter_add: |x| elements => [x.scatter_add(1, &elements, x)],
        at_slice: |x| => [x.at(ix![1..-1, ..;2])],
        at_mask: |x| mask => [x.at(ix![&mask])],
        slice_update: |x| => [x.slice_update(ix![1..], x.at(ix![..-1]))],
        tensor_split: |x| => x.tensor_split(8, 1),
        unbind: |x| => x.unbind(0),
        cat: |x| => [Tensor::cat([x, x], 1)],
        stack: |x| => [Tensor::stack([x, x], 0)],
        reshape: |x| => [x.reshape([4, -1])],
        expand: |x| => [x.expand([4, -1, -1])],
        diagonal: |x| => [x.diagonal(0, 0, 1)],
        unfold: |x| => [x.unfold(0, 4, 2)],
        flip: |x| => [x.flip(1)],
        transpose_contiguous: |x| => [x.t().contiguous()],
    }
}

fn views(criterion: &mut Criterion) {
    let (device, mut rng) = (Device::best(), Rng::seed(0));
    let x = Tensor::randn([SIDE, SIDE], device, &mut rng).with_grad();
    for (name, op) in ops(device, &mut rng) {
        let mut group = criterion.benchmark_group(name);
        group.warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
        group.bench_function("forward", |bencher| {
            bencher.iter(|| (op(&x), device.synchronize().unwrap()))
        });

        // Pieces are stacked, so that one cotangent reaches them all.
        let outputs = op(&x);
        let output =
            if let [only] = &outputs[..] { only.clone() } else { Tensor::stack(&outputs, 0) };
        let options = GradOptions::default().cotangent(&output.ones_like());
        let backward = || no_grad(|| grad_with(&output, [&x], options.clone())).unwrap();
        group.bench_function("backward", |bencher| {
            bencher.iter(|| (backward(), device.synchronize().unwrap()))
        });
    }
}

criterion_group!(benches, views);
criterion_main!(benches);
