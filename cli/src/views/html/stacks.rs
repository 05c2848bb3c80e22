//! A sheet's own tree of stacks, with one frame in each node and each string kept once.

use crate::excerpts::Place;
use hashbrown::HashMap;
use serde::Serialize;
use std::sync::Arc;

pub const ROOT: u32 = 0;
pub const OTHER: &str = "(other)";

#[derive(Default)]
pub struct Frame<'a> {
    pub name: &'a str,
    pub full: &'a str,
    pub file: &'a str,
    pub module: &'a str,
    pub site: &'a str,
    pub line: Option<u32>,
    pub inlined: bool,
    pub plumbing: bool,
    pub stand_in: bool,
}

#[derive(Serialize)]
pub struct Stacks {
    strings: Vec<String>,
    frames: Vec<[u32; 7]>,
    back: Vec<u32>,
    frame: Vec<u32>,
    #[serde(skip)]
    known_strings: HashMap<String, u32>,
    #[serde(skip)]
    known_frames: HashMap<[u32; 7], u32>,
    #[serde(skip)]
    known_nodes: HashMap<(u32, u32), u32>,
}

impl Stacks {
    pub fn new() -> Self {
        let (strings, frames, known_strings, known_frames, known_nodes) = Default::default();
        Self { strings, frames, back: vec![0], frame: vec![0], known_strings, known_frames, known_nodes }
    }

    pub fn node_count(&self) -> usize {
        self.back.len()
    }

    fn string(&mut self, text: &str) -> u32 {
        *self.known_strings.entry_ref(text).or_insert_with(|| {
            self.strings.push(text.into());
            self.strings.len() as u32 - 1
        })
    }

    pub fn frame(&mut self, frame: &Frame) -> u32 {
        let [name, full, file, module, site] =
            [frame.name, frame.full, frame.file, frame.module, frame.site].map(|text| self.string(text));
        let flags = u32::from(frame.inlined) | u32::from(frame.plumbing) << 1 | u32::from(frame.stand_in) << 2;
        let packed = [name, full, file, module, site, frame.line.unwrap_or(0), flags];
        *self.known_frames.entry(packed).or_insert_with(|| {
            self.frames.push(packed);
            self.frames.len() as u32 - 1
        })
    }

    /// A frame that is no code.
    pub fn stand_in(&mut self, name: &str, site: &str) -> u32 {
        self.frame(&Frame { name, site, stand_in: true, ..Frame::default() })
    }

    pub fn child(&mut self, parent: u32, frame: u32) -> u32 {
        *self.known_nodes.entry((parent, frame)).or_insert_with(|| {
            let node = self.back.len() as u32;
            self.back.push(node - parent);
            self.frame.push(frame);
            node
        })
    }

    /// Each with the id of the site that it would be.
    pub fn places(&self) -> impl Iterator<Item = (Place, &str)> {
        let text = |position: u32| &self.strings[position as usize];
        let places = self
            .frames
            .iter()
            .map(move |&[_, _, file, _, site, line, _]| ((Arc::from(&**text(file)), line), &**text(site)));
        places.filter(|((file, line), _): &(Place, _)| !file.is_empty() && *line != 0)
    }
}
