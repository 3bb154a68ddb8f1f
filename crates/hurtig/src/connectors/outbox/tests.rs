//! The outbox against a model of a server, and against the files of its first version.

use std::{
    fs, io,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    path::Path,
    sync::{Arc, Mutex},
};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;
use crate::{ErrorKind, connectors::lock, storage::Location};

const FIXTURE: &str = "tests/state/fixtures/outbox-1";

/// Records that start with this are always rejected.
const POISON: u8 = 255;

#[derive(Clone, Copy, Debug)]
enum Mishap {
    None,
    /// The call fails, before or after it has had its effect.
    DownBefore,
    DownAfter,
    /// The process dies, likewise.
    DeathBefore,
    DeathAfter,
}

#[derive(Default)]
struct World {
    committed: Vec<Vec<u8>>,
    marker: Option<Marker>,
    /// One for each call to come.
    mishaps: Vec<Mishap>,
}

struct Model {
    world: Arc<Mutex<World>>,
    open: Vec<Vec<u8>>,
}

impl Model {
    fn call<R>(
        &mut self,
        effect: impl FnOnce(&mut World, &mut Vec<Vec<u8>>) -> Result<R, Fault>,
    ) -> Result<R, Fault> {
        let mut world = lock(&self.world);
        let mishap = world.mishaps.pop().unwrap_or(Mishap::None);
        let has_effect = !matches!(mishap, Mishap::DownBefore | Mishap::DeathBefore);
        match (mishap, has_effect.then(|| effect(&mut world, &mut self.open))) {
            (Mishap::None, Some(outcome)) => outcome,
            (Mishap::DeathBefore | Mishap::DeathAfter, _) => resume_unwind(Box::new(mishap)),
            _ => Err(Fault::Down(Error::new(ErrorKind::Io, "down"))),
        }
    }
}

impl Server for Model {
    fn begin(&mut self) -> Result<Option<Marker>, Fault> {
        assert!(self.open.is_empty(), "the last transaction was not ended");
        self.call(|world, _| Ok(world.marker))
    }

    fn send(&mut self, records: Records<'_>) -> Result<(), Fault> {
        self.call(|_, open| {
            open.extend(records.map(<[u8]>::to_vec));
            let is_sound = open.iter().all(|record| record.first() != Some(&POISON));
            is_sound.then_some(()).ok_or(Fault::Rejected(invalid("poison")))
        })
    }

    fn commit(&mut self, marker: Marker) -> Result<(), Fault> {
        self.call(|world, open| {
            world.committed.append(open);
            world.marker = Some(marker);
            Ok(())
        })
    }

    fn abort(&mut self) {
        self.open.clear();
    }
}

struct Rig {
    world: Arc<Mutex<World>>,
    store: Store,
    folder: tempfile::TempDir,
}

/// By round and instance.
type Output = Vec<[Vec<Vec<u8>>; 3]>;

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::under(&Location::local(folder.path()), 0).unwrap();
        Self { world: Arc::default(), store, folder }
    }

    /// That of a process that has just started.
    fn ledger(&self, options: Options, is_atomic: bool) -> Ledger {
        let server = Box::new(Model { world: Arc::clone(&self.world), open: Vec::new() });
        let courier = Courier::new(server, ("the model", options), Default::default());
        let mut ledger = Ledger::new(courier, self.store.clone(), is_atomic);
        ledger.chunk_bytes = 100;
        ledger
    }

    fn stage(&self, checkpoint: u64, base: Marker, output: &Output) -> Epoch {
        let log = |instance: usize| {
            let mut writer = LogWriter::new(instance);
            for (round, records) in (0..).zip(output.iter().map(|own| &own[instance])) {
                for records in records.chunks(3) {
                    let mut block = Block::new(b"head");
                    for record in records {
                        block.push(|out| Ok(io::Write::write_all(out, record)?)).unwrap();
                    }
                    block.set_round(round);
                    writer.append(&mut block, &self.store).unwrap();
                }
            }
            (writer.log.records > 0).then(|| writer.finish(&self.store).unwrap())
        };
        Epoch { checkpoint, base: Some(base), logs: (0..3).rev().filter_map(log).collect() }
    }

    fn restore(&self, epoch: &Epoch, forces_resume: bool) -> Result<Marker, String> {
        let mut ledger = self.ledger(Options { forces_resume, ..Options::default() }, false);
        ledger.commit(epoch.clone()).map_err(|error| error.to_string())
    }

    /// Starts a job, and stages a first checkpoint with one record.
    fn begin(&self) -> Epoch {
        self.one(1, self.restore(&Epoch::default(), false).unwrap())
    }

    fn one(&self, checkpoint: u8, base: Marker) -> Epoch {
        self.stage(checkpoint.into(), base, &vec![[vec![vec![checkpoint]], vec![], vec![]]])
    }

    fn committed(&self) -> Vec<u8> {
        lock(&self.world).committed.concat()
    }

    fn path(&self, log: &Log) -> String {
        self.store.name(log.id)
    }
}

fn mishap() -> impl Strategy<Value = Mishap> {
    prop_oneof![
        12 => Just(Mishap::None),
        1 => Just(Mishap::DownBefore),
        1 => Just(Mishap::DownAfter),
        1 => Just(Mishap::DeathBefore),
        1 => Just(Mishap::DeathAfter),
    ]
}

fn output() -> impl Strategy<Value = Output> {
    let record = prop::collection::vec(prop_oneof![9 => 0..POISON, 1 => Just(POISON)], 0..6);
    prop::collection::vec(prop::array::uniform3(prop::collection::vec(record, 0..6)), 0..4)
}

