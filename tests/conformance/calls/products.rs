use gradtape::ops::{AddmmOptions, SolveTriangularOptions, Triangle};

use super::*;

pub fn call(op: &str, a: &Arguments) -> Called {
    let (x, other) = (|| a.tensor("input"), || a.tensor("other"));
    calls! { op,
        for f in [matmul mm bmm mv dot outer kron solve] => f(&x()?, &other()?);
        for f in [trace inverse det slogdet] => f(&x()?);
        ;
        "linear" => ops::linear(&x()?, &a.tensor("weight")?, a.get::<Option<Tensor>>("bias")?.as_ref()),
        "addmm" => ops::addmm_with(&x()?, &a.tensor("mat1")?, &a.tensor("mat2")?, scales(a)?),
        "baddbmm" => ops::baddbmm_with(&x()?, &a.tensor("mat1")?, &a.tensor("mat2")?, scales(a)?),
        "cross" => ops::cross(&x()?, &other()?, a.int("dim")?),
        "einsum" => ops::einsum(&a.get::<String>("equation")?, a.tensors("tensors")?),
        "cholesky" => ops::cholesky_with(&x()?, triangle(a)?),
        "solve_triangular" => ops::solve_triangular_with(&x()?, &other()?, triangle(a)?, system(a)?),
    }
}

fn scales(a: &Arguments) -> Result<AddmmOptions, Failure> {
    let options = number!(a, "beta", beta => AddmmOptions::default().beta(beta));
    Ok(number!(a, "alpha", alpha => options.alpha(alpha)))
}

fn triangle(a: &Arguments) -> Result<Triangle, Failure> {
    Ok(if a.get("upper")? { Triangle::Upper } else { Triangle::Lower })
}

fn system(a: &Arguments) -> Result<SolveTriangularOptions, Failure> {
    let options = SolveTriangularOptions::default();
    let options = if a.get("left")? { options } else { options.right() };
    Ok(if a.get("unitriangular")? { options.unitriangular() } else { options })
}
