//! Code objects: what one says about a frame, and noticing that one is freed, since its address is then used again.

use super::interpreter::{Interpreter, function};
use super::layout::Layout;
use super::lines::LineFormat;
use super::memory::KnownPages;
use super::walk::RawFrame;
use crate::base::cold::cold;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};

/// The most bytes that are kept of a function's name, and of its name and its file's together.
const MOST_NAME_BYTES: usize = 512;
pub const MOST_TEXT_BYTES: usize = track_format::note::MAX_TEXT;
const MOST_TABLE_BYTES: usize = 64 << 20;

/// Offsets from the end of an object's header: of its length, of a type's name and deallocator, of the contents of
/// bytes, and of a string's state.
const LENGTH: usize = 0;
const TYPE_NAME: usize = 8;
const DEALLOCATOR: usize = 32;
const CONTENTS: usize = 16;
const STATE: usize = 16;
/// The offset of the entries in the array of a code object's copies.
const COPIES: usize = 8;

/// How often a code object has been freed: at any address, and at those of each hash.
static FREED: AtomicU64 = AtomicU64::new(0);
static FREED_AT: [AtomicU32; 4096] = [const { AtomicU32::new(0) }; 4096];
static REAL_DEALLOCATOR: AtomicUsize = AtomicUsize::new(0);

/// Gives a number that changes whenever a code object is freed.
#[inline(always)]
pub fn frees() -> u64 {
    FREED.load(Ordering::Relaxed)
}

#[inline(always)]
fn frees_at(code: usize) -> &'static AtomicU32 {
    &FREED_AT[code.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52]
}

/// Gives a number that differs for each code object that has had this address.
#[inline(always)]
pub fn generation(code: usize) -> u32 {
    frees_at(code).load(Ordering::Relaxed)
}

/// Stands in for the deallocator of code objects. The allocator orders the counts before the address's next use.
extern "C" fn deallocate(code: usize) {
    frees_at(code).fetch_add(1, Ordering::Relaxed);
    FREED.fetch_add(1, Ordering::Relaxed);
    // SAFETY: it was stored before this function took its place.
    unsafe { function::<extern "C" fn(usize)>(REAL_DEALLOCATOR.load(Ordering::Acquire))(code) }
}

/// A line of Python.
pub struct Place<'a> {
    pub function: &'a [u8],
    pub file: &'a [u8],
    pub line: Option<u32>,
}

/// Why a frame has no [`Place`].
pub enum NoPlace {
    /// The function is still in its prologue, and so a traceback would not show it either.
    NotBegun,
    /// Its code is being freed. Only 3.11.0 does that before it unlinks the frame.
    Ended,
    Unreadable,
}

pub struct CodeReader<'a> {
    pub interpreter: &'a Interpreter,
    pub layout: &'a Layout,
    pub pages: &'a mut KnownPages,
}

