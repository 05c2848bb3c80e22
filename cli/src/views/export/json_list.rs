//! JSON arrays that are too long to hold in memory.

use serde::{Serialize, Serializer};
use std::io::{self, Write};

/// Writes a JSON array without holding it.
pub fn write_json_list<T: Serialize>(out: &mut dyn Write, items: impl Iterator<Item = T>) -> io::Result<()> {
    Ok(serde_json::Serializer::new(out).collect_seq(items)?)
}
