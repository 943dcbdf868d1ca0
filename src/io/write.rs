//! Saving.

use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};

use super::elements::{encode, stored_as};
use super::{MAX_HEADER_BYTES, State, VERSION, VERSION_KEY, atomic, file_error};
use crate::error::{Result, ensure, op};

/// Writes tensors, from any devices, as one safetensors file.
///
/// The file is replaced atomically: if the process is killed at any moment, or the disk is full,
/// the old file or the new one is there, whole.
pub fn save(path: impl AsRef<Path>, state: &State) -> Result<()> {
    op("save", || write(path.as_ref(), state))
}

fn write(path: &Path, state: &State) -> Result<()> {
    ensure!(
        state.get("__metadata__").is_none(),
        Argument,
        "safetensors reserves the name `__metadata__`; use another"
    );
    // Wide dtypes first, so that every tensor is aligned for readers that map the file.
    let mut tensors: Vec<_> = state.iter().collect();
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size()));
    let mut end = 0usize;
    let entries = tensors.iter().map(|&(name, tensor)| {
        let start = end;
        end = end.saturating_add(tensor.numel() * tensor.dtype().size());
        let (dtype, shape) = (stored_as(tensor.dtype()), tensor.shape().to_vec());
        (name.to_owned(), TensorInfo { dtype, shape, data_offsets: (start, end) })
    });
    let notes = [(VERSION_KEY.to_owned(), VERSION.to_string())].into();
    let metadata =
        Metadata::new(Some(notes), entries.collect()).map_err(|error| file_error(path, error))?;
    let mut header = serde_json::to_vec(&metadata).map_err(|error| file_error(path, error))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let len = header.len() as u64;
    ensure!(
        len <= MAX_HEADER_BYTES,
        Argument,
        "the names and shapes take {len} bytes, and a file holds {MAX_HEADER_BYTES}; save fewer tensors in each"
    );

    let failed = |error| file_error(path, format_args!("{error}; any earlier file is unchanged"));
    atomic::replace(path, |writer| {
        writer
            .write_all(&len.to_le_bytes())
            .and_then(|()| writer.write_all(&header))
            .map_err(failed)?;
        tensors.iter().try_for_each(|(_, tensor)| encode(tensor, writer)?.map_err(failed))
    })
}
