use gradtape::ops::Interpolation::*;
use gradtape::ops::{
    AvgPoolOptions, ConvOptions, ConvTransposeOptions, InterpolateOptions, MaxPoolOptions, Resize,
};

use crate::row::*;

pub fn rows() -> Vec<Row> {
    rows! {
        conv1d:
            (x = real([2, 2, 4]), w = real([2, 2, 2]), b = real(2)) => x.conv1d(w, Some(b)),
            (x = real([0, 2, 3]), w = real([1, 2, 2]), b = real(1)) => x.conv1d(w, Some(b));
        conv1d_with:
            (x = real([2, 4]), w = real([1, 2, 2])) => x.conv1d_with(w, None, ConvOptions::default().same_padding().dilation(3));
        conv2d:
            (x = real([2, 2, 3]), w = real([2, 2, 2, 2])) => x.conv2d(w, None),
            (x = real([2, 2, 2, 2]), w = real([3, 2, 1, 1]), b = real(3)) => x.conv2d(w, Some(b));
        conv2d_with:
            (x = real([2, 4, 2, 3]), w = real([2, 2, 2, 2])) => x.conv2d_with(w, None, ConvOptions::default().groups(2).stride([1, 2]).padding(1)),
            (x = real([2, 2, 3, 2]), w = real([4, 1, 2, 2]), b = real(4)) => x.conv2d_with(w, Some(b), ConvOptions::default().groups(2).stride([3, 1]).padding(1));
        conv_transpose1d: (x = real([2, 2, 3]), w = real([2, 2, 2]), b = real(2)) => x.conv_transpose1d(w, Some(b));
        conv_transpose1d_with:
            (x = real([2, 3]), w = real([2, 1, 2]), b = real(2)) => x.conv_transpose1d_with(w, Some(b), ConvTransposeOptions::default().groups(2).dilation(2).output_padding(1));
        conv_transpose2d: (x = real([2, 2, 2]), w = real([2, 3, 1, 1]), b = real(3)) => x.conv_transpose2d(w, Some(b));
        conv_transpose2d_with:
            (x = real([1, 2, 2, 2]), w = real([2, 2, 2, 2])) => x.conv_transpose2d_with(w, None, ConvTransposeOptions::default().stride(2).padding([1, 0]).output_padding(1));

        max_pool1d: (x = real([2, 5])) => x.max_pool1d(2);
        max_pool1d_with: (x = real([1, 2, 6])) => x.max_pool1d_with(2, MaxPoolOptions::default().dilation(2).ceil_mode());
        max_pool2d: (x = real([2, 2, 4])) => x.max_pool2d(2);
        max_pool2d_with: (x = real([2, 1, 3, 4])) => x.max_pool2d_with(3, MaxPoolOptions::default().stride(2).padding(1));
        avg_pool1d: (x = real([2, 5])) => x.avg_pool1d(2);
        avg_pool1d_with: (x = real([1, 2, 6])) => x.avg_pool1d_with(3, AvgPoolOptions::default().stride(2).padding(1).ceil_mode());
        avg_pool2d: (x = real([2, 2, 4])) => x.avg_pool2d([2, 3]);
        avg_pool2d_with: (x = real([1, 3, 3])) => x.avg_pool2d_with(2, AvgPoolOptions::default().stride(1).padding(1).exclude_padding());
        adaptive_avg_pool2d:
            (x = real([2, 2, 3])) => vec![x.adaptive_avg_pool2d([3, 2]), x.adaptive_avg_pool2d(1), x.adaptive_avg_pool2d([None, Some(0)])];

        interpolate:
            (x = real([1, 2, 3])) => Vec::from([Nearest, NearestExact, Linear, Area].map(|mode| x.interpolate(Resize::by(1.7), mode))),
            (x = real([1, 1, 2, 5])) => Vec::from([Bilinear, Bicubic].map(|mode| x.interpolate(Resize::to([3, 2]), mode))),
            (x = real([1, 1, 2, 1, 2])) => x.interpolate(Resize::by_each([1.0, 2.0, 1.5]), Trilinear);
        interpolate_with:
            (x = real([1, 1, 2, 3])) => Vec::from([Bilinear, Bicubic].map(|mode| x.interpolate_with(Resize::to([1, 4]), mode, InterpolateOptions::default().align_corners())));
    }
}
