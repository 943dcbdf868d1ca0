//! A stable sort of entries, each an `i64` key and an `i64` value: see `sort.cuh`.

use std::mem;

use super::Gpu;
use super::launch::{Call, Grid, LARGEST_BLOCK, WARP};
use crate::error::Result;
use crate::kernels::memory::Buffer;

const SOURCE: &str = include_str!("source/sort.cuh");
const ENTRY: usize = 16;

/// Sorts `count` entries, of which there is at least one. Up to a tile of them take one launch.
///
/// # Safety
/// `first_pass` is a kernel that hands `count` entries to `sort_tile`. It is sound to launch once
/// it has its last field, the place for them.
pub unsafe fn run(gpu: &Gpu, first_pass: &mut Call, count: usize) -> Result<Buffer> {
    let tile = count.clamp(WARP, LARGEST_BLOCK).next_power_of_two();
    let mut sorted = gpu.scratch(count, ENTRY)?;
    let mut spare = gpu.scratch(if count > tile { count } else { 0 }, ENTRY)?;
    let tiles = Grid { blocks: count.div_ceil(tile), threads: tile };
    // SAFETY: the caller's promise.
    unsafe { first_pass.field(&sorted).launch(gpu, tiles)? };
    let mut width = tile;
    while width < count {
        let mut merge = Call::new(&SOURCE, "Merge");
        merge.field(&sorted).field(&spare).field(count).field(width);
        // SAFETY: both hold `count` entries, and a merge gives each entry a slot of its own.
        unsafe { merge.launch(gpu, Grid::covering(count))? };
        mem::swap(&mut sorted, &mut spare);
        width *= 2;
    }
    Ok(sorted)
}
