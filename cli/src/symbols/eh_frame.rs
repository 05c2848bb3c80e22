//! Finds a function's frame description entry (FDE) in a module's unwind tables, in a file or copied from a process.

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, ParsedEhFrameHdr};
use gimli::{FrameDescriptionEntry, UnwindContext, UnwindSection, UnwindTableRow};

type EhSlice<'a> = EndianSlice<'a, LittleEndian>;

/// The extent and the unwind rules of one function.
pub type Fde<'a> = FrameDescriptionEntry<EhSlice<'a>>;

/// The bytes of a section, and the address that they start at.
#[derive(Clone, Copy)]
pub struct SectionAt<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
}

/// A module's `.eh_frame`, with the index of it that `.eh_frame_hdr` holds. A look-up is a binary search.
pub struct UnwindTables<'a> {
    bases: BaseAddresses,
    header: ParsedEhFrameHdr<EhSlice<'a>>,
    frames: EhFrame<EhSlice<'a>>,
}

impl<'a> UnwindTables<'a> {
    /// Returns `None` if the header is damaged.
    pub fn new(header: SectionAt<'a>, frames: SectionAt<'a>, address_bytes: u8) -> Option<Self> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.address).set_eh_frame(frames.address);
        let header = parse_header(header, address_bytes)?;
        let mut frames = EhFrame::new(frames.bytes, LittleEndian);
        frames.set_address_size(address_bytes);
        Some(Self { bases, header, frames })
    }

    /// The address of `.eh_frame`, according to `.eh_frame_hdr`.
    pub fn frames_address(header: SectionAt<'_>, address_bytes: u8) -> Option<u64> {
        parse_header(header, address_bytes)?.eh_frame_ptr().direct().ok()
    }

    /// The entry of the function that holds `address`.
    pub fn fde_at(&self, address: u64) -> Option<Fde<'a>> {
        self.header.table()?.fde_for_address(&self.frames, &self.bases, address, EhFrame::cie_from_offset).ok()
    }

    /// The rules of `fde` that apply at `address`.
    pub fn row_at<'context>(
        &self,
        fde: &Fde<'a>,
        address: u64,
        context: &'context mut UnwindContext<usize>,
    ) -> Option<&'context UnwindTableRow<usize>> {
        fde.unwind_info_for_address(&self.frames, &self.bases, context, address).ok()
    }
}

fn parse_header(header: SectionAt<'_>, address_bytes: u8) -> Option<ParsedEhFrameHdr<EhSlice<'_>>> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.address);
    EhFrameHdr::new(header.bytes, LittleEndian).parse(&bases, address_bytes).ok()
}
