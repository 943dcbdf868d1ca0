use super::*;

pub fn call(op: &str, a: &Arguments) -> Called {
    let x = || a.tensor("input");
    calls! { op,
        for f in [abs neg sign reciprocal square sqrt exp log sin cos tanh sigmoid relu] => f(&x()?);
        for f in [zero_ neg_ sin_ cos_ tanh_ sigmoid_ relu_] => f(&x()?);
        for f in [mul maximum minimum eq ne lt le gt ge] => operand!(a, "input", x => operand!(a, "other", y => f(x, y)));
        for f in [add_ sub_ mul_ div_] => operand!(a, "other", y => f(&x()?, y));
        ;
        "where" => operand!(a, "input", x => operand!(a, "other", y => ops::where_else(&a.tensor("condition")?, x, y))),
        "add" => operand!(a, "other", y => number!(a, "alpha", alpha => ops::add_scaled(&x()?, y, alpha))),
        "sub" => operand!(a, "other", y => number!(a, "alpha", alpha => ops::sub_scaled(&x()?, y, alpha))),
        "pow" => operand!(a, "input", x => operand!(a, "exponent", y => ops::pow(x, y))),
    }
}
