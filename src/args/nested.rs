//! Numbers written out in nested brackets.

use crate::Element;
use crate::error::{Result, ensure};

/// An [`Element`], or arrays, slices and `Vec`s of them nested to any depth.
pub trait Nested: sealed::Nested {}

impl<T: sealed::Nested> Nested for T {}

pub(super) mod sealed {
    use crate::{Element, Result};

    pub trait Nested {
        type Element: Element;

        /// Appends the sizes of the first list at each depth, or of a typical one without `self`.
        fn shape(this: Option<&Self>, shape: &mut Vec<usize>);

        /// Appends the elements, checking each list against `shape`.
        fn flatten(&self, shape: &[usize], elements: &mut Vec<Self::Element>) -> Result<()>;
    }
}

macro_rules! elements {
    ($($type:ty),*) => {$(
        impl sealed::Nested for $type {
            type Element = Self;

            fn shape(_: Option<&Self>, _: &mut Vec<usize>) {}

            fn flatten(&self, _: &[usize], elements: &mut Vec<Self>) -> Result<()> {
                elements.push(*self);
                Ok(())
            }
        }
    )*};
}

elements!(bool, u8, i32, i64, half::f16, half::bf16, f32, f64);

fn flatten_list<T: Nested<Element = E>, E: Element>(
    list: &[T],
    shape: &[usize],
    elements: &mut Vec<E>,
) -> Result<()> {
    let (len, first) = (list.len(), shape[0]);
    ensure!(
        len == first,
        Shape,
        "one list has {first} items and a later one {len}; give them all the same length"
    );
    list.iter().try_for_each(|item| item.flatten(&shape[1..], elements))
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty, $typical_len:expr;)*) => {$(
        impl<T: Nested, $($generics)*> sealed::Nested for $type {
            type Element = T::Element;

            fn shape(this: Option<&Self>, shape: &mut Vec<usize>) {
                shape.push(this.map_or($typical_len, |list| list.len()));
                T::shape(this.and_then(|list| list.first()), shape);
            }

            fn flatten(&self, shape: &[usize], elements: &mut Vec<T::Element>) -> Result<()> {
                flatten_list(&self[..], shape, elements)
            }
        }
    )*};
}

lists! {
    [const N: usize] [T; N], N;
    [const N: usize] &[T; N], N;
    [] &[T], 0;
    [] Vec<T>, 0;
    [] &Vec<T>, 0;
}
