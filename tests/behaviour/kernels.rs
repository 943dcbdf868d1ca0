//! Kernels against plain loops, at sizes just past their vectors, tiles and thread thresholds.
//!
//! Inputs are small integers, which every dtype holds and sums exactly, so most results must be equal.

use gradtape::prelude::*;
use gradtape::{bf16, f16};
use rand::RngExt;

use crate::harness::{DTYPES, values};

statements! {
    on_each_device:
        arithmetic_matches_plain_loops,
        writes_touch_only_their_view,
        float_functions_match_the_standard_library,
        casts_match_plain_loops,
        reductions_match_plain_loops,
        a_nan_anywhere_wins_a_maximum,
        long_sums_stay_accurate,
        softmax_matches_plain_loops,
        gathers_and_scatters_match_plain_loops,
        masks_pick_in_row_major_order,
        matmul_matches_plain_loops;
}

#[derive(Clone, Copy, Debug)]
enum Strides {
    Dense,
    Transposed,
    /// Rows that are contiguous, but start at odd addresses.
    Padded,
    /// Backwards, and with gaps.
    Stepped,
}

const STRIDES: [Strides; 4] =
    [Strides::Dense, Strides::Transposed, Strides::Padded, Strides::Stepped];

#[derive(Clone, Copy, Debug)]
struct Case {
    shape: [usize; 2],
    dtype: DType,
    strides: Strides,
    device: Device,
}

/// Every shape in every dtype, with the strides taking turns. `f32` gets them all.
fn cases(device: Device) -> impl Iterator<Item = Case> {
    let mut shapes = vec![[1, 1], [3, 17], [33, 65], [2, 1031], [261, 3], [1, 4099]];
    if device.is_cpu() {
        shapes.extend([[259, 263], [2, 70_001], [40_003, 2]]);
    }
    shapes.into_iter().enumerate().flat_map(move |(turn, shape)| {
        DTYPES.into_iter().enumerate().flat_map(move |(number, dtype)| {
            let strides = STRIDES.into_iter().cycle().skip(turn + number);
            let count = if dtype == DType::F32 { STRIDES.len() } else { 1 };
            strides.take(count).map(move |strides| Case { shape, dtype, strides, device })
        })
    })
}

/// The nearest value that a dtype holds. Integers truncate and wrap.
fn stored(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::Bool => (value != 0.0).into(),
        DType::U8 => (value as i64 as u8).into(),
        DType::F16 => f16::from_f64(value).into(),
        DType::BF16 => bf16::from_f64(value).into(),
        DType::F32 => (value as f32).into(),
        DType::F64 => value,
        _ => value.trunc(),
    }
}

/// A tensor, and its elements for the loops to read.
struct Matrix {
    tensor: Tensor,
    elements: Vec<f64>,
}

impl Matrix {
    fn at(&self, row: usize, column: usize) -> f64 {
        self.elements[row * self.tensor.shape()[1] + column]
    }

    /// The runs of elements along `dim`.
    fn lanes(&self, dim: usize) -> Vec<Vec<f64>> {
        let lane = |which| {
            let element = |i| if dim == 0 { self.at(i, which) } else { self.at(which, i) };
            (0..self.tensor.size(dim)).map(element).collect()
        };
        (0..self.tensor.size(1 - dim)).map(lane).collect()
    }
}

fn pairs([rows, columns]: [usize; 2]) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).flat_map(move |row| (0..columns).map(move |column| (row, column)))
}

