use crate::row::*;

pub fn rows() -> Vec<Row> {
    rows! {
        matmul:
            (a = real([2, 3]), b = real([3, 2])) => a.matmul(b),
            (a = real(3), b = real(3)) => a.matmul(b),
            (a = real([2, 2, 3]), b = real(3)) => a.matmul(b),
            (a = real(2), b = real([2, 2, 3])) => a.matmul(b),
            (a = real([2, 1, 1, 2]), b = real([2, 2, 2])) => a.matmul(b),
            (a = real([2, 0]), b = real([0, 2])) => a.matmul(b);
        linear:
            (x = real([2, 2, 3]), w = real([2, 3]), b = real(2)) => x.linear(w, Some(b)),
            (x = real(3), w = real([2, 3])) => x.linear(w, None);

        softmax: (x = real([2, 3])) => vec![x.softmax(0), x.softmax(-1)], (x = real(())) => x.softmax(0);
        log_softmax: (x = real([2, 3])) => vec![x.log_softmax(0), x.log_softmax(-1)];
        cross_entropy:
            (x = real([3, 4]), y = given([3, -100, 0])) => x.cross_entropy(y),
            (x = real([2, 3, 2]), y = given([[0, 1], [2, 2]])) => x.cross_entropy(y),
            (x = real(3), y = given(1i64)) => x.cross_entropy(y);
        mse_loss: (x = real([2, 3]), y = real([2, 3])) => x.mse_loss(y);
    }
}
