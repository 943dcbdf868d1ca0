//! Replacing a file so that a crash at any moment leaves the old one or the new one, whole.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use super::file_error;
use crate::Result;

pub(super) fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = |error| file_error(path, format_args!("{error}; any earlier file is unchanged"));
    let folder = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    // Opened as any new file is, since a temporary one would be readable by its owner alone.
    let mut builder = tempfile::Builder::new();
    let draft = builder
        .prefix(".saving-")
        .make_in(folder, |name| File::create_new(name))
        .map_err(failed)?;
    let mut writer = BufWriter::new(draft.as_file());
    fill(&mut writer)?;
    writer.flush().and_then(|()| draft.as_file().sync_all()).map_err(failed)?;
    drop(writer);
    draft.persist(path).map(drop).map_err(|refusal| failed(refusal.error))
}
