//! The downloaded files, laid out as elfutils does. An empty file says that no server had the build id.

use super::server::{Body, Failure};
use crate::symbols::elf::{Elf, hex};
use anyhow::anyhow;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// For how long a miss is remembered, unless the cache's file `cache_miss_s` says otherwise.
const DEFAULT_MISS_SECONDS: u64 = 600;

pub(super) struct Cache(PathBuf);

impl Cache {
    pub fn locate(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let in_folder = |name, rest| variable(name).map(|folder| Path::new(&folder).join(rest));
        let folder = (in_folder("DEBUGINFOD_CACHE_PATH", ""))
            .or_else(|| in_folder("HOME", ".debuginfod_client_cache").filter(|older| older.is_dir()))
            .or_else(|| in_folder("XDG_CACHE_HOME", "debuginfod_client"))
            .or_else(|| Some(std::env::home_dir()?.join(".cache/debuginfod_client")))?;
        Some(Self(folder))
    }

    fn path(&self, build_id: &[u8]) -> PathBuf {
        self.0.join(hex(build_id)).join("debuginfo")
    }

    pub fn open(&self, build_id: &[u8]) -> Option<Elf> {
        Elf::open(&self.path(build_id)).filter(|elf| elf.build_id() == build_id)
    }

    pub fn is_recent_miss(&self, build_id: &[u8]) -> bool {
        let miss = self.path(build_id).metadata().ok().filter(|file| file.len() == 0);
        let Some(age) = miss.and_then(|file| file.modified().ok()?.elapsed().ok()) else { return false };
        let seconds = fs::read_to_string(self.0.join("cache_miss_s")).ok().and_then(|text| text.trim().parse().ok());
        age.as_secs() < seconds.unwrap_or(DEFAULT_MISS_SECONDS)
    }

    /// Failing to note the miss only costs another request.
    pub fn note_miss(&self, build_id: &[u8]) {
        if let Ok(file) = self.new_file(build_id) {
            _ = file.persist(self.path(build_id));
        }
    }

    /// Keeps a file, if it is whole and has this build id.
    pub fn store(&self, build_id: &[u8], mut body: Body) -> Result<(), Failure> {
        let unwritable = |error: io::Error| Failure::Lasting(anyhow!("cannot write in {}: {error}", self.0.display()));
        let (mut file, mut buffer) = (self.new_file(build_id).map_err(unwritable)?, vec![0; 1 << 16]);
        while let count @ 1.. = body.read(&mut buffer)? {
            file.write_all(&buffer[..count]).map_err(unwritable)?;
        }
        if Elf::open(file.path()).is_none_or(|elf| elf.build_id() != build_id) {
            return Err(Failure::Lasting(anyhow!("what it sent does not have the build id {}", hex(build_id))));
        }
        file.persist(self.path(build_id)).map(drop).map_err(|refusal| unwritable(refusal.error))
    }

    /// A file takes its real name only once it is whole, so that other processes never read a part.
    fn new_file(&self, build_id: &[u8]) -> io::Result<NamedTempFile> {
        let folder = self.0.join(hex(build_id));
        fs::create_dir_all(&folder)?;
        NamedTempFile::new_in(folder)
    }
}
