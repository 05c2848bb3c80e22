//! The parts that resident memory is divided into, by a reading, by a scan or by an estimate.

use serde::ser::{Serialize, Serializer};
use std::ops::{AddAssign, Index, IndexMut};

/// An owner of resident memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RssPart {
    /// The live blocks, as far as their pages are resident.
    Malloc,
    /// The rest of what the allocator has resident: headers, rounding, its tables and free memory.
    MallocOverhead,
    Mmap,
    Stack,
    /// The written pages of the modules' data.
    Static,
    /// What the process had at its fork or attach, and no other part claims.
    Inherited,
    File,
    Unexplained,
    Recorder,
}

impl RssPart {
    pub const ALL: [Self; 9] = [
        Self::Malloc,
        Self::MallocOverhead,
        Self::Mmap,
        Self::Stack,
        Self::Static,
        Self::Inherited,
        Self::File,
        Self::Unexplained,
        Self::Recorder,
    ];

    /// The name in JSON.
    pub const fn name(self) -> &'static str {
        self.words().0
    }

    /// The name in text.
    pub const fn label(self) -> &'static str {
        self.words().1
    }

    const fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Malloc => ("malloc_bytes", "malloc"),
            Self::MallocOverhead => ("malloc_overhead_bytes", "malloc overhead"),
            Self::Mmap => ("mmap_bytes", "mmap"),
            Self::Stack => ("stack_bytes", "stacks"),
            Self::Static => ("static_bytes", "static data"),
            Self::Inherited => ("inherited_bytes", "inherited"),
            Self::File => ("file_bytes", "files"),
            Self::Unexplained => ("unexplained_bytes", "unexplained"),
            Self::Recorder => ("recorder_bytes", "recorder"),
        }
    }
}

/// The bytes of each part, which add up to the RSS. Sums saturate, since a trace may claim any size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct RssShares([u64; RssPart::ALL.len()]);

impl RssShares {
    pub fn from_fn(bytes: impl Fn(RssPart) -> u64) -> Self {
        Self(RssPart::ALL.map(bytes))
    }

    pub fn total(&self) -> u64 {
        self.0.into_iter().fold(0, u64::saturating_add)
    }

    pub fn add(&mut self, part: RssPart, bytes: u64) {
        self[part] = self[part].saturating_add(bytes);
    }

    /// Moves up to so many bytes from one part to another.
    pub fn shift(&mut self, from: RssPart, to: RssPart, most_bytes: u64) {
        let bytes = most_bytes.min(self[from]);
        self[from] -= bytes;
        self.add(to, bytes);
    }

    /// Divides a total in these proportions. If there are none, it is unexplained.
    pub fn scaled_to(&self, total: u64) -> Self {
        let sum: u128 = self.0.into_iter().map(u128::from).sum();
        let mut scaled = Self::from_fn(|part| (u128::from(self[part]) * u128::from(total) / sum.max(1)) as u64);
        let largest = RssPart::ALL.into_iter().max_by_key(|&part| self[part]).filter(|_| sum != 0);
        scaled.add(largest.unwrap_or(RssPart::Unexplained), total - scaled.total());
        scaled
    }
}

impl Index<RssPart> for RssShares {
    type Output = u64;

    fn index(&self, part: RssPart) -> &u64 {
        &self.0[part as usize]
    }
}

impl IndexMut<RssPart> for RssShares {
    fn index_mut(&mut self, part: RssPart) -> &mut u64 {
        &mut self.0[part as usize]
    }
}

impl AddAssign for RssShares {
    fn add_assign(&mut self, other: Self) {
        for part in RssPart::ALL {
            self.add(part, other[part]);
        }
    }
}

impl Serialize for RssShares {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(RssPart::ALL.map(|part| (part.name(), self[part])))
    }
}
