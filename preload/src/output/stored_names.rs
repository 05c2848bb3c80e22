//! The function names that the recorder itself stores in the trace, for modules whose files may not last.

use std::collections::BTreeMap;
use track_format::symbols::{Entry, Place, Symbols};

/// So many names are written as they come, which a crash then cannot lose. Later ones wait to share a member.
const WRITTEN_AT_ONCE: usize = 64;
const MOST_WAITING_BYTES: usize = 256 << 10;

/// A module's path, build id, size and modification time.
type ModuleKey = (Vec<u8>, Vec<u8>, u64, u64);

/// The names that wait to be written.
#[derive(Default)]
pub struct StoredNames {
    waiting: BTreeMap<ModuleKey, Vec<(u64, String)>>,
    waiting_bytes: usize,
    count: usize,
}

impl StoredNames {
    /// Takes the symbol at an address of a module's file, and tells whether it is time to write.
    pub fn add(&mut self, module: &track_format::note::Module, address: u64, symbol: &[u8]) -> bool {
        let key = (module.path.to_vec(), module.build_id.to_vec(), module.file_size, module.modified_ns);
        self.waiting.entry(key).or_default().push((address, String::from_utf8_lossy(symbol).into_owned()));
        self.waiting_bytes += symbol.len();
        self.count += 1;
        self.count <= WRITTEN_AT_ONCE || self.waiting_bytes >= MOST_WAITING_BYTES
    }

    /// Gives the bodies of members for all that waits.
    pub fn take_bodies(&mut self) -> Vec<Vec<u8>> {
        self.waiting_bytes = 0;
        let mut bodies = Vec::new();
        for ((path, build_id, file_size, modified_ns), names) in &std::mem::take(&mut self.waiting) {
            let mut symbols =
                Symbols { path, build_id, file_size: *file_size, modified_ns: *modified_ns, ..Symbols::default() };
            for (address, name) in names {
                symbols.texts.push(name);
                let place = Place { function: symbols.texts.len() as u32, file: 0, line: 0 };
                symbols.entries.push(Entry { address: *address, places: vec![place] });
            }
            bodies.push(symbols.encode_raw());
        }
        bodies
    }
}
