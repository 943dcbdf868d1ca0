use gradtape::ops::PadMode::{Circular, Constant, Reflect, Replicate};
use gradtape::prelude::*;

use crate::row::*;

pub fn rows() -> Vec<Row> {
    rows! {
        reshape: (x = real([2, 3])) => x.reshape([3, -1]), (x = real([2, 3])) => x.t().reshape(6);
        view: (x = real([2, 4])) => x.view([2, 2, 2]), (x = real([0, 3])) => x.view([3, 0]);
        flatten: (x = real([2, 2, 2])) => x.flatten(1, -1), (x = real(())) => x.flatten(0, -1);
        squeeze: (x = real([1, 3, 1])) => x.squeeze(..), (x = real([1, 3, 1])) => x.squeeze([0, 1]);
        unsqueeze: (x = real([2, 3])) => x.unsqueeze(1);
        atleast_1d: (x = real(())) => x.atleast_1d();
        atleast_2d: (x = real(3)) => x.atleast_2d();
        atleast_3d: (x = real(3)) => x.atleast_3d(), (x = real([2, 2])) => x.atleast_3d();
        permute: (x = real([2, 3, 2])) => x.permute([2, 0, 1]);
        transpose: (x = real([2, 3, 1])) => x.transpose(0, -1);
        t: (x = real([2, 3])) => x.t();
        expand: (x = real([2, 1])) => x.expand([2, -1, 3]), (x = real(2)) => x.expand([3, 2]).narrow(0, 1, 2);

        narrow: (x = real([2, 4])) => x.narrow(1, -3, 2);
        select: (x = real([2, 3])) => x.select(-1, -2);
        diagonal: (x = real([3, 4])) => x.diagonal(1, 0, 1), (x = real([2, 2, 3])) => x.diagonal(-1, 2, 0);
        unfold: (x = real([5, 2])) => x.unfold(0, 3, 1), (x = real(7)) => x.unfold(0, 2, 3);

        tensor_split: (x = real([2, 5])) => x.tensor_split(3, 1), (x = real(5)) => x.tensor_split([3, 1, 9], 0);
        hsplit: (x = real([2, 4])) => x.hsplit(2), (x = real(3)) => x.hsplit([1]);
        vsplit: (x = real([4, 2])) => x.vsplit(2);
        dsplit: (x = real([1, 2, 3])) => x.dsplit([1, 2]);
        split: (x = real([5, 2])) => x.split(2, 0), (x = real(4)) => x.split([1, 0, 3], -1);
        chunk: (x = real([2, 5])) => x.chunk(3, 1);
        unbind: (x = real([2, 3])) => x.unbind(1);

        cat: (a = real([2, 1]), b = real([2, 2]), c = real(0)) => Tensor::cat([a, b, c, a], 1);
        stack: (a = real([2, 2]), b = real([2, 2])) => Tensor::stack([a, b, a], 1);
        hstack: (a = real(2), b = real(())) => Tensor::hstack([a, b]);
        vstack: (a = real(2), b = real([2, 2])) => Tensor::vstack([a, b]);
        row_stack: (a = real(2), b = real(2)) => Tensor::row_stack([a, b]);
        dstack: (a = real([2, 2]), b = real([2, 2, 2])) => Tensor::dstack([a, b]);
        column_stack: (a = real(2), b = real([2, 2])) => Tensor::column_stack([a, b]);

        reshape_as: (x = real([2, 3]), y = mask(6)) => x.reshape_as(y);
        view_as: (x = real(4), y = mask([2, 2])) => x.view_as(y);
        unflatten: (x = real([2, 4])) => x.unflatten(-1, [2, -1]);
        mt: (x = real([2, 1, 3])) => x.mt();
        reverse_dims: (x = real([2, 1, 3])) => x.reverse_dims();
        movedim: (x = real([2, 1, 3])) => x.movedim([0, -1], [1, 0]);
        roll: (x = real([2, 3])) => vec![x.roll([1, -4], [0, 1]), x.roll(2, ..)];
        rot90: (x = real([2, 3])) => (0..4).map(|k| x.rot90(k, [0, 1])).collect::<Vec<_>>();

        expand_as: (x = real(2), y = mask([2, 2])) => x.expand_as(y);
        broadcast_to: (x = real([2, 1])) => x.broadcast_to([2, 3]);
        broadcast_tensors: (a = real([2, 1]), b = real(3)) => Tensor::broadcast_tensors([a, b]);
        meshgrid: (a = real(2), b = real(3)) => Tensor::meshgrid([a, b], ops::GridIndexing::Cartesian);
        repeat: (x = real([2, 1])) => x.repeat([2, 1, 2]);
        repeat_interleave: (x = real([2, 3]), n = given([2, 0, 1])) => vec![x.repeat_interleave(n, 1), x.repeat_interleave(2, ..)];
        tile: (x = real([2, 2])) => x.tile(2);

        pad: (x = real([2, 3])) => x.pad([2, -1, 0, 1]);
        pad_with: (x = real([1, 2, 3])) => [Constant(1.5), Reflect, Replicate, Circular].map(|mode| x.pad_with([2, 1, 1, 0], mode)).to_vec();
        diag: (x = real(2)) => x.diag(-1), (x = real([2, 3])) => x.diag(1);
        diag_embed: (x = real([2, 2])) => x.diag_embed(1, 2, 0);
        tril: (x = real([2, 2, 3])) => x.tril(0);
        triu: (x = real([3, 3])) => x.triu(1);
    }
}
