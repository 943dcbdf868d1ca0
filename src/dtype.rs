//! Element types, and how they combine.

use std::fmt;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `bool`
    Bool,
    /// `u8`
    U8,
    /// `i32`
    I32,
    /// `i64`
    I64,
    /// [`f16`](struct@crate::f16): IEEE half precision.
    F16,
    /// [`bf16`](crate::bf16): the range of `f32` with 8 bits of precision.
    BF16,
    /// `f32`, the default.
    F32,
    /// `f64`
    F64,
}

/// The kinds of dtype, in the order in which they absorb each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Category {
    Bool,
    Integer,
    Float,
}

impl DType {
    /// The bytes in one element.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether this is a floating-point type. Only those have gradients.
    pub const fn is_float(self) -> bool {
        matches!(self.category(), Category::Float)
    }

    /// The dtype of a result that mixes tensors of the two.
    ///
    /// ```
    /// # use gradtape::DType;
    /// assert_eq!(DType::I64.promote(DType::F16), DType::F16);
    /// assert_eq!(DType::F16.promote(DType::BF16), DType::F32);
    /// ```
    #[inline]
    pub fn promote(self, other: Self) -> Self {
        if self == other || self == Self::Bool {
            return other;
        }
        match (self.category(), self.size()).cmp(&(other.category(), other.size())) {
            std::cmp::Ordering::Less => other,
            std::cmp::Ordering::Equal => Self::F32,
            _ => self,
        }
    }

    pub(crate) const fn category(self) -> Category {
        match self {
            Self::Bool => Category::Bool,
            Self::U8 | Self::I32 | Self::I64 => Category::Integer,
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 => Category::Float,
        }
    }

    pub(crate) const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The dtype in which an op such as `exp` takes this one.
    pub(crate) const fn floating(self) -> Self {
        if self.is_float() { self } else { Self::F32 }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
