//! Attention in simpler primitives, for where its fused kernels do not serve.

use super::Value;
use crate::DType;
use crate::element::Scalar;
use crate::error::Result;
use crate::kernels::{Attention, Function, Reduction, RowOp};
use crate::layout::{DimSet, Dims};

impl Value {
    /// Keys or values, repeated for each member of a group of queries.
    pub(crate) fn shared_by(self, query: &Self) -> Result<Self> {
        let (mut shape, group) = (Dims::from_slice(self.shape()), self.rank() - 3);
        shape[group] = query.shape()[group];
        self.expand(&shape)
    }

    /// How much each query attends to each key. The keys are already [shared](Self::shared_by).
    pub(crate) fn attention_weights(
        attention: Attention,
        query: Self,
        key: Self,
        mask: Self,
    ) -> Result<Self> {
        let (dtype, device, last) = (query.dtype(), query.device(), query.rank() - 1);
        let choose = |condition: Self, yes: Self, no: f64| {
            Self::call(Function::Where, dtype, [condition, yes, no.into()])
        };
        let mask = match mask.dtype() {
            DType::Bool => choose(mask, 0.0.into(), f64::NEG_INFINITY)?,
            _ => mask,
        };
        let products = query.matmul(key.transposed()?)?;
        let mut scores =
            products.with(Function::Mul, attention.scale)?.with(Function::Add, mask)?;
        if scores.layout().numel() == 0 {
            return Ok(scores);
        }
        if let Some(diagonal) = attention.diagonal {
            let positions = |dim| Self::positions(scores.shape(), dim, device);
            let limits = positions(last - 1)?.with(Function::Add, Scalar::Int(diagonal))?;
            let is_seen = positions(last)?.with(Function::Le, limits)?;
            scores = choose(is_seen, scores, f64::NEG_INFINITY)?;
        }
        // The softmax of a row without a key would be NaN, and so would its derivatives.
        let largest =
            scores.clone().detached().reduce(Reduction::Max, DimSet::from_iter([last]))?;
        let sees_any = largest.with(Function::Ne, f64::NEG_INFINITY)?;
        let weights = Self::rows(RowOp::Softmax, last, [choose(sees_any.clone(), scores, 0.0)?])?;
        choose(sees_any, weights, 0.0)
    }
}
