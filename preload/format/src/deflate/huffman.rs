//! Huffman codes of a limited length.

/// Gives the length of each symbol's code, or 0 if it never occurs. At least two have one, so the code is complete.
pub fn lengths<const SYMBOLS: usize>(counts: &[u32; SYMBOLS], longest: u8) -> [u8; SYMBOLS] {
    let unused = (0..SYMBOLS).filter(|&symbol| counts[symbol] == 0);
    let mut leaves = Vec::from_iter((0..SYMBOLS).filter(|&symbol| counts[symbol] != 0));
    leaves.extend(unused.take(2_usize.saturating_sub(leaves.len())));
    leaves.sort_unstable_by_key(|&symbol| (u64::from(counts[symbol]) << 16) | symbol as u64);
    let mut least = 1;
    loop {
        let depths = depths(leaves.iter().map(|&symbol| counts[symbol].max(least)).collect());
        if depths.iter().all(|&depth| depth <= longest.into()) {
            let mut lengths = [0; SYMBOLS];
            for (symbol, depth) in leaves.into_iter().zip(depths) {
                lengths[symbol] = depth as u8;
            }
            return lengths;
        }
        // Rare symbols count for more, until the tree is flat enough.
        least *= 2;
    }
}

/// Gives the depths in a Huffman tree of two or more leaves, whose weights ascend.
fn depths(mut weights: Vec<u32>) -> Vec<usize> {
    let leaves = weights.len();
    let mut parents = vec![0; 2 * leaves - 1];
    // Inner nodes are made in ascending order too, so the lightest node is at the head of one of two queues.
    let (mut leaf, mut inner) = (0, leaves);
    for node in leaves..parents.len() {
        let mut weight = 0;
        for _ in 0..2 {
            let queue = if leaf < leaves && (inner == node || weights[leaf] <= weights[inner]) {
                &mut leaf
            } else {
                &mut inner
            };
            parents[*queue] = node;
            weight += weights[*queue];
            *queue += 1;
        }
        weights.push(weight);
    }
    let mut depths = vec![0; parents.len()];
    for node in (0..parents.len() - 1).rev() {
        depths[node] = depths[parents[node]] + 1;
    }
    depths.truncate(leaves);
    depths
}

/// Gives the canonical code of each symbol, with its first bit lowest.
pub fn codes<const SYMBOLS: usize>(lengths: &[u8; SYMBOLS]) -> [u32; SYMBOLS] {
    let mut counts = [0_u32; 16];
    for &length in lengths {
        counts[usize::from(length)] += 1;
    }
    let mut next = [0_u32; 16];
    for length in 2..16 {
        next[length] = (next[length - 1] + counts[length - 1]) << 1;
    }
    lengths.map(|length| {
        let code = next[usize::from(length)];
        next[usize::from(length)] += 1;
        code.reverse_bits().unbounded_shr(32 - u32::from(length))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_complete_and_within_its_limit_however_uneven_the_counts() {
        let doubling: [u32; 19] = std::array::from_fn(|symbol| 1 << symbol);
        for counts in [doubling, [0; 19], [5; 19], std::array::from_fn(|symbol| u32::from(symbol == 7))] {
            for longest in [7, 15] {
                let lengths = lengths(&counts, longest);
                assert!(
                    counts.iter().zip(lengths).all(|(&count, length)| length <= longest && (count == 0 || length > 0))
                );
                assert_eq!(lengths.iter().filter(|&&it| it != 0).map(|it| 1 << (15 - it)).sum::<u32>(), 1 << 15);
            }
        }
    }
}
