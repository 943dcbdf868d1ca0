//! Elements and their layout: what kernels read and write.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use super::backend::{Operand, Source};
use super::memory::{Buffer, host_vec};
use super::{Spec, backend};
use crate::element::Scalar;
use crate::error::Result;
use crate::layout::Layout;
use crate::{DType, Device, Element};

/// An immutable array. Cloning shares the buffer.
///
/// The layout always lies within the buffer, whose elements are all initialised: layouts change
/// only through [`View`](crate::layout::View)s, and [`run`](super::run) returns only what it filled.
#[derive(Clone)]
pub struct Array {
    layout: Layout,
    dtype: DType,
    data: Data,
}

#[derive(Clone)]
enum Data {
    Buffer(Arc<Buffer>),
    /// Passed to a kernel by value, on any device.
    Immediate(Scalar),
}

impl Array {
    #[inline]
    pub(crate) fn immediate(value: Scalar) -> Self {
        Self { layout: Layout::default(), dtype: value.dtype(), data: Data::Immediate(value) }
    }

    pub(crate) fn from_vec<E: Element>(values: Vec<E>, shape: &[usize]) -> Self {
        let layout = Layout::contiguous(shape);
        assert_eq!(values.len(), layout.numel());
        Self { layout, dtype: E::DTYPE, data: Data::Buffer(Arc::new(Buffer::adopt(values))) }
    }

    /// The elements of a contiguous array of `E`. Waits for the device.
    pub(crate) fn to_vec<E: Element>(&self) -> Result<Vec<E>> {
        assert!(self.dtype == E::DTYPE && self.layout.is_contiguous());
        let count = self.layout.numel();
        let mut values = host_vec::<E>(count)?;
        // SAFETY: the array has `count` valid elements in a row, and the vector has room for them.
        unsafe {
            let (from, to) = (self.operand().address(), values.as_mut_ptr().cast());
            backend(self.device()).download(from, to, count * size_of::<E>())?;
            values.set_len(count);
        }
        Ok(values)
    }

    #[inline]
    pub(super) fn uninit(spec: Spec) -> Result<Self> {
        let buffer = Buffer::uninit(spec.device, spec.layout.numel() * spec.dtype.size())?;
        Ok(Self { layout: spec.layout, dtype: spec.dtype, data: Data::Buffer(Arc::new(buffer)) })
    }

    /// The same buffer under the layout of one of this array's views.
    #[inline]
    pub(crate) fn viewed(&self, layout: Layout) -> Self {
        Self { layout, dtype: self.dtype, data: self.data.clone() }
    }

    #[inline]
    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    /// An immediate counts as being on the CPU.
    #[inline]
    pub(crate) fn device(&self) -> Device {
        self.buffer().map_or(Device::CPU, |buffer| buffer.device())
    }

    #[inline]
    pub(crate) fn as_immediate(&self) -> Option<Scalar> {
        match self.data {
            Data::Immediate(value) => Some(value),
            Data::Buffer(_) => None,
        }
    }

    #[inline]
    fn buffer(&self) -> Option<&Arc<Buffer>> {
        match &self.data {
            Data::Buffer(buffer) => Some(buffer),
            Data::Immediate(_) => None,
        }
    }

    /// Whether nothing else refers to the buffer, so that it may be written.
    #[inline]
    pub(crate) fn is_sole_owner(&mut self) -> bool {
        let alone = self.buffer().is_some_and(|buffer| Arc::strong_count(buffer) == 1);
        // Orders our writes after the reads of whoever let go last. There are no weak references.
        fence(Ordering::Acquire);
        alone
    }

    pub(crate) fn shares_buffer_with(&self, other: &Self) -> bool {
        self.buffer().zip(other.buffer()).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
    }

    /// Whether the array is its whole buffer, each element once.
    #[inline]
    pub(crate) fn fills_buffer(&self) -> bool {
        self.buffer().is_some_and(|buffer| buffer.bytes() == self.bytes()) && self.layout.is_dense()
    }

    /// Whether this is a small part of a buffer that is written while parts of it are kept.
    #[inline]
    pub(crate) fn pins_contended_buffer(&self) -> bool {
        self.buffer()
            .is_some_and(|buffer| buffer.is_contended() && self.bytes() <= buffer.bytes() / 2)
    }

    pub(crate) fn mark_contended(&self) {
        self.buffer().inspect(|buffer| buffer.mark_contended());
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.operand().bytes()
    }

    #[inline]
    pub(super) fn operand(&self) -> Operand<'_> {
        let source = match &self.data {
            Data::Buffer(buffer) => Source::Buffer(buffer.address()),
            Data::Immediate(value) => Source::Immediate(*value),
        };
        Operand { source, layout: &self.layout, dtype: self.dtype }
    }
}

impl AsRef<Array> for Array {
    fn as_ref(&self) -> &Array {
        self
    }
}

impl AsMut<Array> for Array {
    fn as_mut(&mut self) -> &mut Array {
        self
    }
}
