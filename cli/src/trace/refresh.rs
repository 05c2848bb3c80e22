//! Opens a trace, and takes in what it has gained since.

use super::contents::{FILE, Trace};
use super::flaws::Damage;
use super::foreign;
use super::source::Source;
use super::starting::PATIENCE;
use anyhow::{Context, Result, bail};
use hashbrown::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};
use track_format::Error;

impl Trace {
    pub fn open(path: &Path) -> Result<Self> {
        let mut trace = Self { path: path.to_owned(), sources: vec![Source::open(path)?], ..Self::default() };
        trace.refresh()?;
        if trace.processes.is_empty() {
            bail!("{} {}", path.display(), trace.why_unusable()?);
        }
        Ok(trace)
    }

    fn why_unusable(&self) -> Result<String> {
        let mut head = Vec::new();
        self.sources[FILE].read(0, 4096, &mut head)?;
        let Damage { flaws, tail, remarks, .. } = &self.damage;
        Ok(match (remarks.first(), flaws.first().or(tail.as_ref())) {
            _ if head.is_empty() => match &self.shortfall {
                Some(shortfall) => format!("is empty, and {shortfall}"),
                None => "is empty".to_owned(),
            },
            (Some(remark), _) => remark.clone(),
            (_, Some(flaw)) if flaw.error == Error::NoMagic && flaw.offset == 0 && self.startless.is_empty() => {
                foreign::describe(&self.path, &head).to_owned()
            }
            (_, Some(flaw)) => format!("is damaged before its first process: {}", flaw.error),
            (_, None) => "is damaged: it has no readable process".to_owned(),
        })
    }

    /// Takes in what was appended since the last call, and the journals of the processes that have died since.
    /// If all that is left of the run is a program that is just starting, it waits a moment for that to join.
    pub fn refresh(&mut self) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        self.read_on()?;
        while !self.is_recording() && self.is_fresh() && Instant::now() < deadline {
            let known = self.processes.len();
            let is_awaited = self.awaits_a_program();
            if is_awaited {
                std::thread::sleep(Duration::from_millis(5));
            }
            // Also if it is not: a short program may have joined and ended since the scan.
            if is_awaited || self.sources[FILE].size()? > self.scanned {
                self.read_on()?;
            }
            if !is_awaited && self.processes.len() == known {
                break;
            }
        }
        self.shortfall = self.read_shortfall()?;
        Ok(())
    }

    fn read_on(&mut self) -> Result<()> {
        // A lock is asked about before the scan that is trusted to hold all that its process wrote.
        // Each round finds fewer new processes; those of the last round count as recording until the next call.
        const ROUNDS: usize = 8;
        for _ in 0..ROUNDS {
            let mut dead = HashSet::new();
            for process in self.processes.iter_mut().filter(|process| process.recording) {
                process.recording = self.sources[FILE].is_recording(process.id);
                dead.extend((!process.recording).then_some(process.id));
            }
            let known = (self.generation, self.processes.len());
            self.scan_file()?;
            if !dead.is_empty() && self.generation == known.0 {
                self.recover(&dead);
                // Someone else may just have folded a journal in, and removed it.
                self.scan_file()?;
            }
            if (self.generation, self.processes.len()) == known {
                break;
            }
        }
        Ok(())
    }

    fn scan_file(&mut self) -> Result<()> {
        self.follow_folds().with_context(|| format!("cannot read {}", self.path.display()))?;
        self.damage.tail = None;
        self.scanned = self.scan(FILE, self.scanned).with_context(|| format!("cannot read {}", self.path.display()))?;
        Ok(())
    }
}