impl Case {
    /// Lays the elements out on the host, so that the strides owe nothing to a kernel.
    fn matrix(self, mut element: impl FnMut() -> f64) -> Matrix {
        let [rows, columns] = self.shape;
        let elements: Vec<f64> = pairs(self.shape).map(|_| stored(element(), self.dtype)).collect();
        let base = |shape: [usize; 2], place: &dyn Fn(usize, usize) -> [usize; 2]| {
            let mut all = vec![99.0; shape[0] * shape[1]];
            for ((row, column), &element) in pairs(self.shape).zip(&elements) {
                let [row, column] = place(row, column);
                all[row * shape[1] + column] = element;
            }
            Tensor::from_vec(all, shape).unwrap().to((self.dtype, self.device))
        };
        let tensor = match self.strides {
            Strides::Dense => base(self.shape, &|i, j| [i, j]),
            Strides::Transposed => base([columns, rows], &|i, j| [j, i]).t(),
            Strides::Padded => base([rows, columns + 3], &|i, j| [i, j + 1]).at(ix![.., 1..-2]),
            Strides::Stepped => {
                base([rows, 3 * columns], &|i, j| [rows - 1 - i, 3 * (columns - j) - 1])
                    .at(ix![..;-1, ..;-3])
            }
        };
        Matrix { tensor, elements }
    }

    fn random(self, seed: u64, range: std::ops::Range<i32>) -> Matrix {
        let mut rng = Rng::seed(seed);
        self.matrix(|| rng.random_range(range.clone()).into())
    }

    fn with_shape(self, shape: [usize; 2]) -> Self {
        Self { shape, ..self }
    }

    #[track_caller]
    fn assert_equal(self, got: &Tensor, expected: impl IntoIterator<Item = f64>) {
        self.assert_within(0.0, got, expected);
    }

    /// Allows a relative error of some units in the last place of the result's dtype.
    #[track_caller]
    fn assert_within(self, units: f64, got: &Tensor, expected: impl IntoIterator<Item = f64>) {
        let (epsilon, least) = match got.dtype() {
            DType::F16 => (f16::EPSILON.into(), f16::MIN_POSITIVE.into()),
            DType::BF16 => (bf16::EPSILON.into(), bf16::MIN_POSITIVE.into()),
            DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            _ => (f64::EPSILON, f64::MIN_POSITIVE),
        };
        let expected: Vec<f64> = expected.into_iter().map(|x| stored(x, got.dtype())).collect();
        assert_eq!(got.numel(), expected.len(), "{self:?}");
        for (position, (a, b)) in values(got).into_iter().zip(expected).enumerate() {
            let is_near = b.is_finite() && (a - b).abs() <= units * epsilon * b.abs().max(least);
            assert!(
                is_near || a == b || (a.is_nan() && b.is_nan()),
                "{a} is not {b}, at {position} of {self:?}"
            );
        }
    }
}

fn arithmetic_matches_plain_loops(device: Device) -> Result<()> {
    for case in cases(device) {
        let (a, b) =
            (case.random(0, -9..9), Case { strides: Strides::Dense, ..case }.random(1, -9..9));
        let (x, y, each) = (&a.tensor, &b.tensor, || pairs(case.shape));
        case.assert_equal(&(x + y), each().map(|(i, j)| a.at(i, j) + b.at(i, j)));
        case.assert_equal(&(x * y.at(ix![0])), each().map(|(i, j)| a.at(i, j) * b.at(0, j)));
        case.assert_equal(
            &x.lt(y.at(ix![.., ..1])),
            each().map(|(i, j)| (a.at(i, j) < b.at(i, 0)).into()),
        );
    }
    Ok(())
}

fn writes_touch_only_their_view(device: Device) -> Result<()> {
    for case in cases(device) {
        let (a, b, last) = (case.random(0, -9..9), case.random(1, -9..9), case.shape[1] - 1);
        a.tensor.at(ix![.., 1..-1]).add_(b.tensor.at(ix![.., 1..-1]));
        a.tensor.set(ix![1..;2, ..-1], true);
        let expected = |(i, j)| match j {
            _ if i % 2 == 1 && j < last => 1.0,
            _ if j == 0 || j == last => a.at(i, j),
            _ => a.at(i, j) + b.at(i, j),
        };
        case.assert_equal(&a.tensor, pairs(case.shape).map(expected));
    }
    Ok(())
}

