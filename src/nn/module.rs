//! Finding the parameters in a model.

use super::{Parameter, Parameters};
use crate::Tensor;

/// Anything that holds parameters. Implement it with [`module!`](crate::module).
pub trait Module {
    /// Shows `visitor` each field that may hold parameters.
    fn visit(&self, visitor: &mut Visitor);

    /// All parameters, named by their paths as in PyTorch: `layers.0.weight`.
    fn parameters(&self) -> Parameters {
        let mut visitor = Visitor { path: Vec::new(), found: Vec::new() };
        self.visit(&mut visitor);
        visitor.found.into_iter().collect()
    }
}

/// Walks through a model, keeping track of where it is.
#[derive(Debug)]
pub struct Visitor {
    path: Vec<String>,
    found: Vec<(String, Tensor)>,
}

impl Visitor {
    /// Visits a field of the present module.
    pub fn field(&mut self, name: impl ToString, module: &(impl Module + ?Sized)) {
        self.path.push(name.to_string());
        module.visit(self);
        self.path.pop();
    }
}

impl Module for Parameter {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.found.push((visitor.path.join("."), Tensor::clone(self)));
    }
}

impl<M: Module> Module for Option<M> {
    fn visit(&self, visitor: &mut Visitor) {
        self.iter().for_each(|module| module.visit(visitor));
    }
}

impl<M: Module + ?Sized> Module for Box<M> {
    fn visit(&self, visitor: &mut Visitor) {
        (**self).visit(visitor);
    }
}

impl<M: Module> Module for [M] {
    fn visit(&self, visitor: &mut Visitor) {
        self.iter().enumerate().for_each(|(number, module)| visitor.field(number, module));
    }
}

impl<M: Module, const N: usize> Module for [M; N] {
    fn visit(&self, visitor: &mut Visitor) {
        self[..].visit(visitor);
    }
}

impl<M: Module> Module for Vec<M> {
    fn visit(&self, visitor: &mut Visitor) {
        self[..].visit(visitor);
    }
}

/// Implements [`Module`](crate::nn::Module) for a struct, from the names of its fields.
///
/// Fields that hold no parameters go under `skip`.
///
/// ```
/// # use gradtape::{prelude::*, nn};
/// struct Net { layers: Vec<nn::Linear>, scale: f64 }
/// gradtape::module!(Net { layers } skip { scale });
///
/// let net = Net { layers: vec![nn::Linear::new(2, 3, Device::CPU, &mut Rng::seed(0))], scale: 0.5 };
/// let parameters = net.parameters();
/// assert!(parameters.iter().map(|(name, _)| name).eq(["layers.0.weight", "layers.0.bias"]));
/// ```
///
/// A field in neither list does not compile, so a layer cannot go untrained by oversight:
///
/// ```compile_fail
/// # use gradtape::nn;
/// struct Net { first: nn::Linear, second: nn::Linear }
/// gradtape::module!(Net { first });
/// ```
#[macro_export]
macro_rules! module {
    ($name:ident $(<$($generic:ident),+>)? { $($field:ident),* $(,)? } $(skip { $($skipped:ident),* $(,)? })?) => {
        impl$(<$($generic: $crate::nn::Module),+>)? $crate::nn::Module for $name$(<$($generic),+>)? {
            fn visit(&self, _visitor: &mut $crate::nn::Visitor) {
                fn any<T>() -> T {
                    unreachable!()
                }
                // Never called. The compiler names any field that the lists lack.
                let _ = || Self { $($field: any(),)* $($($skipped: any(),)*)? };
                $(_visitor.field(stringify!($field), &self.$field);)*
            }
        }
    };
}
