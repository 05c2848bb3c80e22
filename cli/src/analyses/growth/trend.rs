//! Decides whether a series of levels, a mean of live bytes for each slot of time, is still rising.

/// The smallest rise that is reported.
pub const LEAST_BYTES: f64 = 1024.0;
/// The fewest slots in which a rise is looked for.
pub const LEAST_SLOTS: usize = 16;

/// What sampling adds to a series. All is 0 for an exact one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Noise {
    pub variance_per_byte: f64,
    pub freed_bytes: f64,
}

impl Noise {
    /// The standard error of a change of level. The blocks that stayed have no part in it.
    fn of(self, from: f64, to: f64) -> f64 {
        let replaced = from.min(to).min(self.freed_bytes).max(0.0);
        (self.variance_per_byte * ((to - from).abs() + 2.0 * replaced)).sqrt()
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rise {
    /// The slots that show it.
    pub from: usize,
    pub until: usize,
    pub bytes: f64,
    pub per_slot: f64,
    /// The standard error of `per_slot`, from sampling.
    pub error: f64,
}

/// The means of `N` parts of equal length.
fn means<const N: usize>(levels: &[f64]) -> [f64; N] {
    let length = levels.len() as f64 / N as f64;
    std::array::from_fn(|part| {
        let (start, end) = (part as f64 * length, (part + 1) as f64 * length);
        let share = |slot: usize| (end.min(slot as f64 + 1.0) - start.max(slot as f64)).max(0.0);
        let slots = levels.iter().enumerate().take(end.ceil() as usize).skip(start as usize);
        slots.map(|(slot, level)| level * share(slot)).sum::<f64>() / length
    })
}

fn steps(levels: &[f64]) -> impl Iterator<Item = f64> + Clone {
    // Means are not kept to the byte.
    levels
        .windows(2)
        .map(|pair| if (pair[1] - pair[0]).abs() <= pair[0].abs() * 1e-7 { 0.0 } else { pair[1] - pair[0] })
}

/// The mean step, in standard errors. A working set that wanders at random stays near 0.
fn drift(levels: &[f64]) -> f64 {
    let count = levels.len() as f64 - 1.0;
    let mean = steps(levels).sum::<f64>() / count;
    mean / (steps(levels).map(|step| (step - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt()
}

/// The change for each slot, over the second half.
pub fn pace(levels: &[f64]) -> f64 {
    let half = &levels[levels.len() / 2..];
    let [first, .., last] = means::<4>(half);
    (last - first) / (half.len() as f64 * 0.75)
}

/// How much it loses in each slot of the second half, if it does so throughout.
pub fn decline(levels: &[f64]) -> Option<f64> {
    steps(&means::<4>(&levels[levels.len() / 2..])).all(|step| step < 0.0).then(|| -pace(levels))
}

/// The first quarter is taken for warm-up. A rise that began later must last for the final quarter at least.
pub fn rise(levels: &[f64], noise: Noise) -> Option<Rise> {
    let count = levels.len();
    if count < LEAST_SLOTS {
        return None;
    }
    let [first, second, third, last] = means(&levels[count / 2..]);
    // A one-off step must not make all that follows look slow.
    let mut slot_steps = Vec::from_iter(steps(&levels[count / 2..count * 3 / 4]));
    slot_steps.sort_by(f64::total_cmp);
    let before = (second - first).min(1.25 * slot_steps[slot_steps.len() / 2] * count as f64 / 8.0);
    let levels_off = last - third + 2.0 * noise.of(third, last) < before / 2.0;
    let starts = [1, 2, 3].map(|quarter| count * quarter / 4).into_iter().filter(|_| !levels_off);
    starts.filter_map(|from| steady_rise(levels, from, noise)).next().or_else(|| doubling(levels, noise))
}

fn steady_rise(levels: &[f64], from: usize, noise: Noise) -> Option<Rise> {
    let (earlier, window) = (&levels[levels.len() / 4..from], &levels[from..]);
    let parts @ [first, .., last] = means::<4>(window);
    let mut rises = [0, 1, 2].map(|part| parts[part + 1] - parts[part]);
    rises.sort_by(f64::total_cmp);
    let [least, median, most] = rises;
    let (bytes, error) = (window[window.len() - 1] - window[0], noise.of(first, last));

    let is_even = least > 0.0 && least >= median / 4.0;
    let is_notable = bytes >= LEAST_BYTES && last - first >= 3.0 * error;
    // The rising edge of a sawtooth only returns to where it was.
    let is_new_high = earlier.iter().all(|&level| level < last);
    // One step shows in the means of two slots.
    let only_climbs = steps(window).all(|step| step >= 0.0) && steps(window).filter(|&step| step > 0.0).count() >= 6;
    let drifts = || {
        window.len() >= 8 && drift(window) >= 4.0 || window.len() >= LEAST_SLOTS && drift(&means::<8>(window)) >= 6.0
    };
    (is_even && is_notable && is_new_high && (only_climbs || drifts())).then(|| {
        // A one-off step on top of the rise is no part of its rate.
        let per_part = if most > 3.0 * median { median } else { (last - first) / 3.0 };
        let part_length = window.len() as f64 / 4.0;
        Rise { from, until: levels.len(), bytes, per_slot: per_part / part_length, error: error / 3.0 / part_length }
    })
}

/// A vector or a table that is filled at a steady rate grows by ever larger and rarer steps.
fn doubling(levels: &[f64], noise: Noise) -> Option<Rise> {
    // Each step: the slot in which it began, and its height.
    let (mut stairs, mut flat) = (Vec::<(usize, f64)>::new(), true);
    for (slot, step) in steps(levels).enumerate() {
        match stairs.last_mut() {
            Some((_, height)) if !flat => *height += step,
            _ if step != 0.0 => stairs.push((slot + 1, step)),
            _ => {}
        }
        flat = step == 0.0;
    }
    let &[(first_at, first), (second_at, second), (last_at, last)] = stairs.last_chunk()?;
    let (gap, since) = (last_at - second_at, levels.len() - last_at);
    let grows = |before: f64, after: f64| before > 0.0 && (1.2 * before..=4.5 * before).contains(&after);
    // While the latest step is under way, its height is not known yet.
    let doubles = grows(first, second) && (grows(second, last) || !flat && since <= 2 && last > 0.0);
    let is_due_again = gap > second_at - first_at && since <= 2 * gap + 2;
    let (bytes, error) = (second + last, noise.of(0.0, second));
    (doubles && is_due_again && bytes >= LEAST_BYTES && second >= 3.0 * error).then_some(Rise {
        from: second_at,
        until: levels.len(),
        bytes,
        per_slot: second / gap as f64,
        error: error / gap as f64,
    })
}
