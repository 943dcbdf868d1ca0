use super::*;

pub fn call(op: &str, a: &Arguments) -> Called {
    let x = || a.tensor("input");
    calls! { op,
        for f in [matmul] => f(&x()?, &a.tensor("other")?);
        ;
        "linear" => ops::linear(&x()?, &a.tensor("weight")?, a.get::<Option<Tensor>>("bias")?.as_ref()),
    }
}
