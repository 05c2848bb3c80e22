//! A page's own tree of stacks, in which each string is kept once.

use crate::symbols::excerpts::SourceLine;
use crate::views::frame_tree::{FrameTree, LabelId, PathId};
use hashbrown::HashMap;
use serde::ser::{Serialize, SerializeStruct, Serializer};
use std::sync::Arc;

pub const OTHER: &str = "(other)";

#[derive(Default)]
pub struct PageFrame<'a> {
    pub name: &'a str,
    pub full: &'a str,
    pub file: &'a str,
    pub module: &'a str,
    pub site: &'a str,
    /// Empty for compiled code.
    pub language: &'a str,
    pub line: Option<u32>,
    pub inlined: bool,
    pub plumbing: bool,
    pub stand_in: bool,
    pub own: bool,
    pub guessed: bool,
    /// It is folded with its like, as in the text report.
    pub foreign: bool,
    /// The library, package or crate that a foreign frame is of, if that is known.
    pub dependency: &'a str,
}

/// A frame as the script gets it: the positions of its five strings, its line, its flags, and the positions of its
/// language and its dependency.
type PackedFrame = [u32; 9];

pub struct PageStacks {
    strings: Vec<String>,
    known_strings: HashMap<String, u32>,
    tree: FrameTree<PackedFrame>,
}

impl Serialize for PageStacks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nodes = 0..self.node_count() as PathId;
        // The distance to a parent is mostly small, and so compresses better than its number.
        let back: Vec<_> = nodes.clone().map(|node| node - self.tree.parent(node)).collect();
        let frame: Vec<_> = nodes.map(|node| self.tree.label_id(node)).collect();
        let mut fields = serializer.serialize_struct("PageStacks", 4)?;
        fields.serialize_field("strings", &self.strings)?;
        fields.serialize_field("frames", self.tree.labels())?;
        fields.serialize_field("back", &back)?;
        fields.serialize_field("frame", &frame)?;
        fields.end()
    }
}

impl PageStacks {
    pub fn new() -> Self {
        Self { strings: Vec::new(), known_strings: HashMap::new(), tree: FrameTree::new() }
    }

    pub fn node_count(&self) -> usize {
        self.tree.node_count()
    }

    fn string(&mut self, text: &str) -> u32 {
        *self.known_strings.entry_ref(text).or_insert_with(|| {
            self.strings.push(text.into());
            self.strings.len() as u32 - 1
        })
    }

    pub fn frame(&mut self, frame: &PageFrame) -> LabelId {
        let [name, full, file, module, site, language, dependency] =
            [frame.name, frame.full, frame.file, frame.module, frame.site, frame.language, frame.dependency]
                .map(|text| self.string(text));
        let flags = u32::from(frame.inlined)
            | u32::from(frame.plumbing) << 1
            | u32::from(frame.stand_in) << 2
            | u32::from(frame.own) << 3
            | u32::from(frame.guessed) << 4
            | u32::from(frame.foreign) << 5;
        self.tree.intern([name, full, file, module, site, frame.line.unwrap_or(0), flags, language, dependency])
    }

    /// Adds a frame that stands for something other than code.
    pub fn stand_in(&mut self, name: &str, site: &str) -> LabelId {
        self.frame(&PageFrame { name, site, stand_in: true, ..PageFrame::default() })
    }

    pub fn child(&mut self, parent: PathId, frame: LabelId) -> PathId {
        self.tree.child(parent, frame)
    }

    /// The source line of each frame that has one, with the id that the frame would have as a site.
    pub fn places(&self) -> impl Iterator<Item = (SourceLine, &str)> {
        let text = |position: u32| &self.strings[position as usize];
        let places = self
            .tree
            .labels()
            .iter()
            .map(move |&[_, _, file, _, site, line, ..]| ((Arc::from(&**text(file)), line), &**text(site)));
        places.filter(|((file, line), _): &(SourceLine, _)| !file.is_empty() && *line != 0)
    }
}
