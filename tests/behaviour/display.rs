//! `Display` lays tensors out as PyTorch does. The expected texts are PyTorch 2.11's, but for the
//! spelling of booleans and of what follows the elements.

use gradtape::prelude::*;

statements! {
    once:
        ranks_0_to_4_print_as_in_pytorch,
        floats_share_one_notation,
        long_rows_wrap,
        large_tensors_are_elided,
        an_empty_tensor_shows_its_shape,
        an_unusual_dtype_and_history_follow_the_elements;
    on_cuda: a_gpu_tensor_names_its_device;
}

#[track_caller]
fn assert_prints(tensor: &Tensor, expected: &str) {
    assert!(tensor.to_string() == expected, "got\n{tensor}\nnot\n{expected}");
}

fn count(end: i64) -> Tensor {
    Tensor::arange(0..end, DType::I64)
}

fn ranks_0_to_4_print_as_in_pytorch() -> Result<()> {
    assert_prints(&Tensor::new(7i64), "tensor(7)");
    assert_prints(&Tensor::new(-0.5f32), "tensor(-0.5000)");
    assert_prints(&Tensor::new([1i64, -20, 300]), "tensor([  1, -20, 300])");
    assert_prints(
        &count(6).reshape([2, 3]).t(),
        "\
tensor([[0, 3],
        [1, 4],
        [2, 5]])",
    );
    assert_prints(
        &count(12).reshape([2, 2, 3]),
        "\
tensor([[[ 0,  1,  2],
         [ 3,  4,  5]],

        [[ 6,  7,  8],
         [ 9, 10, 11]]])",
    );
    assert_prints(
        &count(8).reshape([2, 2, 1, 2]),
        "\
tensor([[[[0, 1]],

         [[2, 3]]],


        [[[4, 5]],

         [[6, 7]]]])",
    );
    assert_prints(
        &Tensor::new([[true, false], [true, true]]),
        "\
tensor([[ true, false],
        [ true,  true]])",
    );
    Ok(())
}

fn floats_share_one_notation() -> Result<()> {
    assert_prints(
        &Tensor::new([1.5, -20.25, 0.0]).to(DType::F32),
        "tensor([  1.5000, -20.2500,   0.0000])",
    );
    assert_prints(&Tensor::new([1.0, -20.0, 0.0]).to(DType::F32), "tensor([  1., -20.,   0.])");
    assert_prints(&Tensor::new([0.0, -0.0]).to(DType::F32), "tensor([0., -0.])");
    assert_prints(&Tensor::new([1.0, 2000.0]).to(DType::F32), "tensor([1.0000e+00, 2.0000e+03])");
    assert_prints(
        &Tensor::new([0.5, -2000.0, 0.0]).to(DType::F32),
        "tensor([ 5.0000e-01, -2.0000e+03,  0.0000e+00])",
    );
    assert_prints(&Tensor::new([1e-5, 2e-5]).to(DType::F32), "tensor([1.0000e-05, 2.0000e-05])");
    assert_prints(&Tensor::new([1e9, 2e9]).to(DType::F32), "tensor([1.0000e+09, 2.0000e+09])");
    assert_prints(
        &Tensor::new([1.5, f32::NAN, -f32::INFINITY]).to(DType::F32),
        "tensor([1.5000,    nan,   -inf])",
    );
    assert_prints(
        &Tensor::new([100.0, f32::NAN, f32::INFINITY, 0.0]).to(DType::F32),
        "tensor([100.,  nan,  inf,   0.])",
    );
    assert_prints(&Tensor::new([f32::NAN, f32::INFINITY]).to(DType::F32), "tensor([nan, inf])");
    Ok(())
}

fn long_rows_wrap() -> Result<()> {
    assert_prints(
        &count(30),
        "\
tensor([ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15, 16, 17,
        18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29])",
    );
    assert_prints(
        &(count(24).reshape([2, 12]) / 8),
        "\
tensor([[0.0000, 0.1250, 0.2500, 0.3750, 0.5000, 0.6250, 0.7500, 0.8750, 1.0000,
         1.1250, 1.2500, 1.3750],
        [1.5000, 1.6250, 1.7500, 1.8750, 2.0000, 2.1250, 2.2500, 2.3750, 2.5000,
         2.6250, 2.7500, 2.8750]])",
    );
    assert_prints(
        &(count(20) * 1.0),
        "\
tensor([ 0.,  1.,  2.,  3.,  4.,  5.,  6.,  7.,  8.,  9., 10., 11., 12., 13.,
        14., 15., 16., 17., 18., 19.])",
    );
    assert_prints(&Tensor::zeros(30, DType::F32), "\
tensor([0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0.,
        0., 0., 0., 0., 0., 0.])");
    Ok(())
}

fn large_tensors_are_elided() -> Result<()> {
    assert_prints(&count(1001), "tensor([   0,    1,    2,  ...,  998,  999, 1000])");
    assert_prints(
        &count(2000).reshape([40, 50]),
        "\
tensor([[   0,    1,    2,  ...,   47,   48,   49],
        [  50,   51,   52,  ...,   97,   98,   99],
        [ 100,  101,  102,  ...,  147,  148,  149],
        ...,
        [1850, 1851, 1852,  ..., 1897, 1898, 1899],
        [1900, 1901, 1902,  ..., 1947, 1948, 1949],
        [1950, 1951, 1952,  ..., 1997, 1998, 1999]])",
    );
    assert_prints(
        &(count(2000).reshape([1000, 2]) / 8),
        "\
tensor([[0.0000e+00, 1.2500e-01],
        [2.5000e-01, 3.7500e-01],
        [5.0000e-01, 6.2500e-01],
        ...,
        [2.4925e+02, 2.4938e+02],
        [2.4950e+02, 2.4962e+02],
        [2.4975e+02, 2.4988e+02]])",
    );
    assert_prints(
        &count(1400).reshape([7, 1, 200]),
        "\
tensor([[[   0,    1,    2,  ...,  197,  198,  199]],

        [[ 200,  201,  202,  ...,  397,  398,  399]],

        [[ 400,  401,  402,  ...,  597,  598,  599]],

        ...,

        [[ 800,  801,  802,  ...,  997,  998,  999]],

        [[1000, 1001, 1002,  ..., 1197, 1198, 1199]],

        [[1200, 1201, 1202,  ..., 1397, 1398, 1399]]])",
    );
    assert_prints(
        &(count(2000) / 3),
        "\
tensor([0.0000e+00, 3.3333e-01, 6.6667e-01,  ..., 6.6567e+02, 6.6600e+02,
        6.6633e+02])",
    );
    Ok(())
}

fn an_empty_tensor_shows_its_shape() -> Result<()> {
    assert_prints(&Tensor::zeros(0, DType::F32), "tensor([])");
    assert_prints(&count(0).reshape([2, 0]), "tensor([], shape=[2, 0], dtype=i64)");
    Ok(())
}

fn an_unusual_dtype_and_history_follow_the_elements() -> Result<()> {
    assert_prints(&Tensor::new([1u8, 255]), "tensor([  1, 255], dtype=u8)");
    let x = Tensor::new([0.5, 2.0]).to(DType::BF16).with_grad();
    assert_prints(&x, "tensor([0.5000, 2.0000], dtype=bf16, requires_grad=true)");
    Ok(())
}

fn a_gpu_tensor_names_its_device(device: Device) -> Result<()> {
    let expected = "tensor([   0,    1,    2,  ...,  998,  999, 1000], device=cuda:0)";
    assert_prints(&count(1001).to(device), expected);
    Ok(())
}
