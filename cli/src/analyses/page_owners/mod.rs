//! Tells from a scan who owns each resident byte, and what would give some of them back.
//!
//! `footprints` finds the room that each `malloc` block takes, and `regions` what lies between the blocks. `owners` walks
//! the resident pages with both, and `tally` adds up what it meets. `savings` finds the remedies, and `analysis` puts
//! it all in the report. `page_map` keeps where the pieces lie, for the web page.

mod analysis;
mod footprints;
mod owners;
mod page_map;
mod regions;
mod savings;
mod tally;

pub(crate) use analysis::PageOwners;
