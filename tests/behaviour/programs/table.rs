//! An array as a shape and a list, with each view spelled out index by index.

use super::program::{Picks, View};

#[derive(Clone)]
pub struct Table<T> {
    pub shape: Vec<usize>,
    /// In row-major order.
    pub items: Vec<T>,
}

/// Every index of a shape, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut rest: usize| {
        let mut index = shape.to_vec();
        for size in index.iter_mut().rev() {
            (*size, rest) = (rest % *size, rest / *size);
        }
        index
    })
}

/// The row-major position of an index, which may be one of a shape that this one broadcasts to.
pub fn position(shape: &[usize], index: &[usize]) -> usize {
    let own = &index[index.len() - shape.len()..];
    shape
        .iter()
        .zip(own)
        .fold(0, |position, (&size, &i)| position * size + if size == 1 { 0 } else { i })
}

/// A copy of a shape or an index, after an edit.
fn edited(list: &[usize], edit: impl FnOnce(&mut Vec<usize>)) -> Vec<usize> {
    let mut list = list.to_vec();
    edit(&mut list);
    list
}

impl<T: Copy> Table<T> {
    pub fn from_fn(shape: &[usize], mut item: impl FnMut(&[usize]) -> T) -> Self {
        Self { shape: shape.to_vec(), items: indices(shape).map(|index| item(&index)).collect() }
    }

    pub fn at(&self, index: &[usize]) -> T {
        self.items[position(&self.shape, index)]
    }

    pub fn map<U>(&self, function: impl Fn(T) -> U) -> Table<U> {
        Table {
            shape: self.shape.clone(),
            items: self.items.iter().copied().map(function).collect(),
        }
    }

    /// The table whose shape is this one's after `reshape`, and whose indices `trace` back to ours.
    fn traced(
        &self,
        reshape: impl FnOnce(&mut Vec<usize>),
        trace: impl Fn(&mut Vec<usize>),
    ) -> Self {
        Self::from_fn(&edited(&self.shape, reshape), |index| self.at(&edited(index, &trace)))
    }

    pub fn view(&self, view: &View) -> Self {
        match *view {
            View::Slice { dim, start, len, step } => self.traced(
                |shape| shape[dim] = len,
                |index| index[dim] = start.wrapping_add_signed(index[dim] as isize * step),
            ),
            View::Select { dim, index: chosen } => {
                self.traced(|shape| _ = shape.remove(dim), |index| index.insert(dim, chosen))
            }
            View::Permute(ref dims) => self.traced(
                |shape| *shape = dims.iter().map(|&dim| shape[dim]).collect(),
                |index| dims.iter().zip(index.clone()).for_each(|(&dim, i)| index[dim] = i),
            ),
            View::Reshape(ref shape) => Self { shape: shape.clone(), items: self.items.clone() },
            View::Expand(ref shape) => Self::from_fn(shape, |index| self.at(index)),
            View::Diagonal { offset, dims } => {
                let starts = [(-offset).max(0) as usize, offset.max(0) as usize];
                let [rows, columns] = [0, 1].map(|i| self.shape[dims[i]].saturating_sub(starts[i]));
                let ascending = if dims[0] < dims[1] { [0, 1] } else { [1, 0] };
                self.traced(
                    |shape| {
                        ascending.iter().rev().for_each(|&i| _ = shape.remove(dims[i]));
                        shape.push(rows.min(columns));
                    },
                    |index| {
                        let along = index.pop().unwrap();
                        ascending.iter().for_each(|&i| index.insert(dims[i], starts[i] + along));
                    },
                )
            }
            View::Unfold { dim, size, step } => self.traced(
                |shape| {
                    shape[dim] = (shape[dim] - size) / step + 1;
                    shape.push(size);
                },
                |index| {
                    let within = index.pop().unwrap();
                    index[dim] = index[dim] * step + within;
                },
            ),
        }
    }

    pub fn pick(&self, picks: &Picks) -> Self {
        match *picks {
            Picks::List { dim, ref indices } => self.traced(
                |shape| shape[dim] = indices.len(),
                |index| {
                    index[dim] = indices[index[dim]].rem_euclid(self.shape[dim] as i64) as usize
                },
            ),
            Picks::Mask(ref mask) => {
                let kept = self.items.iter().zip(mask).filter(|(_, keeps)| **keeps);
                let items: Vec<T> = kept.map(|(item, _)| *item).collect();
                Self { shape: vec![items.len()], items }
            }
        }
    }
}

impl Table<usize> {
    /// Whether a step along any one dim always changes the item by the same amount.
    pub fn is_strided(&self) -> bool {
        let origin = vec![0; self.shape.len()];
        let gain = |from: &[usize], dim: usize| {
            self.at(&edited(from, |index| index[dim] += 1)).wrapping_sub(self.at(from))
        };
        indices(&self.shape).all(|index| {
            let mut open = (0..index.len()).filter(|&dim| index[dim] + 1 < self.shape[dim]);
            open.all(|dim| gain(&index, dim) == gain(&origin, dim))
        })
    }
}
