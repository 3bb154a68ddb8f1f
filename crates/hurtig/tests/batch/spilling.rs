//! What must not change, or get out of hand, when records are held as bytes.

use std::{
    hash::{Hash, Hasher},
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use hurtig::{prelude::*, savepoint::SavepointWriter};
use serde::{Deserialize, Serialize};

use crate::{laid_out, support::*};

/// A float as a key. Unless it goes `BY_BITS`, the two zeros are equal, and so are all NaNs.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Float<const BY_BITS: bool>(f64);

impl<const BY_BITS: bool> PartialEq for Float<BY_BITS> {
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (self.0, other.0);
        if BY_BITS { a.to_bits() == b.to_bits() } else { a == b || (a.is_nan() && b.is_nan()) }
    }
}

impl<const BY_BITS: bool> Eq for Float<BY_BITS> {}

impl<const BY_BITS: bool> Hash for Float<BY_BITS> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[test]
fn floats_in_keys_are_grouped_as_their_wrapper_compares_them() {
    fn check<const BY_BITS: bool>(memory: &str, sizes: &[usize]) {
        let mode = ("execution.runtime-mode", "batch");
        let env = configured(2, &[mode, ("taskmanager.memory.managed.size", memory)]);
        let floats = [-0.0, 0.0, -f64::NAN, f64::NAN, 1.0].map(Float::<BY_BITS>);
        let all = env.from_elements(floats.repeat(100));
        let (owned, borrowed) = (all.clone().key_by(|own| *own), all.key_by_ref(|own| own));
        let groups =
            owned.clone().grouped().reduce_group("n", |_, all, out| emit(out, all.count()));
        let both = owned.clone().equi_join(borrowed.clone());
        let both = both.co_group("both", |_, a, b, out| emit(out, a.count().min(b.count())));
        let counts = owned.clone().grouped().count("count").map(|own| own.1 as usize).collect();
        let pairs = owned.equi_join(borrowed.clone()).inner("pairs", |_, _| ()).count("all");
        let pairs = pairs.collect();
        let firsts = borrowed.filter_with_state("new", |seen, _| seen.replace(()).is_none());
        let (groups, both, firsts) = (groups.collect(), both.collect(), firsts.collect());
        run(env);
        assert_eq!([groups.take_sorted(), both.take_sorted(), counts.take_sorted()], [sizes; 3]);
        assert_eq!(pairs.take(), [sizes.iter().map(|size| (size * size) as u64).sum::<u64>()]);
        assert_eq!(firsts.take().len(), sizes.len());
    }
    for memory in ["1kb", "512mb"] {
        check::<false>(memory, &[100, 200, 200]);
        check::<true>(memory, &[100; 5]);
    }
}

#[test]
fn floats_in_keys_find_the_state_that_an_equal_key_left_on_disk() {
    fn new_keys<const BY_BITS: bool>() -> usize {
        let memory = ("taskmanager.memory.managed.size", "1mb");
        let env = configured(1, &[("state.backend.type", "disk"), memory]);
        let floats = [-0.0, f64::NAN, 0.0, -f64::NAN].map(Float::<BY_BITS>);
        let keys = floats.into_iter().flat_map(|float| (0..10_000).map(move |id| (id, float)));
        let keyed = env.from_elements(keys).key_by(|own| *own);
        let firsts = keyed.filter_with_state("new", |seen, _| seen.replace(()).is_none()).collect();
        run(env);
        firsts.take().len()
    }
    assert_eq!([new_keys::<false>(), new_keys::<true>()], [20_000, 40_000]);
}

#[test]
fn few_large_records_are_in_memory_while_runs_are_merged() {
    static READ: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);

    /// Counts those that have been read back, and are still there.
    #[derive(Serialize)]
    struct Counted(String, #[serde(skip)] bool);

    impl<'de> Deserialize<'de> for Counted {
        fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            let (text,) = <(String,)>::deserialize(from)?;
            let is_large = text.len() > 100;
            MOST.fetch_max(READ.fetch_add(is_large.into(), SeqCst) + 1, SeqCst);
            Ok(Self(text, is_large))
        }
    }

    impl Drop for Counted {
        fn drop(&mut self) {
            READ.fetch_sub(self.1.into(), SeqCst);
        }
    }

    let env = laid_out((1, "1mb", true));
    let length = |n: usize| if n.is_multiple_of(10) { 200_000 - n } else { n % 7 };
    let texts = env.from_iter(0..600).map(move |n| Counted("x".repeat(length(n)), false));
    let all = texts.grouped_all().sorted_by(|a, b| b.0.len().cmp(&a.0.len()));
    let lengths = all.reduce_group("lengths", |(), all, out| {
        out.collect_all(all.map(|own| own.0.len()));
        Ok(())
    });
    let lengths = lengths.collect();
    run(env);
    assert_same(&lengths.take(), &Vec::from_iter(sorted((0..600).map(length)).into_iter().rev()));
    assert!(MOST.load(SeqCst) <= 5, "{MOST:?} are more than the memory holds");
}

#[test]
fn a_cancel_ends_a_group_that_is_being_read() {
    let (env, log) = (laid_out((1, "64kb", true)), Log::default());
    let own = log.clone();
    let all = env.from_iter(0..20_000_u64).map_partition("slow", move |all, out| {
        own.add("begun");
        wait_until("the job stops", || out.is_stopping());
        own.add(format!("{} more", all.count()));
        emit(out, ())
    });
    all.discard();
    let job = start(env);
    wait_until("the group is begun", || log.count("begun") == 1);
    cancel(job);
    assert_eq!(log.events(), ["begun", "0 more"]);
}

#[test]
fn a_full_disk_fails_the_job_and_publishes_nothing() {
    let scratch = Scratch::new();
    let input = scratch.write("in", String::from_iter((0..20_000).map(|n| format!("w{n}\n"))));
    let (output, memory) = (scratch.path("out"), "-Dtaskmanager.memory.managed.size=64kb");
    let job = command("word_count", &["--input", &input, "--output", &output, "-p2", memory]);
    let message = Process::start(&mut with_full_disk(&job)).finish().failure();
    assert_says(message, "(see `io.tmp.dirs`)");
    assert_eq!(scratch.names(), ["in"]);
}

#[test]
fn seeded_state_goes_to_the_disk_backend_in_batch_mode() {
    #[derive(Serialize, Deserialize)]
    struct Seen {
        #[serde(skip)]
        is_fresh: bool,
    }

    let memory = ("taskmanager.memory.managed.size", "4kb");
    let settings = [("execution.runtime-mode", "batch"), ("state.backend.type", "disk"), memory];
    let (env, log) = (configured(1, &settings), Log::default());
    let (own, keys) = (log.clone(), env.from_iter(0..10_000_u32).key_by(|n| n % 5_000));
    let seen = keys.map_with_state("seen", move |seen: &mut Option<Seen>, _| {
        if let Some(Seen { is_fresh: false }) = seen.replace(Seen { is_fresh: true }) {
            own.add("read back");
        }
    });
    seen.seed();
    SavepointWriter::new().write(env, Scratch::new().path("saved")).unwrap();
    assert!(log.count("read back") > 0);
}
