//! Conversion to and from `ndarray`.

use ndarray::{Array, ArrayBase, Data, Dimension, IxDyn};

use super::Tensor;
use crate::Element;
use crate::error::{Result, error, op};
use crate::kernels::host_vec;

impl Tensor {
    /// A CPU tensor with the elements of any `ndarray` array or view.
    ///
    /// ```
    /// # use gradtape::prelude::*;
    /// let array = ndarray::array![[1.0f32, 2.0], [3.0, 4.0]];
    /// let x = Tensor::from_ndarray(&array.t())?;
    /// assert_eq!(x.t().to_ndarray::<f32, ndarray::Ix2>()?, array);
    /// assert!(x.to_ndarray::<f32, ndarray::Ix3>().is_err());
    /// # Ok::<(), gradtape::Error>(())
    /// ```
    pub fn from_ndarray<S: Data<Elem: Element>, D: Dimension>(
        array: &ArrayBase<S, D>,
    ) -> Result<Self> {
        op("from_ndarray", || {
            let mut values = host_vec(array.len())?;
            array.iter().for_each(|&value| values.push(value));
            Self::from_vec(values, array.shape())
        })
    }

    /// The elements, converted to `E`, as an array of a fixed rank or of `IxDyn`. Waits for the device.
    pub fn to_ndarray<E: Element, D: Dimension>(&self) -> Result<Array<E, D>> {
        op("to_ndarray", || {
            let array = Array::from_shape_vec(IxDyn(self.shape()), self.to_vec()?);
            array.and_then(Array::into_dimensionality).map_err(|_| {
                let (shape, rank) = (self.shape(), D::NDIM.unwrap_or(0));
                error!(Shape, "shape {shape:?} does not have {rank} dims; ask for its own rank, or for `IxDyn`")
            })
        })
    }
}
