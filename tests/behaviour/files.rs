//! Safetensors files: what is saved comes back, and what is damaged is an error.

use std::path::Path;

use gradtape::ErrorKind;
use gradtape::io::{self, State};
use gradtape::prelude::*;
use serde_json::json;

use crate::harness::{DTYPES, assert_fails, values};

statements! {
    on_each_device: every_dtype_and_layout_comes_back;
    once:
        dtypes_that_we_lack_are_widened_or_named,
        a_file_cut_short_anywhere_is_an_error,
        a_lying_header_is_refused_before_anything_is_allocated,
        a_newer_format_is_refused,
        shards_load_through_their_index,
        a_failed_save_leaves_nothing_behind;
}

fn write(path: &Path, header: &serde_json::Value, data: &[u8]) {
    let header = header.to_string();
    std::fs::write(path, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat())
        .unwrap();
}

fn load_one(dtype: &str, count: u64, bytes: u64, data: &[u8]) -> Result<Tensor> {
    let file = tempfile::NamedTempFile::new().unwrap();
    write(
        file.path(),
        &json!({ "x": { "dtype": dtype, "shape": [count], "data_offsets": [0, bytes] } }),
        data,
    );
    Ok(io::load(file.path())?.get("x").unwrap().clone())
}

fn every_dtype_and_layout_comes_back(device: Device) -> Result<()> {
    let (file, mut state) = (tempfile::NamedTempFile::new().unwrap(), State::new());
    for dtype in DTYPES {
        let x = Tensor::arange(0..20_003, device).to(dtype);
        for (layout, x) in [
            ("long", x.clone()),
            ("strided", x.narrow(0, 0, 6).view([2, 3]).t()),
            ("one", x.at(ix![7])),
            ("none", x.narrow(0, 0, 0)),
        ] {
            state.insert(format!("{dtype} \"{layout}\"\n"), &x);
        }
    }
    io::save(file.path(), &state)?;
    let describe = |state: &State| {
        Vec::from_iter(
            state
                .iter()
                .map(|(name, x)| (name.to_owned(), x.dtype(), x.shape().to_vec(), values(x))),
        )
    };
    assert!(describe(&io::load(file.path())?) == describe(&state));
    Ok(())
}

fn dtypes_that_we_lack_are_widened_or_named() -> Result<()> {
    assert_eq!(values(&load_one("I8", 2, 2, &[0xff, 5])?), [-1.0, 5.0]);
    assert_eq!(values(&load_one("U32", 1, 4, &[0xff; 4])?), [f64::from(u32::MAX)]);
    assert_eq!(
        values(&load_one("F8_E4M3", 3, 3, &[0x7e, 0xb8, 0x01])?),
        [448.0, -1.0, 1.0 / 512.0]
    );
    assert_eq!(values(&load_one("F8_E5M2", 1, 1, &[0x7b])?), [57344.0]);
    assert_fails(load_one("U64", 1, 8, &[0; 8]), ErrorKind::File, &["`x`", "U64"]);
    Ok(())
}

fn a_file_cut_short_anywhere_is_an_error() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    io::save(file.path(), &State::from_iter([("x", Tensor::new([1.0, 2.0]))]))?;
    let whole = std::fs::read(file.path()).unwrap();
    for len in 0..whole.len() {
        std::fs::write(file.path(), &whole[..len]).unwrap();
        assert_fails(io::load(file.path()), ErrorKind::File, &["load: ", "cut short"]);
    }
    Ok(())
}

fn a_lying_header_is_refused_before_anything_is_allocated() -> Result<()> {
    assert_fails(
        load_one("F32", 1 << 40, 4 << 40, &[0; 4]),
        ErrorKind::File,
        &["4398046511104", "4 follow"],
    );
    assert_fails(load_one("F32", 1 << 40, 4, &[0; 4]), ErrorKind::File, &["damaged"]);
    assert_fails(load_one("F32", u64::MAX, 4, &[0; 4]), ErrorKind::File, &["damaged"]);
    Ok(())
}

fn a_newer_format_is_refused() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    write(file.path(), &json!({ "__metadata__": { "gradtape.version": "2" } }), &[]);
    assert_fails(io::load(file.path()), ErrorKind::File, &["version 2", "upgrade"]);
    Ok(())
}

fn shards_load_through_their_index() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    for (file, name, value) in [("1.safetensors", "a", 1), ("2.safetensors", "b", 2)] {
        io::save(folder.path().join(file), &State::from_iter([(name, Tensor::new(value))]))?;
    }
    let load_with = |map| {
        let index = folder.path().join("model.safetensors.index.json");
        std::fs::write(&index, json!({ "weight_map": map }).to_string()).unwrap();
        io::load(index)
    };
    let state = load_with(json!({ "a": "1.safetensors", "b": "2.safetensors" }))?;
    assert_eq!(Vec::from_iter(state.iter().flat_map(|(_, x)| values(x))), [1.0, 2.0]);
    assert_fails(
        load_with(json!({ "b": "1.safetensors" })),
        ErrorKind::File,
        &["`b`", "1.safetensors"],
    );
    assert_fails(
        load_with(json!({ "a": "inner/1.safetensors" })),
        ErrorKind::File,
        &["another folder"],
    );
    Ok(())
}

fn a_failed_save_leaves_nothing_behind() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, small) = (folder.path().join("model.safetensors"), Tensor::new([1.0]));
    io::save(&path, &State::from_iter([("x", &small)]))?;
    assert_fails(
        io::save(&path, &State::from_iter([("x", small.expand(1u64 << 56))])),
        ErrorKind::OutOfMemory,
        &["save"],
    );
    assert_eq!(values(io::load(&path)?.get("x").unwrap()), [1.0]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    Ok(())
}
