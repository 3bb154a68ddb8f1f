//! A damaged checkpoint gives an error that names the file, and never a panic or wrong state.

use std::{fs, path::Path};

use hurtig::ErrorKind;
use proptest::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    BACKENDS, driver,
    fixture::{Frozen, VERSION_1, copy_savepoint},
    support::*,
};

struct Copy {
    scratch: Scratch,
    /// The manifest comes first.
    files: Vec<String>,
}

impl Copy {
    fn new() -> Self {
        let scratch = Scratch::new();
        copy_savepoint(VERSION_1.as_ref(), scratch.path("saved").as_ref());
        let segments = names(scratch.path("saved/segments"))
            .into_iter()
            .map(|name| format!("segments/{name}"));
        let files = ["checkpoint-1".to_owned()].into_iter().chain(segments);
        Self { files: files.map(|name| scratch.path(&format!("saved/{name}"))).collect(), scratch }
    }

    /// Restores with one file changed, and puts that back.
    fn restore_with(
        &self,
        file: &str,
        backend: usize,
        change: impl FnOnce(&mut Vec<u8>),
    ) -> Option<hurtig::Error> {
        let whole = fs::read(file).unwrap();
        let mut bytes = whole.clone();
        change(&mut bytes);
        fs::write(file, &bytes).unwrap();
        let folder = self.scratch.path("saved");
        let settings = [BACKENDS[backend], &[("execution.state-recovery.path", &folder)]].concat();
        let error = Frozen::start(driver(2, &settings)).err();
        assert_eq!(fs::read(file).unwrap(), bytes);
        fs::write(file, whole).unwrap();
        error
    }
}

pub(crate) fn with_checksum(manifest: &mut Vec<u8>, change: impl FnOnce(&mut Vec<u8>)) {
    manifest.truncate(manifest.len() - 8);
    change(manifest);
    manifest.extend(xxh3_64(manifest).to_le_bytes());
}

#[test]
fn flipped_cut_and_added_bytes_are_found() {
    let copy = Copy::new();
    let file = prop_oneof![Just(0), 0..copy.files.len()];
    for_random(
        600,
        (file, any::<prop::sample::Index>(), 1..=u8::MAX, 0..4, 0..2_usize),
        |(file, at, bits, kind, backend)| {
            let file = &copy.files[file];
            let error =
                copy.restore_with(file, backend, |bytes| match (kind, at.index(bytes.len())) {
                    (0, at) => bytes.truncate(at),
                    (1, at) => bytes.insert(at, bits),
                    (_, at) => bytes[at] ^= bits,
                });
            let error = error.expect("the damage should be found");
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert_says(error, &format!("{file} is damaged"));
        },
    );
}

/// A checksum cannot tell these from real manifests, so some restore. None may panic or hang.
#[test]
fn a_manifest_that_lies_causes_no_panic() {
    let copy = Copy::new();
    let refused = std::cell::Cell::new(0);
    for_random(
        300,
        (any::<prop::sample::Index>(), 1..=u8::MAX, 0..2_usize),
        |(at, bits, backend)| {
            let error = copy.restore_with(&copy.files[0], backend, |bytes| {
                with_checksum(bytes, |bytes| *at.get_mut(bytes) ^= bits);
            });
            assert!(
                error.as_ref().is_none_or(|error| !error.to_string().contains("panicked")),
                "{error:?}"
            );
            refused.update(|count| count + usize::from(error.is_some()));
        },
    );
    assert!(refused.get() > 150, "only {} were refused", refused.get());
}

#[test]
fn a_missing_or_swapped_segment_is_named() {
    let copy = Copy::new();
    let other = fs::read(&copy.files[2]).unwrap();
    assert_says(
        copy.restore_with(&copy.files[1], 0, |bytes| *bytes = other).unwrap(),
        &copy.files[1],
    );
    fs::remove_file(&copy.files[1]).unwrap();
    assert_says(copy.restore_with(&copy.files[0], 0, |_| ()).unwrap(), &copy.files[1]);
    assert!(Path::new(&copy.files[2]).exists());
}

#[test]
fn a_later_format_is_refused_by_its_version() {
    let copy = Copy::new();
    let error =
        copy.restore_with(&copy.files[0], 0, |bytes| with_checksum(bytes, |bytes| bytes[8] = 2));
    assert_says(error.unwrap(), "has format version 2");
}
