//! Sets of addresses.

use std::ops::Range;

/// A set of addresses, as ascending ranges that neither overlap nor touch.
pub struct RangeSet(Vec<Range<usize>>);

impl RangeSet {
    pub fn new(ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
        Self(ranges)
    }

    pub fn ranges(&self) -> &[Range<usize>] {
        &self.0
    }

    /// Gives the range that holds `address`.
    #[inline]
    pub fn find(&self, address: usize) -> Option<&Range<usize>> {
        self.0.get(self.0.partition_point(|range| range.end <= address)).filter(|range| range.start <= address)
    }

    /// Gives the parts of `range` that are not in the set, in ascending order.
    pub fn parts_outside(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let mut parts = Vec::new();
        let mut start = range.start;
        let first = self.0.partition_point(|member| member.end <= start);
        for member in self.0[first..].iter().take_while(|member| member.start < range.end) {
            parts.push(start..member.start);
            start = member.end;
        }
        parts.push(start..range.end);
        parts.retain(|part| !part.is_empty());
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_agrees_with_its_members_on_every_small_range() {
        let members = [9..12, 2..4, 4..5, 7..7, 10..11, 15..16];
        let set = RangeSet::new(members.clone());
        assert_eq!(set.ranges(), [2..5, 9..12, 15..16]);
        let is_member = |address: &usize| members.iter().any(|member| member.contains(address));
        for start in 0..18 {
            assert_eq!(set.find(start).is_some(), is_member(&start));
            for end in start..18 {
                let outside: Vec<_> = set.parts_outside(start..end).into_iter().flatten().collect();
                assert_eq!(outside, (start..end).filter(|address| !is_member(address)).collect::<Vec<_>>());
            }
        }
    }
}