fn float_functions_match_the_standard_library(device: Device) -> Result<()> {
    type Pair = (fn(&Tensor) -> Tensor, fn(f64) -> f64);
    let functions: [Pair; 6] = [
        (Tensor::exp, f64::exp),
        (Tensor::log, f64::ln),
        (Tensor::tanh, f64::tanh),
        (Tensor::sin, f64::sin),
        (Tensor::sqrt, f64::sqrt),
        // Further down its value is subnormal in `f32`, and flushed to zero as in PyTorch.
        (|x| x.maximum(-87).sigmoid(), |x| 1.0 / (1.0 + (-x).clamp(f64::MIN, 87.0).exp())),
    ];
    let special =
        [0.0, 1.0, f64::NAN, f64::INFINITY, 1e-40, 1e-310, 88.5, 100.0, 709.5, 740.0, 1e30];
    for case in cases(device).filter(|case| case.dtype.is_float() && case.shape == [33, 65]) {
        let sizes = special.into_iter().chain((-600..).map(|step| 1.015f64.powi(step)));
        let mut inputs = sizes.flat_map(|size| [size, -size]);
        let x = case.matrix(|| inputs.next().unwrap());
        for (ours, plain) in functions {
            case.assert_within(4.0, &ours(&x.tensor), x.elements.iter().copied().map(plain));
        }
    }
    Ok(())
}

fn casts_match_plain_loops(device: Device) -> Result<()> {
    for case in cases(device).filter(|case| [[2, 1031], [259, 263]].contains(&case.shape)) {
        let mut rng = Rng::seed(0);
        let x =
            case.matrix(|| f64::from(rng.random_range(-9..2500) * rng.random_range(0..3)) / 4.0);
        for dtype in DTYPES {
            case.assert_equal(&x.tensor.to(dtype), x.elements.clone());
        }
    }
    Ok(())
}

fn reductions_match_plain_loops(device: Device) -> Result<()> {
    for case in cases(device) {
        let x = case.random(0, -60..61);
        for (dims, lanes) in
            [(&[0][..], x.lanes(0)), (&[1], x.lanes(1)), (&[0, 1], vec![x.elements.clone()])]
        {
            let each = |reduce: fn(&[f64]) -> f64| lanes.iter().map(move |lane| reduce(lane));
            case.assert_equal(&x.tensor.sum(dims), each(|lane| lane.iter().sum()));
            case.assert_equal(
                &x.tensor.amin(dims),
                each(|lane| lane.iter().copied().fold(f64::MAX, f64::min)),
            );
            let first_largest = |lane: &[f64]| {
                (0..lane.len()).fold(0, |best, i| if lane[i] > lane[best] { i } else { best })
                    as f64
            };
            // As in PyTorch, `argmax` takes no `bool`s.
            let numbers = x.tensor.to(case.dtype.promote(DType::U8));
            case.assert_equal(&numbers.argmax(dims), each(first_largest));
        }
    }
    Ok(())
}

fn a_nan_anywhere_wins_a_maximum(device: Device) -> Result<()> {
    for case in cases(device).filter(|case| case.dtype == DType::F32) {
        let [rows, columns] = case.shape;
        for (row, column) in [(rows - 1, columns - 1), (rows / 2, columns / 3)] {
            let x = case.random(0, -9..9).tensor;
            x.set(ix![row.., column..], f64::NAN);
            case.assert_equal(&x.amax(..), [f64::NAN]);
            case.assert_equal(&x.argmax(..), [(row * columns + column) as f64]);
        }
    }
    Ok(())
}

fn long_sums_stay_accurate(device: Device) -> Result<()> {
    let shape = [if device.is_cpu() { 1_000_003 } else { 20_011 }, 2];
    for (dtype, strides) in
        [DType::F32, DType::F32, DType::F16, DType::BF16].into_iter().zip(STRIDES)
    {
        let case = Case { shape, dtype, strides, device };
        let x = case.matrix(|| 0.1);
        case.assert_within(8.0, &x.tensor.mean(0), [x.at(0, 0); 2]);
    }
    Ok(())
}

