//! The stack cache: whole stacks that a thread has had. Each entry has *checks*, the stack words that a walk would
//! read and their values. If they all hold, the thread has that stack again.
//!
//! The innermost frame picks an entry, and its checks are read from the inside out. Where one fails, the word that was
//! found picks the next entry. A hit has thus verified every word that a walk would read, but with loads that do not
//! wait for each other.

use super::previous::PreviousStack;
use super::registers::Registers;
use crate::base::arch::{ADDRESS_LIMIT, read_word};
use track_format::journal::record::REMEMBERED_STACKS;

const WORDS: usize = 12 << 10;
const BUCKETS: usize = 4096;
/// The most entries that a search tries. Each *turn* to another costs a mispredicted branch, so then a walk is cheaper.
const MOST_TURNS: usize = 6;

/// The positions of the words of an entry. A check is a value above a 16-bit distance in words from the innermost stack
/// pointer.
const KEY: usize = 0;
const FRAME_POINTER: usize = 2;
const SHAPE: usize = 3;
const CHECKS: usize = 4;

/// The value in place of a check's position when it was the frame pointer that differed.
const AT_FRAME_POINTER: u16 = u16::MAX;

// A check has 48 bits for its value, as a frame has for its address.
const _: () = assert!(ADDRESS_LIMIT >> 48 == 0);

type Key = [u64; 2];

#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct EntryInfo {
    checks: u16,
    number: u16,
    /// The chunk in which the stack was last recorded frame by frame.
    recorded_in: u32,
}

/// The position of an entry that holds.
#[derive(Clone, Copy)]
pub struct CacheHit(u16);

/// One thread's cache of whole stacks.
pub(super) struct StackCache {
    /// An entry at 0 matches no key.
    buckets: [u16; BUCKETS],
    used: usize,
    entries: usize,
    /// How the last search failed: each entry with the check that did, and the key that led nowhere.
    turns: [(u16, u16); MOST_TURNS],
    turns_taken: usize,
    missing: Key,
    words: [u64; WORDS],
}

#[inline(always)]
fn bucket([first, second]: Key) -> usize {
    ((first ^ second << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52) as usize % BUCKETS
}

impl StackCache {
    /// Makes an empty cache. It allocates, and so must run in cold work.
    pub fn new() -> Box<Self> {
        // SAFETY: it holds only integers.
        let mut cache = unsafe { Box::<Self>::new_zeroed().assume_init() };
        cache.used = CHECKS;
        cache
    }

    pub fn clear(&mut self) {
        self.buckets.fill(0);
        self.used = CHECKS;
        self.entries = 0;
        self.turns_taken = MOST_TURNS;
    }

    #[inline(always)]
    fn shape(&mut self, entry: u16) -> &mut EntryInfo {
        // SAFETY: entries lie within `words`, and a shape is one word of integers.
        unsafe { &mut *self.words.as_mut_ptr().add(usize::from(entry) + SHAPE).cast() }
    }

    #[inline(always)]
    pub fn find(&mut self, at: Registers) -> Option<CacheHit> {
        let mut key = [at.address as u64, at.stack_pointer as u64];
        for turn in 0..MOST_TURNS {
            let entry = self.buckets[bucket(key)];
            let count = usize::from(self.shape(entry).checks);
            // SAFETY: `remember` wrote the whole entry.
            let words = unsafe { self.words.get_unchecked(entry.into()..usize::from(entry) + CHECKS + count) };
            if (words[KEY] ^ key[0]) | (words[KEY + 1] ^ key[1]) != 0 {
                self.turns_taken = turn;
                self.missing = key;
                return None;
            }
            let (failed, found) = match words[FRAME_POINTER] {
                needed if needed != 0 && needed != at.frame_pointer as u64 => {
                    (AT_FRAME_POINTER, at.frame_pointer as u64)
                }
                // SAFETY: the registers are those of the stack that the checks came from.
                _ => match unsafe { first_failure(&words[CHECKS..], at.stack_pointer) } {
                    Some(failure) => failure,
                    None => return Some(CacheHit(entry)),
                },
            };
            self.turns[turn] = (entry, failed);
            // No code address has the top bit.
            key = [1 << 63 | u64::from(entry) << 16 | u64::from(failed), found];
        }
        self.turns_taken = MOST_TURNS;
        None
    }

    /// Gives the stack's number, if it has been given one in this chunk.
    #[inline(always)]
    pub fn number_in(&mut self, hit: CacheHit, chunk: u32) -> Option<u16> {
        let shape = *self.shape(hit.0);
        (shape.recorded_in == chunk).then_some(shape.number)
    }

    /// Gives the number that the stack is to have in this chunk.
    pub fn record_in(&mut self, hit: CacheHit, chunk: u32) -> u16 {
        let shape = self.shape(hit.0);
        shape.recorded_in = chunk;
        shape.number
    }

    /// Adds the stack that a walk found where the last search did not.
    pub fn remember(&mut self, stack: &PreviousStack) -> Option<CacheHit> {
        let turns = self.turns.get(..self.turns_taken).filter(|turns| turns.len() < MOST_TURNS)?;
        let (innermost, checks) = stack.proof()?;
        let start = self.used;
        if start + CHECKS + checks.len() > WORDS || self.entries == REMEMBERED_STACKS {
            self.clear();
            return None;
        }
        let (older, entry) = self.words.split_at_mut(start);
        // What the search verified on its way here needs no second look.
        let passed = |&(entry, failed): &(u16, u16)| {
            &older[usize::from(entry) + CHECKS..][..if failed == AT_FRAME_POINTER { 0 } else { failed.into() }]
        };
        let mut verified = turns.iter().flat_map(passed).peekable();
        let mut count = 0;
        for (slot, value) in checks {
            let distance = slot.wrapping_sub(innermost.stack_pointer).rotate_right(3);
            if distance >> 16 | value >> 48 != 0 {
                return None;
            }
            let check = (value << 16 | distance) as u64;
            if verified.next_if(|&&next| next == check).is_none() {
                entry[CHECKS + count] = check;
                count += 1;
            }
        }
        entry[KEY..KEY + 2].copy_from_slice(&self.missing);
        entry[FRAME_POINTER] = if innermost.needs_frame_pointer {
            std::num::NonZero::new(innermost.frame_pointer as u64)?.get()
        } else {
            0
        };
        *self.shape(start as u16) = EntryInfo { checks: count as u16, number: self.entries as u16, recorded_in: 0 };
        self.buckets[bucket(self.missing)] = start as u16;
        self.used = start + CHECKS + count;
        self.entries += 1;
        Some(CacheHit(start as u16))
    }
}

/// Gives the position of the first check that fails, and the word that is there.
///
/// # Safety
/// Each word is readable if the checks before it hold.
#[inline(always)]
unsafe fn first_failure(checks: &[u64], stack_pointer: usize) -> Option<(u16, u64)> {
    let failure = |check: &u64| {
        // SAFETY: by the caller.
        let found = unsafe { read_word(stack_pointer + usize::from(*check as u16) * 8) } as u64;
        (found != check >> 16).then(|| (((&raw const *check).addr() - checks.as_ptr().addr()) as u16 / 8, found))
    };
    let (groups, rest) = checks.as_chunks::<4>();
    groups.iter().find_map(|group| group.iter().find_map(failure)).or_else(|| rest.iter().find_map(failure))
}
