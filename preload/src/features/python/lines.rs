//! The three formats in which CPython maps instructions to lines.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineFormat {
    /// Up to 3.9: pairs of a distance in bytes and the change of line there.
    Starts,
    /// 3.10: pairs of a length in bytes and the change of line before it.
    Ranges,
    /// From 3.11: entries of up to eight instructions, in which only the first byte has its top bit set.
    Locations,
}

impl LineFormat {
    /// Gives the line of the instruction that starts at this byte, if it has one.
    pub fn line(self, table: &[u8], first_line: i32, offset: usize) -> Option<u32> {
        let (mut line, mut end) = (first_line, 0);
        let pairs = table.as_chunks().0.iter().map(|&[bytes, change]| (usize::from(bytes), change as i8));
        match self {
            Self::Starts => {
                for (distance, change) in pairs {
                    end += distance;
                    if end > offset {
                        break;
                    }
                    line = line.wrapping_add(change.into());
                }
                line.try_into().ok()
            }
            Self::Ranges => {
                let ranges = pairs.map(|(length, change)| (length, (change != i8::MIN).then_some(change.into())));
                line_in(ranges, line, offset)
            }
            Self::Locations => {
                let entries = table.chunk_by(|_, next| next & 0x80 == 0);
                line_in(entries.filter_map(location), line, offset)
            }
        }
    }
}

/// Follows ranges, each with its length and its change of line, which is `None` if it has no line.
fn line_in(ranges: impl Iterator<Item = (usize, Option<i32>)>, mut line: i32, offset: usize) -> Option<u32> {
    let mut end = 0;
    for (length, change) in ranges {
        end += length;
        line = line.wrapping_add(change.unwrap_or(0));
        if end > offset {
            return change.and(line.try_into().ok());
        }
    }
    None
}

fn location(entry: &[u8]) -> Option<(usize, Option<i32>)> {
    let (&first, rest) = entry.split_first()?;
    let change = match first >> 3 & 15 {
        0..=9 => Some(0),
        kind @ 10..=12 => Some(i32::from(kind) - 10),
        13 | 14 => Some(signed_number(rest)),
        _ => None,
    };
    Some((2 * (usize::from(first & 7) + 1), change))
}

/// Reads six bits from each byte, lowest first, while the seventh is set. The number's lowest bit is its sign.
fn signed_number(bytes: &[u8]) -> i32 {
    let mut number = 0;
    for (shift, byte) in (0..32).step_by(6).zip(bytes) {
        number |= u32::from(byte & 63) << shift;
        if byte & 64 == 0 {
            break;
        }
    }
    if number & 1 == 0 { (number >> 1) as i32 } else { -((number >> 1) as i32) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_goes_forward_and_back_and_knows_where_it_ends() {
        let lines = |format: LineFormat, table: &[u8]| [0, 2, 4, 6, 8].map(|offset| format.line(table, 10, offset));
        let back = -3_i8 as u8;
        assert_eq!(lines(LineFormat::Starts, &[0, 1, 4, 127, 0, 3, 2, back]), [11, 11, 141, 138, 138].map(Some));
        let ranges = [2, 1, 2, 128, 0, 127, 2, 3, 2, back];
        assert_eq!(lines(LineFormat::Ranges, &ranges), [Some(11), None, Some(141), Some(138), None]);
        let locations = [0x80 | 11 << 3, 4, 9, 0x80 | 15 << 3, 0x80 | 14 << 3, 64 | 4, 4, 0, 1, 1, 0x80 | 13 << 3, 7];
        assert_eq!(lines(LineFormat::Locations, &locations), [Some(11), None, Some(141), Some(138), None]);
    }
}
