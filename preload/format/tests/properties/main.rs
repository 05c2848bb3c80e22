//! Seeded property tests of the format. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` widen a run.

mod damage;
mod framing;
mod generate;
mod journal;
mod model;
mod packing;
mod scan;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}
