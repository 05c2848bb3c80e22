//! Slots of time that double in width, which keep a series of any duration to a bounded size.

/// The width of the slots of a series. Slots start at multiples of it, so doubling it joins them in pairs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SlotWidth(u64);

impl SlotWidth {
    pub const fn from_us(width_us: u64) -> Self {
        Self(width_us)
    }

    pub fn us(self) -> u64 {
        self.0
    }

    /// The number of the slot that holds a time.
    pub fn slot_of(self, time_us: u64) -> u64 {
        time_us / self.0
    }

    pub fn is_same_slot(self, one_us: u64, other_us: u64) -> bool {
        self.slot_of(one_us) == self.slot_of(other_us)
    }

    pub fn doubled(self) -> Self {
        Self(self.0 * 2)
    }

    /// This width, doubled until it is at least `width_us`.
    pub fn at_least(self, width_us: u64) -> Self {
        Self(self.0 * width_us.div_ceil(self.0).next_power_of_two())
    }

    /// This width, doubled until the times up to `time_us` fall in at most `max_slots` slots.
    pub fn covering(self, time_us: u64, max_slots: u64) -> Self {
        Self(self.0 * (self.slot_of(time_us) / max_slots + 1).next_power_of_two())
    }
}

impl SlotWidth {
    /// A width that a fold states, if slots can have it.
    pub fn unfold(width_us: u64) -> Option<Self> {
        (width_us.is_multiple_of(1000) && (width_us / 1000).is_power_of_two() && width_us >> 62 == 0)
            .then_some(Self(width_us))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_width_doubles_no_more_often_than_it_must() {
        let width = SlotWidth::from_us(1000);
        assert_eq!([0, 1000, 1001, 4000, 4001].map(|us| width.at_least(us).us()), [1000, 1000, 2000, 4000, 8000]);
        assert_eq!(
            [0, 9999, 10_000, 39_999, 40_000].map(|us| width.covering(us, 10).us()),
            [1000, 1000, 2000, 4000, 8000]
        );
    }
}
