//! Where each address last was in the predictor's lists.

const SLOTS: usize = 1 << 16;
const GOLDEN: u32 = 0x9e37_79b9;

/// A hash table of positions, which are only hints and must be checked on each use.
///
/// Each is stored under a mask that depends on its address, its list and its member. Any other mask turns it into a
/// number far beyond the list, so a wrong hint seldom costs a second cache miss.
pub struct Positions {
    slots: Box<[u32; SLOTS]>,
    member_mask: u32,
}

impl Positions {
    pub fn new() -> Self {
        Self { slots: crate::table::filled(0), member_mask: 0 }
    }

    /// Notes a position among the allocated blocks, and gives the address's last among the freed ones.
    #[inline(always)]
    pub fn note_allocated(&mut self, address: u64, position: usize) -> usize {
        self.exchange(address, position, 0)
    }

    /// Notes a position among the freed blocks, and gives the address's last among the allocated ones.
    #[inline(always)]
    pub fn note_freed(&mut self, address: u64, position: usize) -> usize {
        self.exchange(address, position, u32::MAX)
    }

    #[inline(always)]
    fn exchange(&mut self, address: u64, position: usize, list_mask: u32) -> usize {
        let mask = (address as u32).wrapping_mul(GOLDEN) ^ self.member_mask ^ list_mask;
        (std::mem::replace(&mut self.slots[slot(address)], position as u32 ^ mask) ^ !mask) as usize
    }

    /// Makes all positions so far wrong, without touching them.
    pub fn forget(&mut self) {
        self.member_mask = self.member_mask.wrapping_add(GOLDEN);
    }
}

/// Hashes an address. Neighbouring blocks get neighbouring slots, which spares the cache; the high bits tell arenas
/// apart.
#[inline]
fn slot(address: u64) -> usize {
    ((address >> 5).wrapping_add((address >> 21).wrapping_mul(0x9e37))) as usize % SLOTS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_is_given_only_for_its_address_list_and_member() {
        let (mut positions, address, far) = (Positions::new(), 0x7f00_1234_5600, 1 << 20);
        positions.note_allocated(address, 7);
        assert_eq!(positions.note_freed(address, 9), 7);
        assert_eq!(positions.note_allocated(address, 8), 9);
        assert!(positions.note_allocated(address, 8) > far);
        assert!(positions.note_freed(address + 16, 10) > far);
        positions.forget();
        assert!(positions.note_allocated(address + 16, 0) > far);
    }
}
