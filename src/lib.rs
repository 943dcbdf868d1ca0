//! Autograd-first arrays.
#![allow(dead_code, unused_imports)]

mod device;
mod dtype;
mod element;
mod error;
#[path = "../kernels/mod.rs"]
mod kernels;
mod layout;

pub use device::Device;
pub use dtype::DType;
pub use element::Element;
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use kernels::{Counters, MemoryStats, num_threads, set_num_threads, thread_counters};
