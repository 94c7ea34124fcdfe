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
    use std::path::Path;

    #[test]
    fn every_target_takes_its_seeds_and_splices_of_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for (name, target) in super::TARGETS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
            let mut seeds =
                Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap()));
            seeds.sort();
            seeds.iter().for_each(|seed| target(seed));
            for _ in 0..300 {
                let [mut input, other] = [(); 2].map(|()| random.choice(&seeds).unwrap().clone());
                let [replaced, piece] = [&input, &other].map(|bytes| {
                    let start = random.usize(..=bytes.len());
                    start..bytes.len().min(start + random.usize(..8))
                });
                input.splice(replaced, other[piece].iter().copied());
                let outcome = std::panic::catch_unwind(|| target(&input));
                assert!(outcome.is_ok(), "{name}: {}", input.escape_ascii());
            }
        }
    }
}
