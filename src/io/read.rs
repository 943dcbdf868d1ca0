//! Loading.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use safetensors::tensor::Metadata;

use super::elements::decoder;
use super::{MAX_HEADER_BYTES, State, VERSION, VERSION_KEY, file_error};
use crate::error::{Result, op};
use crate::layout::check_shape;

/// Reads a safetensors file, or all the shards that a `.json` index names, into CPU tensors.
///
/// `i8`, `i16` and `u16` become `i32`, `u32` becomes `i64`, and 8-bit floats (E4M3, E5M2) become
/// `f16`. Any other dtype that we lack is an error. Sizes are checked against the file's before
/// anything is allocated.
pub fn load(path: impl AsRef<Path>) -> Result<State> {
    let path = path.as_ref();
    let is_index = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    op("load", || if is_index { read_shards(path) } else { read_file(path) })
}

fn read_shards(path: &Path) -> Result<State> {
    let text = std::fs::read(path).map_err(|error| file_error(path, error))?;
    let index: serde_json::Value =
        serde_json::from_slice(&text).map_err(|error| file_error(path, error))?;
    let no_map = || {
        file_error(
            path,
            "it has no `weight_map` from names to files; use a model's `.safetensors.index.json`",
        )
    };
    let entries = index["weight_map"].as_object().ok_or_else(no_map)?;
    let shards: BTreeSet<&str> =
        entries.values().map(|shard| shard.as_str().ok_or_else(no_map)).collect::<Result<_>>()?;

    let mut state = State::new();
    for shard in shards {
        if Path::new(shard).file_name().is_none_or(|name| name != shard) {
            return Err(file_error(
                path,
                format_args!(
                    "the shard {shard:?} is in another folder; keep shards beside their index"
                ),
            ));
        }
        for (name, tensor) in read_file(&path.with_file_name(shard))?.iter() {
            if entries.get(name).is_some_and(|listed| listed == shard) {
                state.insert(name, tensor);
            }
        }
    }
    match entries.iter().find(|(name, _)| state.get(name).is_none()) {
        Some((name, shard)) => Err(file_error(
            path,
            format_args!(
                "`{name}` is not in {shard}; get the index and its shards from one source"
            ),
        )),
        None => Ok(state),
    }
}

fn read_file(path: &Path) -> Result<State> {
    let file = File::open(path).map_err(|error| file_error(path, error))?;
    let size = file.metadata().map_err(|error| file_error(path, error))?.len();
    let mut reader = BufReader::new(file);
    let header = read_header(&mut reader, size).map_err(|problem| {
        file_error(
            path,
            format_args!("{problem}; it is not a safetensors file, or is damaged or cut short"),
        )
    })?;
    let version = header.metadata().as_ref().and_then(|notes| notes.get(VERSION_KEY));
    if let Some(version) =
        version.filter(|version| !version.parse().is_ok_and(|number: u32| number <= VERSION))
    {
        return Err(file_error(
            path,
            format_args!(
                "it has format version {version}, and this gradtape reads up to {VERSION}; upgrade gradtape"
            ),
        ));
    }

    let (mut state, mut plan) = (State::new(), Vec::new());
    for name in header.offset_keys() {
        let Some(info) = header.info(&name) else { continue };
        let unusable = || {
            file_error(
                path,
                format_args!(
                    "`{name}` is {}, which no dtype here holds exactly; convert it before saving",
                    info.dtype
                ),
            )
        };
        check_shape(&info.shape)?;
        plan.push((decoder(info.dtype).ok_or_else(unusable)?, &info.shape, name));
    }
    for (decode, shape, name) in plan {
        state.insert(name, &decode(&mut reader, shape)?.map_err(|error| file_error(path, error))?);
    }
    Ok(state)
}

/// The parser checks that the tensors follow each other, and that their shapes fit their bytes.
fn read_header(
    reader: &mut impl Read,
    file_size: u64,
) -> Result<Metadata, Box<dyn std::error::Error>> {
    let mut len = [0; 8];
    reader.read_exact(&mut len).map_err(|_| format!("it has only {file_size} bytes"))?;
    let (len, rest) = (u64::from_le_bytes(len), file_size.saturating_sub(8));
    if len > rest.min(MAX_HEADER_BYTES) {
        return Err(format!("its header claims {len} bytes, in a file of {file_size}").into());
    }
    let header: Metadata = serde_json::from_reader(reader.take(len))?;
    match (header.data_len() as u64, rest - len) {
        (claimed, present) if claimed == present => Ok(header),
        (claimed, present) => {
            Err(format!("its header describes {claimed} bytes of tensors, but {present} follow")
                .into())
        }
    }
}
