//! Saving and loading named tensors, as safetensors files.
//!
//! ```
//! # use gradtape::{prelude::*, io, nn};
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("layer.safetensors");
//! let mut layer = nn::Linear::new(4, 2, Device::CPU, &mut Rng::seed(0));
//! io::save(&path, &io::State::new().with("model", layer.state()))?;
//! layer.load_state(&io::load(&path)?.under("model"))?;
//! # Ok::<(), gradtape::Error>(())
//! ```

mod atomic;
mod elements;
mod read;
mod write;

pub use read::load;
pub use write::save;

pub use crate::state::State;

/// The key, in a file's metadata, of the version of our conventions for names and values.
const VERSION_KEY: &str = "gradtape.version";
const VERSION: u32 = 1;
/// The format's own limit on its header.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// An error about a file, from whatever the system or a parser reported.
fn file_error(path: &std::path::Path, problem: impl std::fmt::Display) -> crate::Error {
    crate::error::error!(File, "{}: {problem}", path.display())
}
