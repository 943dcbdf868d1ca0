//! Divides blocks into teams of threads, each of which folds one sequence: see `teams.cuh`.

use super::launch::{BLOCK, Call, Field, Grid, WARP};
use crate::kernels::walk::Walk;

/// The elements that are worth another member.
const GRAIN: usize = 4;

/// Where neighbours in memory belong. Neighbouring threads follow them, so that loads coalesce.
#[derive(Clone, Copy, PartialEq)]
pub enum Neighbours {
    /// As when summing rows.
    SameSequence,
    /// As when summing columns.
    NextSequence,
}

impl Neighbours {
    /// For sequences that start along the first operand of `starts`, and advance by `stride`.
    pub fn of(starts: &Walk, stride: isize) -> Self {
        // A stride of zero reads no new memory, so it counts as the longest.
        let distance = |stride: isize| stride.unsigned_abs().wrapping_sub(1);
        match starts.strides[0].last() {
            Some(&across) if distance(across) < distance(stride) => Self::NextSequence,
            _ => Self::SameSequence,
        }
    }
}

/// All three numbers are powers of two. They follow from the shapes alone, and so does the order of
/// the arithmetic.
#[derive(Clone, Copy)]
pub struct Teams {
    /// The members of one team.
    pub size: usize,
    spacing: usize,
    threads: usize,
}

impl Teams {
    /// For `jobs` sequences of `len` elements.
    pub fn new(jobs: usize, len: usize, neighbours: Neighbours) -> Self {
        let jobs = jobs.min(BLOCK).next_power_of_two();
        let side_by_side = if neighbours == Neighbours::NextSequence { jobs.min(WARP) } else { 1 };
        let size = len.div_ceil(GRAIN).min(BLOCK / side_by_side).next_power_of_two();
        let threads = (jobs * size).clamp(WARP, BLOCK);
        let spacing = if neighbours == Neighbours::NextSequence { threads / size } else { 1 };
        Self { size, spacing, threads }
    }

    /// A team for each job.
    pub fn grid(self, jobs: usize) -> Grid {
        Grid { blocks: jobs.div_ceil(self.threads / self.size), threads: self.threads }
    }
}

impl Field for Teams {
    fn add_to(self, call: &mut Call) {
        call.field(u64::from(self.size.ilog2())).field(u64::from(self.spacing.ilog2()));
    }
}
