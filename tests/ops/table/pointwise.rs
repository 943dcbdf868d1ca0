use gradtape::prelude::*;

use crate::row::*;

pub fn rows() -> Vec<Row> {
    rows! {
        add: (a = real([2, 1]), b = real(3)) => a + b, (a = real(())) => 1.0 + a;
        sub: (a = real([2, 3]), b = real(3)) => a - b, (a = real(2)) => 1 - a;
        mul: (a = real([2, 1]), b = real(3)) => a * b, (a = real(2)) => a * a * 0.5;
        div: (a = real([2, 3]), b = positive([2, 1])) => a / b, (a = positive(2)) => 2.0 / a;
        neg: (a = real(3)) => -a;
        add_scaled: (a = real([2, 3]), b = real(3)) => a.add_scaled(b, 2.5);
        sub_scaled: (a = real([2, 3]), b = real(3)) => a.sub_scaled(b, 2);
        pow:
            (a = positive([2, 3]), b = real(3)) => a.pow(b),
            (a = real(3)) => vec![a.pow(0), a.pow(2), a.pow(3.0), a.pow(-1)],
            (a = real(3)) => ops::pow(2.0, a).unwrap(),
            (a = given([0.0])) => vec![a.pow(0), a.pow(1), a.pow(3)];

        abs: (x = real(4)) => x.abs();
        sign [Zero]: (x = real(4)) => x.sign();
        square: (x = real(4)) => x.square();
        relu: (x = real(6)) => x.relu();
        reciprocal: (x = positive(4)) => x.reciprocal();
        sqrt: (x = positive(4)) => x.sqrt();
        exp: (x = real(4)) => x.exp();
        log: (x = positive(4)) => x.log();
        tanh: (x = real(4)) => x.tanh();
        sigmoid: (x = real(4)) => x.sigmoid();
        sin: (x = real(4)) => x.sin();
        cos: (x = real(4)) => x.cos();

        eq [None]: (a = given([1.0, 2.0]), b = given([[2.0], [3.0]])) => a.eq(b);
        ne [None]: (a = given([1.0, 2.0])) => a.ne(2);
        lt [None]: (a = real([2, 3]), b = real(3)) => a.lt(b);
        le [None]: (a = real([2, 3]), b = real(3)) => a.le(b);
        gt [None]: (a = real([2, 3]), b = real(3)) => a.gt(b);
        ge [None]: (a = real([2, 3]), b = real(3)) => a.ge(b);
        maximum: (a = real([2, 3]), b = real(3)) => a.maximum(b);
        minimum: (a = real([2, 3]), b = real(3)) => a.minimum(b);
        where_else: (m = mask([2, 3]), a = real(3), b = real([2, 1])) => m.where_else(a, b);

        add_: (a = real([2, 3]), b = real(3)) => a.add_(b), (a = real(4)) => a.at(ix![1..]).add_(a.at(ix![..-1]));
        sub_: (a = real([2, 3]), b = real(())) => a.sub_(b);
        mul_: (a = real([2, 3]), b = real(3)) => a.mul_(b), (a = real([2, 2])) => a.mul_(a.t());
        div_: (a = real([2, 3]), b = positive(3)) => a.div_(b);
        neg_: (x = real(3)) => x.neg_();
        relu_: (x = real(6)) => x.relu_();
        sin_: (x = real(3)) => x.sin_();
        cos_: (x = real(3)) => x.cos_();
        tanh_: (x = real(3)) => x.tanh_();
        sigmoid_: (x = real(3)) => x.sigmoid_();
    }
}
