//! Picks allocations so that a block of `s` bytes is taken with probability `1 - exp(-s / mean)`.

use crate::base::local::Sampler;
use crate::base::sys;
use std::sync::atomic::{AtomicU64, Ordering};

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

static MEAN_BYTES: AtomicU64 = AtomicU64::new(0);
/// Each thread's seed comes from this, with no system call.
static SEEDS: AtomicU64 = AtomicU64::new(0);

pub fn configure(mean_bytes: u64, seed: Option<u64>) {
    MEAN_BYTES.store(mean_bytes, Ordering::Relaxed);
    if mean_bytes != 0 {
        SEEDS.store(seed.unwrap_or_else(sys::random), Ordering::Relaxed);
    }
}

/// Mixes entropy into the seeds, and makes this thread draw anew. A forked child would otherwise take the same samples
/// as its parent and its siblings.
pub fn reseed(own: &Sampler, entropy: u64) {
    SEEDS.fetch_xor(entropy, Ordering::Relaxed);
    own.countdown.set(0);
}

/// Applies SplitMix64's output function.
fn mix(state: u64) -> u64 {
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

impl Sampler {
    /// Counts the block off, unless it may be due.
    #[inline(always)]
    pub fn passes(&self, size: usize) -> bool {
        let (countdown, bytes) = (self.countdown.get(), size.max(1) as u64);
        if countdown > bytes {
            self.countdown.set(countdown - bytes);
        }
        countdown > bytes
    }

    pub fn takes(&self, size: usize) -> bool {
        if self.countdown.get() == 0 {
            self.state.set(mix(SEEDS.fetch_add(GOLDEN, Ordering::Relaxed)));
            self.draw();
        }
        let taken = !self.passes(size);
        if taken {
            self.draw();
        }
        taken
    }

    fn draw(&self) {
        self.state.set(self.state.get().wrapping_add(GOLDEN));
        let bytes =
            (u128::from(negative_log(mix(self.state.get()))) * u128::from(MEAN_BYTES.load(Ordering::Relaxed))) >> 32;
        self.countdown.set(u64::try_from(bytes + 1).unwrap_or(u64::MAX));
    }
}

/// Computes `-ln(fraction / 2^64)`, in units of `2^-32`. Floating point would raise the program's flags, or its traps.
fn negative_log(fraction: u64) -> u64 {
    const LN_2: u128 = 0xb172_17f7_d1cf_79ab;
    let halvings = fraction.max(1).leading_zeros();
    // From 1 up to 2, in units of 2^-31. Each squaring gives one bit of its binary logarithm.
    let (mut mantissa, mut log2) = (fraction.max(1) << halvings >> 32, 0);
    for _ in 0..32 {
        mantissa = (mantissa * mantissa) >> 31;
        let carry = mantissa >> 32;
        mantissa >>= carry;
        log2 = log2 << 1 | carry;
    }
    ((u128::from((u64::from(halvings + 1) << 32) - log2) * LN_2) >> 64) as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use track_format::process::sample_probability;

    #[test]
    fn the_logarithm_is_right_to_eight_places() {
        for fraction in (0..64).map(|shift| GOLDEN >> shift).chain([1 << 63, u64::MAX]) {
            let exact = -(fraction as f64 / 2_f64.powi(64)).ln();
            assert!((negative_log(fraction) as f64 / 2_f64.powi(32) - exact).abs() < 1e-8, "{fraction}");
        }
    }

    #[test]
    fn blocks_are_taken_as_often_as_the_reader_assumes_even_as_a_threads_first() {
        const TRIES: usize = 50_000;
        configure(8, Some(1));
        for size in [0, 1, 3, 8, 40] {
            let (chance, lasting) = (sample_probability(size as u64, 8), Sampler::default());
            let expected = chance * TRIES as f64;
            let in_a_row = (0..TRIES).filter(|_| lasting.takes(size)).count();
            let first = (0..TRIES).filter(|_| Sampler::default().takes(size)).count();
            for taken in [in_a_row, first] {
                assert!((taken as f64 - expected).abs() < 4.0 * (expected * (1.0 - chance)).sqrt(), "{size}: {taken}");
            }
        }
    }
}
