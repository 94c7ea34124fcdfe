//! A target gives any bytes to one of Towline's parsers, and panics when what comes out breaks a promise. Its folder in
//! `seeds/` holds inputs to start from, and each input that has found a fault.
#![allow(clippy::unwrap_used)]

mod files;
mod keeper;
mod wire;

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 7] = [
    ("client-config", files::client_config),
    ("envelope", wire::envelope),
    ("event-stream", wire::event_stream),
    ("keeper-socket", keeper::socket),
    ("prp", files::prp),
    ("queue-file", files::queue_file),
    ("run-log", keeper::log),
];

#[cfg(test)]
mod tests {
    use std::fs;
    use std::ops::Range;
    use std::path::Path;

    use fastrand::Rng;

    fn read_seeds(target: &str) -> Vec<Vec<u8>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target);
        let mut seeds = Vec::new();
        for file in fs::read_dir(folder).unwrap() {
            seeds.push(fs::read(file.unwrap().path()).unwrap());
        }
        seeds.sort();
        seeds
    }

    fn short_range(random: &mut Rng, bytes: &[u8]) -> Range<usize> {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..8));
        start..end
    }

    /// Returns one seed, with a few of its bytes replaced by a few of another.
    fn splice(random: &mut Rng, seeds: &[Vec<u8>]) -> Vec<u8> {
        let mut input = random.choice(seeds).unwrap().clone();
        let other = random.choice(seeds).unwrap();
        let replaced = short_range(random, &input);
        let piece = short_range(random, other);
        input.splice(replaced, other[piece].iter().copied());
        input
    }

    #[test]
    fn every_target_takes_its_seeds_and_splices_of_them() {
        let mut random = Rng::with_seed(1);
        for (name, target) in super::TARGETS {
            let seeds = read_seeds(name);
            for seed in &seeds {
                target(seed);
            }
            for _ in 0..300 {
                let input = splice(&mut random, &seeds);
                let outcome = std::panic::catch_unwind(|| target(&input));
                assert!(outcome.is_ok(), "{name}: {}", input.escape_ascii());
            }
        }
    }
}
