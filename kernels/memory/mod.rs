//! Buffers, and the cache that they come from.

mod buffer;
mod cache;

pub use buffer::{Buffer, host_vec};
pub use cache::{Allocator, BlockCache, MemoryStats};
