//! Damage is found, also behind a checksum that fits. A job that runs meanwhile is no damage.

use std::fs;

use proptest::prelude::{any, prop};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::*;
use crate::{
    damage::with_checksum,
    fixture::{VERSION_1, copy_savepoint},
};

fn problems(savepoint: impl AsRef<Path>) -> String {
    Verification::run(savepoint, &Config::new()).unwrap().problems.join("\n")
}

fn segments(savepoint: &Path) -> Vec<PathBuf> {
    committed_files(savepoint.join("segments"))
}

fn id_of(segment: &Path) -> u64 {
    u64::from_str_radix(segment.file_stem().unwrap().to_str().unwrap(), 16).unwrap()
}

/// Calls `look` while a file is changed.
fn while_changed<R>(file: &Path, change: impl FnOnce(&mut Vec<u8>), look: impl FnOnce() -> R) -> R {
    let whole = fs::read(file).unwrap();
    let mut bytes = whole.clone();
    change(&mut bytes);
    assert_ne!(bytes, whole);
    fs::write(file, bytes).unwrap();
    let seen = look();
    fs::write(file, whole).unwrap();
    seen
}

/// Gives each block the checksum of what it now holds.
fn reseal(segment: &Path, bytes: &mut [u8]) {
    let mut offset = 0;
    while let Some((length, rest)) = bytes[offset..].split_first_chunk_mut()
        && let Some((sum, rest)) = rest.split_first_chunk_mut()
        && let Some(body) = rest.get(..u32::from_le_bytes(*length) as usize)
    {
        *sum = xxh3_64_with_seed(body, id_of(segment) ^ offset as u64).to_le_bytes();
        offset += 12 + body.len();
    }
}

fn find(bytes: &[u8], part: &[u8]) -> usize {
    memchr::memmem::find(bytes, part).unwrap_or_else(|| panic!("there is no {part:?}"))
}

#[test]
fn a_later_format_is_no_damage() {
    let scratch = Scratch::new();
    let saved = Path::new(&scratch.path("saved")).to_owned();
    copy_savepoint(VERSION_1.as_ref(), &saved);
    let change = |bytes: &mut Vec<u8>| with_checksum(bytes, |bytes| bytes[8] = 2);
    let verify = || Verification::run(&saved, &Config::new());
    let outcome = while_changed(&saved.join("checkpoint-1"), change, verify);
    assert_says(outcome.unwrap_err(), "has format version 2");
}

#[test]
fn any_changed_byte_is_found_and_none_causes_a_panic() {
    let scratch = Scratch::new();
    let saved = Path::new(&scratch.path("saved")).to_owned();
    copy_savepoint(VERSION_1.as_ref(), &saved);
    let files = [segments(&saved), vec![saved.join("checkpoint-1")]].concat();
    let places = (prop::sample::select(files), any::<prop::sample::Index>(), 1..=u8::MAX);
    for_random(60, places, |(file, at, bits)| {
        let flip = |bytes: &mut Vec<u8>| *at.get_mut(bytes) ^= bits;
        assert_says(while_changed(&file, flip, || problems(&saved)), file.to_str().unwrap());

        let hide = |bytes: &mut Vec<u8>| match file.extension() {
            None => with_checksum(bytes, flip),
            Some(_) => {
                *at.get_mut(&mut bytes[12..]) ^= bits;
                reseal(&file, bytes);
                *bytes.last_mut().unwrap() ^= u8::from(*bytes == fs::read(&file).unwrap());
            }
        };
        while_changed(&file, hide, || {
            let is_sound =
                Verification::run(&saved, &Config::new()).is_ok_and(|own| own.problems.is_empty());
            let go_on = |_: hurtig::savepoint::Entry<'_>| ControlFlow::<()>::Continue(());
            let read =
                Savepoint::open(&saved).and_then(|own| own.for_each(&Selection::default(), go_on));
            assert!(read.is_ok() || !is_sound, "{read:?}");
        });
    });
}

