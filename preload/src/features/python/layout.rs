//! Where each version of CPython keeps the fields that are read. All are offsets in bytes.

use super::lines::LineFormat;

/// The bytes of a frame, and of a thread's state, within which all fields lie.
pub const FRAME_BYTES: usize = 112;

/// How a Python frame is told apart from those that other calls of the evaluator run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Anchors {
    /// Each has its own native frame of the evaluator, and nothing says which.
    Evaluators,
    /// Each has its own `CFrame`, in the evaluator's native frame.
    CFrameEach,
    /// A `_PyCFrame` in the evaluator's native frame points to the innermost that it runs.
    CFrames,
    /// The evaluator links an *entry frame*, which lies in its native frame, outside those that it runs.
    EntryFrames,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub anchors: Anchors,
    /// In a thread's state: its innermost frame, unless only its `_PyCFrame` has that.
    pub current_frame: Option<usize>,
    /// In a thread's state.
    pub c_frame: usize,
    pub frame: FrameLayout,
    pub code: CodeLayout,
    /// The size of an object's header, which ends with its type.
    pub header: usize,
    /// The bits of a string's state that come before its kind.
    pub kind_shift: u32,
    /// The sizes of a string's fields after the header, if it is ASCII and if it is not.
    pub string_fields: [usize; 2],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FrameLayout {
    pub previous: usize,
    pub code: usize,
    /// The address of the instruction, or before 3.11 its position.
    pub instruction: usize,
    pub owner: usize,
    /// Which of its code's copies of the bytecode it runs, where threads have their own.
    pub copy: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CodeLayout {
    pub file: usize,
    pub name: usize,
    pub first_line: usize,
    pub line_table: usize,
    pub line_format: LineFormat,
    /// From 3.11, the bytecode, and the position of the first instruction after the function's prologue.
    pub bytecode: usize,
    pub prologue_end: usize,
    /// The array of the threads' copies of the bytecode.
    pub copies: Option<usize>,
}

const PYTHON_3_9: Layout = Layout {
    anchors: Anchors::Evaluators,
    current_frame: Some(24),
    c_frame: 0,
    frame: FrameLayout { previous: 24, code: 32, instruction: 104, owner: 0, copy: 0 },
    code: CodeLayout {
        file: 104,
        name: 112,
        first_line: 40,
        line_table: 120,
        line_format: LineFormat::Starts,
        bytecode: 0,
        prologue_end: 0,
        copies: None,
    },
    header: 16,
    kind_shift: 2,
    string_fields: [32, 56],
};

const PYTHON_3_10: Layout = Layout {
    anchors: Anchors::CFrameEach,
    c_frame: 48,
    frame: FrameLayout { instruction: 96, ..PYTHON_3_9.frame },
    code: CodeLayout { line_format: LineFormat::Ranges, ..PYTHON_3_9.code },
    ..PYTHON_3_9
};

const PYTHON_3_11: Layout = Layout {
    anchors: Anchors::CFrames,
    current_frame: None,
    c_frame: 56,
    frame: FrameLayout { previous: 48, code: 32, instruction: 56, owner: 0, copy: 0 },
    code: CodeLayout {
        file: 112,
        name: 120,
        first_line: 72,
        line_table: 136,
        line_format: LineFormat::Locations,
        bytecode: 184,
        prologue_end: 168,
        copies: None,
    },
    ..PYTHON_3_9
};

const PYTHON_3_12: Layout = Layout {
    anchors: Anchors::EntryFrames,
    frame: FrameLayout { previous: 8, code: 0, instruction: 56, owner: 70, copy: 0 },
    code: CodeLayout { first_line: 68, bytecode: 192, prologue_end: 176, ..PYTHON_3_11.code },
    string_fields: [24, 40],
    ..PYTHON_3_11
};

/// A free-threaded build has this much more in each object's header.
const FREE_THREADED_HEADER: usize = 16;

impl Layout {
    /// Gives the layout of Python 3.`minor`. `runtime` has the first words of its `_PyRuntime`.
    pub fn of(minor: u8, is_free_threaded: bool, runtime: &[usize]) -> Option<Self> {
        match minor {
            13 | 14 => Self::published(minor, is_free_threaded, runtime),
            _ if is_free_threaded => None,
            9 => Some(PYTHON_3_9),
            10 => Some(PYTHON_3_10),
            11 => Some(PYTHON_3_11),
            12 => Some(PYTHON_3_12),
            _ => None,
        }
    }

    /// Reads the `_Py_DebugOffsets` with which `_PyRuntime` starts. Their order is fixed within a minor version.
    fn published(minor: u8, is_free_threaded: bool, runtime: &[usize]) -> Option<Self> {
        let [cookie, version, free_threaded] = *runtime.first_chunk()?;
        if cookie.to_ne_bytes() != *b"xdebugpy"
            || version >> 16 != 0x300 + usize::from(minor)
            || free_threaded != usize::from(is_free_threaded)
        {
            return None;
        }
        let (thread, frame, code) = if minor == 13 { (23, 29, 35) } else { (26, 32, 40) };
        let within = |limit: usize| move |at: usize| runtime.get(at).copied().filter(|&offset| offset <= limit - 8);
        let (in_frame, in_code) = (within(FRAME_BYTES), within(512));
        let has_copies = is_free_threaded && minor == 14;
        let bytecode = in_code(code + 8)?;
        let extra = if is_free_threaded { FREE_THREADED_HEADER } else { 0 };
        Some(Self {
            current_frame: Some(in_frame(thread)?),
            frame: FrameLayout {
                previous: in_frame(frame)?,
                code: in_frame(frame + 1)?,
                instruction: in_frame(frame + 2)?,
                owner: in_frame(frame + 4)?,
                copy: if has_copies { in_frame(frame + 6)? } else { 0 },
            },
            code: CodeLayout {
                file: in_code(code)?,
                name: in_code(code + 1)?,
                line_table: in_code(code + 3)?,
                first_line: in_code(code + 4)?,
                line_format: LineFormat::Locations,
                bytecode,
                prologue_end: bytecode.checked_sub(if has_copies { 24 } else { 16 })?,
                copies: if has_copies { Some(in_code(code + 9)?) } else { None },
            },
            header: PYTHON_3_12.header + extra,
            kind_shift: if has_copies { 8 } else { 2 },
            ..PYTHON_3_12
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn published_offsets_count_only_if_they_are_this_versions_and_in_range() {
        let mut runtime = [16; 64];
        runtime[..3].copy_from_slice(&[usize::from_ne_bytes(*b"xdebugpy"), 0x030d_01f0, 0]);
        runtime[23] = 72;
        assert_eq!(Layout::of(13, false, &runtime).map(|layout| layout.current_frame), Some(Some(72)));
        for (minor, is_free_threaded, words) in [(14, false, 64), (13, true, 64), (13, false, 30), (15, false, 64)] {
            assert_eq!(Layout::of(minor, is_free_threaded, &runtime[..words]), None);
        }
        runtime[29] = FRAME_BYTES;
        assert_eq!(Layout::of(13, false, &runtime), None);
    }
}
