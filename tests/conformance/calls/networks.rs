use super::*;

pub fn call(op: &str, a: &Arguments) -> Called {
    let x = || a.tensor("input");
    calls! { op,
        for f in [softmax log_softmax] => f(&x()?, a.int("dim")?);
        ;
    }
}