#[test]
fn each_kind_of_damage_behind_a_checksum_is_named() {
    let scratch = Scratch::new();
    let changes = (0..40).map(Change::Push).chain([Change::Set(0xABCD)]);
    let saved = holder_with(&scratch, changes.map(|change| ("the key".into(), change)));
    let holds_key =
        |file: &PathBuf| memchr::memmem::find(&fs::read(file).unwrap(), b"the key").is_some();
    let (segment, manifest) =
        (segments(&saved).into_iter().find(holds_key).unwrap(), saved.join("checkpoint-1"));
    assert_eq!(problems(&saved), "");

    let in_segment = |change: &dyn Fn(&mut Vec<u8>)| {
        let change = |bytes: &mut Vec<u8>| {
            change(bytes);
            reseal(&segment, bytes);
        };
        while_changed(&segment, change, || problems(&saved))
    };
    // The row is its hash, two lengths, the key, and for each state four bytes and its value.
    let key = |bytes: &[u8]| find(bytes, b"the key");
    let page_hash = |bytes: &[u8]| find(bytes, b"\x62\x61\x65\x1b") + 4;
    let page_key = |bytes: &[u8]| {
        let hash = &bytes[page_hash(bytes)..][..4];
        find(bytes, &[hash, &[9]].concat()) + 6
    };
    let set = |place: &dyn Fn(&[u8]) -> usize, change: fn(u8) -> u8| {
        in_segment(&|bytes| {
            let place = place(bytes);
            bytes[place] = change(bytes[place]);
        })
    };
    assert_says(
        set(&|own| key(own) + 7, |byte| !byte),
        "has a state that the manifest does not list",
    );
    assert_says(set(&|own| find(own, b"\x19\xcd\xab"), |_| 0xFE), "not those of its kind of state");
    assert_says(set(&|own| key(own) - 7, |byte| byte - 1), "the key or its hash is malformed");
    assert_says(set(&|own| page_key(own) + 8, |byte| !byte), "a page of `list` is missing");
    assert_says(set(&|own| page_hash(own) + 3, |byte| !byte), "is not in its key's group");
    assert_says(set(&|own| find(own, b"\x18\x28\x3f") + 1, |_| 41), "is not as its row says");
    assert_says(in_segment(&|bytes| bytes[12..16].fill(255)), "its entries are out of order");
    assert_says(in_segment(&|bytes| bytes.truncate(20)), "is damaged or cut short");

    let in_manifest = |place: &dyn Fn(&[u8]) -> usize| {
        let change = |bytes: &mut Vec<u8>| {
            let place = place(bytes);
            bytes[place] ^= 1;
        };
        while_changed(&manifest, |bytes| with_checksum(bytes, change), || problems(&saved))
    };
    let id = &id_of(&segment).to_le_bytes()[..5];
    let size = fs::metadata(&segment).unwrap().len() as u8;
    assert_says(
        in_manifest(&|own| find(own, id) + find(&own[find(own, id)..], &[0x18, size, 2]) + 2),
        "it has 2 entries, and its manifest says 3",
    );
    assert_says(
        in_manifest(&|own| memchr::memmem::rfind(own, id).unwrap()),
        "a segment that it does not list",
    );
    assert_says(
        in_manifest(&|own| memchr::memmem::rfind(own, b"rules").unwrap()),
        "and no such state",
    );

    let vast = scratch.path("vast");
    fs::File::create(&vast).unwrap().set_len(1 << 40).unwrap();
    assert_says(problems(&vast), "is not a checkpoint");

    fs::remove_file(&segment).unwrap();
    assert_says(problems(&saved), segment.to_str().unwrap());
}

#[test]
fn a_state_directory_is_read_while_its_job_replaces_the_files() {
    let scratch = Scratch::new();
    let state_dir = scratch.path("state");
    let interval = ("execution.checkpointing.interval", "1ms");
    let env = configured(2, &[("execution.checkpointing.dir", &state_dir), interval]);
    let numbers = env
        .generate_endless(|_, _| (0..).inspect(|_| std::thread::sleep(Duration::from_micros(50))));
    numbers.key_by(|n| n % 20).reduce("greatest", u64::max).discard();
    let job = start(env);
    job.checkpoint().unwrap();
    wait_until("all keys have state", || lines(&state_dir, "greatest").len() == 20);

    let first = Savepoint::open(&state_dir).unwrap();
    let number = |savepoint: &Savepoint| savepoint.summary().unwrap().checkpoint.0;
    wait_until("many checkpoints have passed", || {
        assert_eq!(lines(&state_dir, "greatest").len(), 20);
        number(&Savepoint::open(&state_dir).unwrap()) > number(&first) + 20
    });
    cancel(job);
    fs::remove_dir_all(state_dir).unwrap();
    let env = environment(1);
    let values = first.values::<u64, u64>(&env, "greatest", "state").unwrap().collect();
    run(env);
    assert_eq!(values.take().len(), 20);
}
