//! A stable sort of entries, each an `i64` key and an `i64` value: see `sort.cuh`.

use std::mem;

use super::Gpu;
use super::launch::{Call, Grid, LARGEST_BLOCK, WARP};
use crate::error::Result;
use crate::kernels::memory::Buffer;

const SOURCE: &str = include_str!("source/sort.cuh");
pub const ENTRY: usize = 16;

/// Sorts `count` entries, of which there is at least one. Up to a tile of them take one launch.
///
/// # Safety
/// `first_pass` is a kernel that hands `count` entries to `sort_tile`. It is sound to launch once
/// it has its last field, the place for them.
pub unsafe fn run(gpu: &Gpu, first_pass: &mut Call, count: usize) -> Result<Buffer> {
    let tile = count.clamp(WARP, LARGEST_BLOCK).next_power_of_two();
    let entries = gpu.scratch(count, ENTRY)?;
    let tiles = Grid { blocks: count.div_ceil(tile), threads: tile };
    // SAFETY: the caller's promise.
    unsafe {
        first_pass.field(&entries).launch(gpu, tiles)?;
        merge(gpu, entries, count, count, tile)
    }
}

/// Finishes sorting each row of `len` entries, whose runs of `width`, a power of two, are sorted.
///
/// # Safety
/// `sorted` holds `count` entries, in whole rows.
pub unsafe fn merge(
    gpu: &Gpu,
    mut sorted: Buffer,
    count: usize,
    len: usize,
    mut width: usize,
) -> Result<Buffer> {
    let mut spare = gpu.scratch(if len > width { count } else { 0 }, ENTRY)?;
    while width < len {
        let mut merge = Call::new(&SOURCE, "Merge");
        merge.field(&sorted).field(&spare).field(count).field(len).field(width);
        // SAFETY: both hold `count` entries, and a merge gives each entry a slot of its own.
        unsafe { merge.launch(gpu, Grid::covering(count))? };
        mem::swap(&mut sorted, &mut spare);
        width *= 2;
    }
    Ok(sorted)
}