fn softmax_matches_plain_loops(device: Device) -> Result<()> {
    for case in cases(device).filter(|case| case.dtype.is_float()) {
        // Large enough to overflow unless the maximum is taken out first.
        let x = case.random(0, 1000..1008);
        for dim in 0..2 {
            let shifted =
                |lane: &[f64]| lane.iter().map(|x| (x - 1000.0).exp()).collect::<Vec<_>>();
            let expected = x.lanes(dim).into_iter().flat_map(|lane| {
                let total: f64 =
                    shifted(&lane).chunks(256).map(|part| part.iter().sum::<f64>()).sum();
                shifted(&lane).into_iter().map(move |weight| weight / total)
            });
            let units = if case.dtype.size() == 2 { 1.0 } else { 16.0 };
            case.assert_within(units, &x.tensor.softmax(dim).transpose(dim, 1), expected);
        }
    }
    Ok(())
}

fn gathers_and_scatters_match_plain_loops(device: Device) -> Result<()> {
    for case in cases(device) {
        // Few enough meet in one place that even `bf16` holds their sum.
        let ([rows, columns], each) = (case.shape, || pairs(case.shape));
        let (x, source) = (case.random(0, 0..9), case.random(1, 0..9));
        let dtype = if case.dtype.is_float() { DType::I64 } else { DType::I32 };
        let along = Case { dtype, ..case }.random(2, 0..columns as i32);
        let down = Case { dtype, ..case.with_shape([1, rows]) }.random(3, 0..rows as i32);
        let (elements, slices) = (&along.tensor, &down.tensor.at(ix![0]));
        let by_element = |(i, j)| i * columns + along.at(i, j) as usize;
        let by_slice = |(i, j)| down.at(0, i) as usize * columns + j;
        case.assert_equal(
            &x.tensor.gather(1, elements),
            each().map(|at| x.elements[by_element(at)]),
        );
        case.assert_equal(
            &x.tensor.index_select(0, slices),
            each().map(|at| x.elements[by_slice(at)]),
        );

        let scattered = |place: &dyn Fn((usize, usize)) -> usize, kept: f64| {
            let mut all = x.elements.clone();
            each().for_each(|(i, j)| {
                all[place((i, j))] = kept * all[place((i, j))] + source.at(i, j)
            });
            all
        };
        case.assert_equal(
            &x.tensor.scatter_add(1, elements, &source.tensor),
            scattered(&by_element, 1.0),
        );
        case.assert_equal(
            &x.tensor.index_add(0, slices, &source.tensor),
            scattered(&by_slice, 1.0),
        );
        x.tensor.set(ix![slices], &source.tensor);
        case.assert_equal(&x.tensor, scattered(&by_slice, 0.0));
    }
    Ok(())
}

fn masks_pick_in_row_major_order(device: Device) -> Result<()> {
    for case in cases(device) {
        let (x, mask) =
            (case.random(0, -60..61), Case { dtype: DType::Bool, ..case }.random(1, 0..2));
        let expected =
            pairs(case.shape).filter(|&(i, j)| mask.at(i, j) == 1.0).map(|(i, j)| x.at(i, j));
        case.assert_equal(&x.tensor.at(ix![&mask.tensor]), expected);
    }
    Ok(())
}

fn matmul_matches_plain_loops(device: Device) -> Result<()> {
    for case in cases(device).filter(|case| case.dtype != DType::Bool) {
        let [rows, inner] = case.shape;
        for (columns, strides) in
            [(1, case.strides), (5, Strides::Transposed), (19, Strides::Dense)]
        {
            let a = case.random(0, -3..4);
            let b = Case { strides, ..case.with_shape([inner, columns]) }.random(1, -3..4);
            let dot = |(i, j)| (0..inner).map(|k| a.at(i, k) * b.at(k, j)).sum();
            let expected: Vec<f64> = pairs([rows, columns]).map(dot).collect();
            case.assert_equal(&a.tensor.matmul(&b.tensor), expected.clone());
            if columns == 5 {
                let batch = Tensor::stack([&b.tensor.zeros_like(), &b.tensor], 0);
                case.assert_equal(&a.tensor.matmul(&batch).at(ix![1]), expected);
            }
        }
    }
    Ok(())
}