impl CodeReader<'_> {
    /// Gives the place of one of the calling thread's frames. Its texts are put in `room`.
    pub fn place<'a>(&mut self, frame: &RawFrame, room: &'a mut [u8; MOST_TEXT_BYTES]) -> Result<Place<'a>, NoPlace> {
        self.watch_frees(frame.code).ok_or(NoPlace::Unreadable)?;
        // In a header of two words, the first counts the references.
        if self.layout.header == 16 && self.pages.read(frame.code, 0) == Some(0_usize) {
            return Err(NoPlace::Ended);
        }
        let offset = self.offset(frame).ok_or(NoPlace::Unreadable)?.ok_or(NoPlace::NotBegun)?;
        self.place_at(frame.code, offset, room).ok_or(NoPlace::Unreadable)
    }

    /// Checks that this is a code object, and makes sure that the freeing of all of them is noticed.
    fn watch_frees(&mut self, code: usize) -> Option<()> {
        let header = self.layout.header;
        let code_type = self.type_named(code, b"code\0")?;
        let ours = deallocate as *const () as usize;
        if self.pages.read::<usize>(code_type, header + DEALLOCATOR)? != ours {
            // SAFETY: the word was just read. The type is a variable of the interpreter's, which writes to it too.
            let slot = unsafe { AtomicUsize::from_ptr((code_type + header + DEALLOCATOR) as *mut usize) };
            cold(|_| {
                // Another tool's function that has come later still calls this one.
                let found = slot.load(Ordering::Relaxed);
                if REAL_DEALLOCATOR.load(Ordering::Relaxed) == 0 || self.interpreter.addresses.contains(&found) {
                    REAL_DEALLOCATOR.store(found, Ordering::Release);
                    slot.store(ours, Ordering::Release);
                }
            })?;
        }
        Some(())
    }

    /// Gives an object's type, if it has this name.
    fn type_named(&mut self, object: usize, name: &[u8]) -> Option<usize> {
        let found = self.pages.read(object, self.layout.header - 8)?;
        let text = self.pages.read(found, self.layout.header + TYPE_NAME)?;
        (self.pages.bytes(text, name.len())? == name).then_some(found)
    }

    /// Gives the distance in bytes of a frame's instruction from the first, unless it is in the prologue.
    fn offset(&mut self, frame: &RawFrame) -> Option<Option<usize>> {
        let code = self.layout.code;
        // Before 3.11 the low half of the word is a position, which is -1 at first.
        let position = (frame.instruction as i32).max(0) as usize;
        match code.line_format {
            LineFormat::Starts => return Some(Some(position)),
            LineFormat::Ranges => return Some(Some(2 * position)),
            LineFormat::Locations => {}
        }
        let mut start = frame.code + code.bytecode;
        if let Some(copies) = code.copies
            && let copy @ 1.. = self.pages.read::<u32>(frame.address, self.layout.frame.copy)?
        {
            let copies: usize = self.pages.read(frame.code, copies)?;
            start = self.pages.read(copies.wrapping_add(8 * copy as usize), COPIES)?;
        }
        let prologue = 2 * self.pages.read::<u32>(frame.code, code.prologue_end)? as usize;
        Some(frame.instruction.checked_sub(start).filter(|&offset| offset >= prologue))
    }

    fn place_at<'a>(&mut self, code: usize, offset: usize, room: &'a mut [u8; MOST_TEXT_BYTES]) -> Option<Place<'a>> {
        let Layout { code: layout, header, .. } = *self.layout;
        let table = self.pages.read(code, layout.line_table)?;
        self.type_named(table, b"bytes\0")?;
        let length = self.pages.read(table, header + LENGTH).filter(|&length| length <= MOST_TABLE_BYTES)?;
        let table = self.pages.bytes(table + header + CONTENTS, length)?;
        let line = layout.line_format.line(table, self.pages.read(code, layout.first_line)?, offset);
        let (function, file) = room.split_at_mut(MOST_NAME_BYTES);
        Some(Place {
            function: self.text(code, layout.name, function)?,
            file: self.text(code, layout.file, file)?,
            line,
        })
    }

    /// Copies the string that a field of a code object points to, as UTF-8 and as far as there is room.
    fn text<'a>(&mut self, code: usize, field: usize, room: &'a mut [u8]) -> Option<&'a [u8]> {
        const COMPACT: u32 = 8;
        const ASCII: u32 = 16;
        let Layout { header, kind_shift, string_fields, .. } = *self.layout;
        let string = self.pages.read(code, field)?;
        let state = self.pages.read::<u32>(string, header + STATE)? >> kind_shift;
        let width = Some(state as usize & 7).filter(|width| width.is_power_of_two())?;
        let start = match (state & COMPACT != 0, state & ASCII != 0) {
            (true, true) => string + header + string_fields[0],
            (true, false) => string + header + string_fields[1],
            (false, _) => self.pages.read(string, header + string_fields[1])?,
        };
        let length = self.pages.read::<usize>(string, header + LENGTH)?.min(room.len());
        let units = self.pages.bytes(start, length * width)?;
        let used = if state & ASCII == 0 {
            encode(units, width, room)
        } else {
            room.get_mut(..units.len())?.copy_from_slice(units);
            units.len()
        };
        Some(&room[..used])
    }
}

/// Writes characters of `width` bytes each as UTF-8, and gives the length.
fn encode(units: &[u8], width: usize, room: &mut [u8]) -> usize {
    let mut used = 0;
    for unit in units.chunks(width) {
        let number = unit.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
        let character = char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER);
        let Some(place) = room.get_mut(used..used + character.len_utf8()) else { break };
        used += character.encode_utf8(place).len();
    }
    used
}