proptest! {
    #![proptest_config(Config { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn each_record_is_committed_once_and_in_order_whatever_happens(
        mut outputs in prop::collection::vec(output(), 1..4),
        mishaps in prop::collection::vec(mishap(), 0..300),
        (skips_rejected, is_atomic) in prop::sample::select(&[(false, false), (false, true), (true, false)][..]),
    ) {
        let (rig, options) = (Rig::new(), Options { skips_rejected, ..Options::default() });
        lock(&rig.world).mishaps = mishaps;
        let mut ledger = rig.ledger(options, is_atomic);
        let mut commit = |epoch: Epoch| loop {
            let before = lock(&rig.world).committed.len();
            match catch_unwind(AssertUnwindSafe(|| ledger.commit(epoch.clone()))) {
                Ok(outcome) => break outcome.unwrap(),
                Err(death) => assert!(death.is::<Mishap>()),
            }
            let added = (lock(&rig.world).committed.len() - before) as u64;
            assert!(!is_atomic || [0, epoch.logs.iter().map(|log| log.records).sum()].contains(&added));
            ledger = rig.ledger(options, is_atomic);
        };
        let (mut base, mut expected) = (commit(Epoch::default()), Vec::new());
        let is_sound = |record: &Vec<u8>| record.first() != Some(&POISON);
        for (checkpoint, output) in (1..).zip(&mut outputs) {
            output.iter_mut().flatten().for_each(|own| own.retain(|own| skips_rejected || is_sound(own)));
            expected.extend(output.iter().flatten().flatten().filter(|own| is_sound(own)).cloned());
            let epoch = rig.stage(checkpoint, base, output);
            base = commit(epoch.clone());
            prop_assert_eq!(commit(epoch), base);
            prop_assert_eq!(&lock(&rig.world).committed, &expected);
        }
    }
}

#[test]
fn an_older_checkpoint_or_savepoint_is_refused_after_later_output() {
    let rig = Rig::new();
    let first = rig.begin();
    let after = rig.restore(&first, false).unwrap();
    let savepoint = Epoch { checkpoint: 1, ..Epoch::default() };
    assert_eq!(rig.restore(&savepoint, false), Ok(after));
    let second = rig.one(2, after);
    rig.restore(&second, false).unwrap();
    for epoch in [&first, &savepoint] {
        assert!(rig.restore(epoch, false).unwrap_err().contains("from after checkpoint 1"));
    }
    lock(&rig.world).marker = None;
    assert!(rig.restore(&first, false).unwrap_err().contains("from after checkpoint 1"));

    // The other run numbers its checkpoint alike, and is told apart all the same.
    let rival = rig.one(2, rig.restore(&savepoint, true).unwrap());
    rig.restore(&rival, false).unwrap();
    assert!(rig.restore(&second, false).unwrap_err().contains("a copy of the job"));
    assert_eq!(rig.committed(), [1, 2, 2]);
}

#[test]
fn without_a_marker_only_a_receipt_settles_what_was_delivered() {
    let rig = Rig::new();
    let first = rig.begin();
    let after = rig.restore(&first, false).unwrap();
    lock(&rig.world).marker = None;
    assert_eq!(rig.restore(&first, false), Ok(after));
    let second = rig.one(2, after);
    lock(&rig.world).marker = None;
    assert!(rig.restore(&second, false).unwrap_err().contains("unknown how much"));
    rig.restore(&second, true).unwrap();
    assert_eq!(rig.committed(), [1, 2]);
}

#[test]
fn a_server_that_has_lost_commits_is_noticed() {
    let rig = Rig::new();
    let first = rig.begin();
    let second = rig.one(2, rig.restore(&first, false).unwrap());
    lock(&rig.world).marker = first.base;
    assert!(rig.restore(&first, false).unwrap_err().contains("is missing"));
    assert!(rig.restore(&second, false).unwrap_err().contains("has lost commits"));
}

#[test]
fn any_damage_to_a_log_is_found() {
    let rig = Rig::new();
    let epoch = rig.begin();
    let path = rig.path(&epoch.logs[0]);
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x41;
        for damaged in [&flipped, &whole[..at]] {
            fs::write(&path, damaged).unwrap();
            assert!(rig.restore(&epoch, false).unwrap_err().contains(&path), "at {at}");
        }
    }
    fs::remove_file(path).unwrap();
    rig.restore(&epoch, true).unwrap();
    assert_eq!(rig.committed(), [0; 0]);
}

#[test]
fn the_files_of_version_1_are_delivered() {
    let (rig, fixture) = (Rig::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join(FIXTURE));
    let staged: Staged =
        serde_json::from_slice(&fs::read(fixture.join("staged.json")).unwrap()).unwrap();
    for name in staged.logs.iter().map(|log| format!("{:016x}.log", log.id)) {
        let folder = rig.folder.path().join("outbox/0000000000000000");
        fs::copy(fixture.join(&name), folder.join(name)).unwrap();
    }
    lock(&rig.world).marker = "checkpoint=6 epoch=00000000000000ab records=2".parse().ok();
    let end = rig.restore(&Epoch { checkpoint: 7, base: staged.base, logs: staged.logs }, false);
    assert_eq!(end.unwrap().to_string(), "checkpoint=7 epoch=0000000000000003 records=4");
    assert_eq!(lock(&rig.world).committed, ["one", "two", "", "four"].map(str::as_bytes));
}
