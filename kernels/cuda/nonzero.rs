//! The coordinates of a mask's true elements, in order.

use super::Gpu;
use super::launch::{BLOCK, Call, Grid, Shape};
use crate::error::Result;
use crate::kernels::backend::Operand;

const SOURCE: &str = include_str!("source/nonzero.cu");
/// The elements of the mask that one thread reads.
const SHARE: usize = 16;

/// # Safety
/// As for `Backend::nonzero`.
pub unsafe fn run(gpu: &Gpu, mask: Operand, output: Operand) -> Result<()> {
    let len = mask.layout.numel();
    let tiles = len.div_ceil(BLOCK * SHARE);
    let grid = Grid { blocks: tiles, threads: BLOCK };
    let over_mask = |name| {
        let mut call = Call::new(&SOURCE, name);
        call.field(mask).field(len).field(SHARE);
        call
    };
    let starts = gpu.scratch(tiles, size_of::<i64>())?;
    // SAFETY: the caller's promise. `starts` has a number for each tile, and the blocks are full.
    unsafe {
        if tiles > 1 {
            over_mask("CountTiles").field(&starts).launch(gpu, grid)?;
            let mut sum = Call::new(&SOURCE, "SumCounts");
            sum.field(&starts).field(tiles).launch(gpu, Grid { blocks: 1, ..grid })?;
        }
        let mut write = over_mask("WriteCoordinates");
        write.field(&starts).field(Shape(&mask.layout.shape));
        write.field(output).field(output.layout.shape[1]).launch(gpu, grid)
    }
}
