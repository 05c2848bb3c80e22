//! What a recording says about CPython, beyond the [names](crate::named_frame) of its frames.

use crate::event::{HeapId, ModuleId};
use serde::{Deserialize, Serialize};

/// The name of the heap that has the interpreter's small objects.
pub const OBJECT_HEAP: &str = "python";

/// How much of a Python program is recorded: the value of `TRACK_PYTHON`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PythonDetail {
    #[default]
    Frames,
    Objects,
    Off,
}

impl PythonDetail {
    pub fn name(self) -> &'static str {
        match self {
            Self::Frames => "frames",
            Self::Objects => "objects",
            Self::Off => "off",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Frames, Self::Objects, Self::Off].into_iter().find(|detail| detail.name() == name)
    }
}

/// A fact about a process's interpreter. Variants are only ever appended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PythonNote<'a> {
    /// This module holds the interpreter, whose frames are in the stacks.
    Interpreter { module: ModuleId },
    /// This heap has the objects. It also gets the frees of blocks that were never in it.
    Objects { heap: HeapId },
    /// The recorder does not know this version, or does not find its structures as it expects them.
    Unreadable { version: &'a [u8] },
}
