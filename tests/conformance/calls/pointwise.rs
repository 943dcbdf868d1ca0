use std::collections::HashMap;

use gradtape::ops::{Approximate, CloseOptions, NanToNumOptions, Rounding, SoftplusOptions};
use serde_json::Value;

use super::*;
use crate::arguments::Argument;

pub fn call(op: &str, a: &Arguments) -> Called {
    let x = || a.tensor("input");
    calls! { op,
        for f in [
            neg abs sign square reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p floor
            ceil round trunc frac sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
            erf erfc erfinv lgamma digamma relu selu sigmoid logsigmoid silu mish softsign
            hardsigmoid hardswish logical_not bitwise_not isnan isinf isfinite
        ] => f(&x()?);
        for f in [zero_ neg_ sin_ cos_ tanh_ sigmoid_ relu_] => f(&x()?);
        for f in [
            mul fmod remainder copysign atan2 hypot logaddexp xlogy maximum minimum eq ne lt le
            gt ge logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor
        ] => operand!(a, "input", x => operand!(a, "other", y => f(x, y)));
        for f in [add_ sub_ mul_ div_] => operand!(a, "other", y => f(&x()?, y));
        for f in [addcmul addcdiv] => number!(a, "value", value => f(x()?, a.tensor("tensor1")?, a.tensor("tensor2")?, value));
        ;
        "where" => operand!(a, "input", x => operand!(a, "other", y => ops::where_else(&a.tensor("condition")?, x, y))),
        "add" if a.tensor("input").is_err() => number!(a, "input", x => ops::add_scaled(x, a.tensor("other")?, a.int("alpha")?)),
        "add" => operand!(a, "other", y => number!(a, "alpha", alpha => ops::add_scaled(&x()?, y, alpha))),
        "sub" if a.tensor("input").is_err() => number!(a, "input", x => ops::sub_scaled(x, a.tensor("other")?, a.int("alpha")?)),
        "sub" => operand!(a, "other", y => number!(a, "alpha", alpha => ops::sub_scaled(&x()?, y, alpha))),
        "pow" => operand!(a, "input", x => operand!(a, "exponent", y => ops::pow(x, y))),
        "div" => match a.get("rounding_mode")? {
            None => operand!(a, "input", x => operand!(a, "other", y => ops::div(x, y))),
            Some(rounding) => operand!(a, "input", x => operand!(a, "other", y => ops::div_with(x, y, rounding))),
        },
        "clamp" => match (a.is_null("min"), a.is_null("max")) {
            (false, true) => operand!(a, "min", min => ops::clamp_min(&x()?, min)),
            (true, false) => operand!(a, "max", max => ops::clamp_max(&x()?, max)),
            _ => operand!(a, "min", min => operand!(a, "max", max => ops::clamp(&x()?, min, max))),
        },
        "clamp_" => match (a.is_null("min"), a.is_null("max")) {
            (false, true) => operand!(a, "min", min => ops::clamp_min_(&x()?, min)),
            (true, false) => operand!(a, "max", max => ops::clamp_max_(&x()?, max)),
            _ => operand!(a, "min", min => operand!(a, "max", max => ops::clamp_(&x()?, min, max))),
        },
        "lerp" => operand!(a, "weight", weight => ops::lerp(&x()?, a.tensor("end")?, weight)),
        "isclose" => ops::isclose_with(&x()?, &a.tensor("other")?, close_options(a)?),
        "nan_to_num" => ops::nan_to_num_with(&x()?, replacements(a)?),
        "gelu" => ops::gelu_with(&x()?, a.get("approximate")?),
        "elu" => ops::elu_with(&x()?, a.get::<f64>("alpha")?),
        "leaky_relu" => ops::leaky_relu(&x()?, a.get::<f64>("negative_slope")?),
        "hardtanh" => ops::hardtanh(&x()?, a.get::<f64>("min_val")?, a.get::<f64>("max_val")?),
        "softplus" => ops::softplus_with(&x()?, SoftplusOptions::default().beta(a.get("beta")?).threshold(a.get("threshold")?)),
        "glu" => ops::glu(&x()?, a.int("dim")?),
    }
}

fn close_options(a: &Arguments) -> Result<CloseOptions, Failure> {
    let options = CloseOptions::default().rtol(a.get("rtol")?).atol(a.get("atol")?);
    Ok(if a.get("equal_nan")? { options.equal_nan() } else { options })
}

fn replacements(a: &Arguments) -> Result<NanToNumOptions, Failure> {
    let options = NanToNumOptions::default();
    let options = a.get::<Option<f64>>("nan")?.map_or(options.clone(), |x| options.nan(x));
    let options = a.get::<Option<f64>>("posinf")?.map_or(options.clone(), |x| options.posinf(x));
    Ok(a.get::<Option<f64>>("neginf")?.map_or(options.clone(), |x| options.neginf(x)))
}

impl Argument for Rounding {
    fn read(value: &Value, _: &HashMap<u64, Tensor>) -> Option<Self> {
        match value.as_str()? {
            "trunc" => Some(Self::Trunc),
            "floor" => Some(Self::Floor),
            _ => None,
        }
    }
}

impl Argument for Approximate {
    fn read(value: &Value, _: &HashMap<u64, Tensor>) -> Option<Self> {
        match value.as_str()? {
            "none" => Some(Self::None),
            "tanh" => Some(Self::Tanh),
            _ => None,
        }
    }
}
