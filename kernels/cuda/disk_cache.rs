//! Compiled kernels, kept between runs. Whatever goes wrong here costs only a compilation.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, fs, process};

use twox_hash::XxHash3_128;

static FOLDER: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| match env::var_os("GRADTAPE_KERNEL_CACHE") {
        Some(folder) if folder == "off" => None,
        Some(folder) if !folder.is_empty() => Some(folder.into()),
        _ => Some(dirs::cache_dir()?.join("gradtape").join("kernels")),
    });

/// The file of one kernel: its image, then a checksum, since a damaged image can crash the driver.
pub struct Slot {
    path: Option<PathBuf>,
    key: u128,
}

impl Slot {
    /// `recipe` is everything that decides the image.
    pub fn new(recipe: &str) -> Self {
        let key = XxHash3_128::oneshot(recipe.as_bytes());
        Self { path: FOLDER.as_ref().map(|folder| folder.join(format!("{key:032x}"))), key }
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let file = fs::read(self.path.as_ref()?).ok()?;
        let (image, checksum) = file.split_last_chunk()?;
        (*checksum == self.checksum(image)).then(|| image.to_vec())
    }

    /// Other processes see the whole file or none of it.
    pub fn write(&self, image: &[u8]) {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let Some(path) = &self.path else { return };
        let draft =
            path.with_extension(format!("{}-{}", process::id(), DRAFTS.fetch_add(1, Relaxed)));
        let written = (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(&draft, [image, &self.checksum(image)].concat()))
            .and_then(|()| fs::rename(&draft, path));
        if written.is_err() {
            _ = fs::remove_file(draft);
        }
    }

    fn checksum(&self, image: &[u8]) -> [u8; 16] {
        (XxHash3_128::oneshot(image) ^ self.key).to_le_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_intact_file_is_read() {
        let path = env::temp_dir().join(format!("gradtape-slot-{}", process::id()));
        let slot = Slot { path: Some(path.clone()), key: 1 };
        slot.write(b"an image");
        assert_eq!(slot.read().unwrap(), b"an image");
        assert_eq!(Slot { path: Some(path.clone()), key: 2 }.read(), None);

        let file = fs::read(&path).unwrap();
        for damaged in [&file[1..], &file[..file.len() - 1], &[]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(slot.read(), None);
        }
        fs::remove_file(path).unwrap();
    }
}
