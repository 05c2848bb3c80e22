//! Exports that list single blocks, and so observe a replay.
