use super::*;

pub fn call(op: &str, a: &Arguments) -> Called {
    let x = || a.tensor("input");
    calls! { op,
        for f in [sum mean amax amin argmax argmin] => axes!(a, dims => f(&x()?, dims));
        ;
    }
}
