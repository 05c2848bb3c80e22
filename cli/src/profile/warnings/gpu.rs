//! Warnings about what was not seen of the GPU's memory.

use super::warning::{Warning, WarningCode, first_few};
use crate::model::heap_kind::HeapKind;
use crate::model::units;
use crate::replay::{Ended, Snapshot};
use track_format::note::GpuStage;

pub(crate) fn gpu_warnings(snapshot: &Snapshot) -> Vec<Warning> {
    let (mut missing, mut doubts) = (Vec::new(), Vec::new());
    for process in &snapshot.processes {
        let (gpu, label) = (&process.facts.gpu, || process.facts.label());
        for (is_missing, reason) in &gpu.troubles {
            if *is_missing { &mut missing } else { &mut doubts }.push(format!("{}: {reason}", label()));
        }
        let records = |count: u64| units::counted(count as i64, "record");
        if gpu.dropped_records != 0 {
            let count = records(gpu.dropped_records);
            missing.push(format!("{}: CUPTI dropped {count} of migrations and page faults", label()));
        }
        if gpu.overdue_records != 0 {
            let count = records(gpu.overdue_records);
            missing.push(format!("{}: {count} of migrations and page faults came too late to be placed", label()));
        }
        let has_managed = process.heaps.iter().any(|heap| heap.kind == HeapKind::Managed);
        if has_managed && process.facts.ended == Ended::Killed {
            missing.push(format!("{} was killed before its last migrations and page faults were written", label()));
        }
    }
    let reached = |stage| snapshot.processes.iter().any(|process| process.facts.gpu.stage == Some(stage));
    let cause = match [GpuStage::Started, GpuStage::Awaited, GpuStage::NoDriver].into_iter().find(|&it| reached(it)) {
        Some(GpuStage::Awaited) => Some("the program has not started CUDA"),
        Some(GpuStage::NoDriver) => Some("there is no NVIDIA driver (libcuda.so.1)"),
        Some(GpuStage::Started) | None => None,
    };
    doubts.extend(cause.map(|cause| format!("no GPU memory was recorded: {cause}")));
    first_few(WarningCode::Incomplete, missing).chain(first_few(WarningCode::Gpu, doubts)).collect()
}
