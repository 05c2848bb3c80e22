//! What the search for growth has found.

use crate::model::ids::{NodeId, ProcessKey};

/// How a site keeps growing, summed over the processes.
#[derive(Debug, Clone, PartialEq)]
pub struct Growth {
    pub bytes_per_second: f64,
    /// The standard error of that, in a sampled heap.
    pub error: Option<f64>,
    /// What it gained between the two times, which span the evidence.
    pub bytes: i64,
    pub from_us: u64,
    pub until_us: u64,
    /// Whether it was seen only until its process went idle.
    pub until_idle: bool,
    /// The fastest first. They add up to the site.
    pub stacks: Vec<GrowingStack>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GrowingStack {
    pub node: NodeId,
    pub bytes_per_second: f64,
    /// The rate is of several stacks that rise only together, and this is the one that gained most.
    pub with_others: bool,
}

/// One process's part in a [`GrowingStack`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct ProcessRise {
    pub process: ProcessKey,
    pub stack: GrowingStack,
    /// The standard error of its rate, in a sampled heap.
    pub error: Option<f64>,
    /// The span of the evidence, and whether that ends where the process went idle.
    pub from_us: u64,
    pub until_us: u64,
    pub until_idle: bool,
}

/// What the search for growth could see.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct GrowthSurvey {
    /// Whether some process was recorded for long enough.
    pub judged: bool,
    /// The stacks that were left out because they rise only as blocks from before the recording are freed.
    pub replacing_stacks: usize,
}
