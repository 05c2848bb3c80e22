//! A profile as `go tool pprof` reads it.

use crate::{Run, Scratch};

/// A profile in the text form that `go tool pprof -raw` prints.
pub struct Pprof {
    pub text: String,
}

impl Pprof {
    #[track_caller]
    pub fn read(scratch: &Scratch, file: &str) -> Self {
        let outcome = scratch.untraced(&["go", "tool", "pprof", "-raw", file]).succeed();
        assert!(!outcome.stderr.contains("ymboliz"), "pprof looked for names itself: {}", outcome.stderr);
        Self { text: outcome.stdout }
    }

    fn sample_lines(&self) -> impl Iterator<Item = &str> {
        self.text.lines().skip_while(|&line| line != "Samples:").skip(1).take_while(|&line| line != "Locations")
    }

    /// The types of the samples' values, such as `inuse_space/bytes[dflt]`.
    pub fn sample_types(&self) -> Vec<&str> {
        self.sample_lines().next().expect("a line of sample types").split_whitespace().collect()
    }

    pub fn sample_count(&self) -> usize {
        self.sample_lines().skip(1).count()
    }

    /// The sum of one type's values over all samples.
    #[track_caller]
    pub fn total(&self, sample_type: &str) -> i64 {
        let column = self.sample_types().iter().position(|name| name.split('/').next() == Some(sample_type)).unwrap();
        let value =
            |line: &str| line.split([' ', ':']).filter(|word| !word.is_empty()).nth(column)?.parse::<i64>().ok();
        self.sample_lines().skip(1).map(|line| value(line).expect("a sample")).sum()
    }
}
