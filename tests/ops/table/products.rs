use gradtape::ops::AddmmOptions;
use gradtape::prelude::*;

use crate::row::*;

fn scales(beta: f64, alpha: f64) -> AddmmOptions {
    AddmmOptions::default().beta(beta).alpha(alpha)
}

pub fn rows() -> Vec<Row> {
    rows! {
        mm: (a = real([2, 3]), b = real([3, 2])) => a.mm(b);
        bmm: (a = real([2, 1, 3]), b = real([2, 3, 2])) => a.bmm(b);
        mv: (a = real([2, 3]), b = real(3)) => a.mv(b);
        dot: (a = real(3), b = real(3)) => a.dot(b), (a = real(0), b = real(0)) => a.dot(b);
        addmm:
            (c = real([2, 1]), a = real([2, 3]), b = real([3, 2])) => c.addmm(a, b),
            (c = real(2), a = real([2, 0]), b = real([0, 2])) => c.addmm(a, b);
        addmm_with: (c = real(2), a = real([2, 3]), b = real([3, 2])) =>
            Vec::from([(0.5, 1.0), (0.0, 2.0), (1.0, 0.0)].map(|(x, y)| c.addmm_with(a, b, scales(x, y))));
        baddbmm: (c = real(()), a = real([2, 1, 2]), b = real([2, 2, 2])) => c.baddbmm(a, b);
        baddbmm_with: (c = real([2, 1, 2]), a = real([2, 2, 1]), b = real([2, 1, 2])) =>
            c.baddbmm_with(a, b, scales(-1.5, 0.5));

        outer: (a = real(2), b = real(3)) => a.outer(b);
        kron: (a = real([2, 2]), b = real([2, 1, 3])) => a.kron(b), (a = real(()), b = real(2)) => a.kron(b);
        cross:
            (a = real([2, 3]), b = real([1, 3])) => a.cross(b, -1),
            (a = real([3, 2]), b = real([3, 2])) => a.cross(b, 0);
        trace: (a = real([2, 3])) => a.trace();
        einsum:
            (a = real([2, 3, 2])) => Vec::from(["iji->j", "iji->ji", "...j", "i...->", "bAa"].map(|e| Tensor::einsum(e, [a]))),
            (a = real([2, 1, 2, 2]), b = real([2, 2])) => Tensor::einsum("...ij, ...j -> ...i", [a, b]),
            (a = real([2, 3]), b = real([1, 2])) => Tensor::einsum("ij,jk", [a, b]),
            (a = real(2), b = real([2, 3]), c = real(3)) => Tensor::einsum("i,ij,j->", [a, b, c]),
            (a = real([2, 0]), b = real(0), c = real(())) => Tensor::einsum("ij,j,", [a, b, c]);
    }
}
