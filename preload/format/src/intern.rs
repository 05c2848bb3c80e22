//! The stack table as the packer keeps it: a trie, so that an event names its stack with one number.

use crate::event::{EMPTY_STACK, Frame, StackId};
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// One multiplication: the keys are the program's own addresses, not an attacker's.
#[derive(Default)]
struct WordHasher(u64);

impl WordHasher {
    #[inline(always)]
    fn mix(word: u64) -> u64 {
        word.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
    }
}

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.write_u64(byte.into());
        }
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0 = Self::mix(self.0 ^ word);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

type WordMap<K, V> = HashMap<K, V, BuildHasherDefault<WordHasher>>;

/// A node of the trie. Nodes that are made together lie together and are visited together, so following links misses
/// the cache far less than hashing does. Only children past the first few are hashed.
#[derive(Clone, Copy, Default)]
struct Links {
    frame: Frame,
    first_child: StackId,
    next_sibling: StackId,
}

const LINKED_CHILDREN: usize = 4;
/// The least and the most entries of the cache, which grows with the table so that a small process stays small.
const RECENT_CHILDREN: (usize, usize) = (1 << 10, 16 << 10);

/// A node with a hash of the frames that lead to it. A stack's hashes need no load from the table, so the look-ups of all
/// its frames can wait for memory at once.
#[derive(Clone, Copy, Default)]
pub struct PathNode {
    pub id: StackId,
    hash: u32,
}

impl PathNode {
    pub fn starting_at(id: StackId) -> Self {
        Self { id, hash: id }
    }

    /// Gives the child with this frame, whose number `find` gives by its hash.
    #[inline(always)]
    pub fn then(self, frame: Frame, find: impl FnOnce(u32) -> StackId) -> Self {
        let hash = WordHasher::mix(frame.0 ^ (u64::from(self.hash) << 24)) as u32;
        Self { id: find(hash), hash }
    }
}

pub struct Interner {
    nodes: Vec<Links>,
    /// Each node's parent. They are kept apart from the links, since they are seldom read.
    parents: Vec<StackId>,
    later_children: WordMap<(StackId, Frame), StackId>,
    /// A cache of the children that were searched for lately, each after its frame and its parent.
    recent: Vec<(u64, StackId, StackId)>,
    frames: WordMap<Frame, u32>,
}

impl Interner {
    pub fn new() -> Self {
        Self {
            nodes: vec![Links::default()],
            parents: vec![EMPTY_STACK],
            later_children: WordMap::default(),
            recent: vec![(0, EMPTY_STACK, EMPTY_STACK); RECENT_CHILDREN.0],
            frames: WordMap::default(),
        }
    }

    /// Forgets every stack, and keeps the memory for the next.
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.nodes.push(Links::default());
        self.parents.truncate(1);
        self.later_children.clear();
        self.recent.fill((0, EMPTY_STACK, EMPTY_STACK));
        self.frames.clear();
    }

    /// Gives the number of entries in hash tables, which take several times a node's memory.
    pub fn hashed(&self) -> usize {
        self.later_children.len() + self.frames.len()
    }

    pub fn next_node(&self) -> StackId {
        self.nodes.len() as StackId
    }

    pub fn next_frame(&self) -> u32 {
        self.frames.len() as u32
    }

    /// Finds a node's child. `hash` is that of the child's [`PathNode`], and only a hint.
    #[inline(always)]
    pub fn child(&mut self, parent: StackId, frame: Frame, hash: u32) -> Option<StackId> {
        let slot = hash as usize & (self.recent.len() - 1);
        match self.recent[slot] {
            (known_frame, known_parent, child @ 1..) if (known_frame, known_parent) == (frame.0, parent) => Some(child),
            _ => {
                let child = self.search(parent, frame)?;
                self.recent[slot] = (frame.0, parent, child);
                Some(child)
            }
        }
    }

    #[inline(never)]
    fn search(&self, parent: StackId, frame: Frame) -> Option<StackId> {
        let mut child = self.nodes[parent as usize].first_child;
        for _ in 0..LINKED_CHILDREN {
            if child == EMPTY_STACK {
                return None;
            }
            let links = &self.nodes[child as usize];
            if links.frame == frame {
                return Some(child);
            }
            child = links.next_sibling;
        }
        self.later_children.get(&(parent, frame)).copied()
    }

    /// Gives a stack's frames, innermost first.
    pub fn frames_of(&self, stack: StackId) -> impl Iterator<Item = Frame> {
        let nodes = std::iter::successors(Some(stack), |&node| Some(self.parents[node as usize]));
        nodes.take_while(|&node| node != EMPTY_STACK).map(|node| self.nodes[node as usize].frame)
    }

    /// Adds a child that [`Self::child`] did not find, and gives its frame's number.
    pub fn add_child(&mut self, parent: StackId, frame: Frame) -> u32 {
        let id = self.next_node();
        let first = self.nodes[parent as usize].first_child;
        let siblings = std::iter::successors(Some(first), |&child| Some(self.nodes[child as usize].next_sibling));
        if siblings.take_while(|&child| child != EMPTY_STACK).count() < LINKED_CHILDREN {
            self.nodes[parent as usize].first_child = id;
        } else {
            self.later_children.insert((parent, frame), id);
        }
        self.nodes.push(Links { frame, first_child: EMPTY_STACK, next_sibling: first });
        self.parents.push(parent);
        if self.nodes.len() > self.recent.len() && self.recent.len() < RECENT_CHILDREN.1 {
            self.recent.resize(4 * self.recent.len(), (0, EMPTY_STACK, EMPTY_STACK));
        }
        let next = self.next_frame();
        *self.frames.entry(frame).or_insert(next)
    }
}
