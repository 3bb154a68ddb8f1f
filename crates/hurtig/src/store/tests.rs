use std::{collections::BTreeMap, sync::Arc};

use proptest::prelude::*;

use super::*;

type Model = BTreeMap<(u32, Vec<u8>), Vec<u8>>;

fn scratch(folder: &tempfile::TempDir, lookup_bytes: Option<usize>) -> Arc<Scratch> {
    Arc::new(Scratch::new(folder.path().to_owned(), lookup_bytes))
}

fn contents(layers: &[Layer]) -> Model {
    let (mut merge, mut found) = (Merge::of(layers).unwrap(), Vec::new());
    while let Some(Entry { hash, key, value }) = merge.peek() {
        found.extend(value.map(|value| ((hash, key.to_vec()), value.to_vec())));
        merge.advance().unwrap();
    }
    assert!(found.is_sorted_by(|a, b| a.0 < b.0));
    found.into_iter().collect()
}

/// Few hashes, so that they collide and span blocks.
fn key_of(number: u8) -> (u32, Vec<u8>) {
    (u32::from(number % 23).wrapping_mul(0x9E37_79B9), vec![number; usize::from(number % 3) + 1])
}

fn config() -> ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases: 48, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_store_is_a_map(
        flushes in prop::collection::vec(prop::collection::vec((any::<u8>(), prop::option::of(0..1500_usize)), 0..40), 1..50),
        lookup_bytes in prop::option::of(0..200_usize),
        range in any::<(u32, u32)>(),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let (mut store, mut model) = (Store::new(scratch(&folder, lookup_bytes), Vec::new()), Model::new());
        for (turn, flush) in flushes.into_iter().enumerate() {
            let mut changes = Changes::default();
            for (number, length) in flush {
                let ((hash, key), value) = (key_of(number), length.map(|length| vec![turn as u8; length]));
                changes.put(Entry { hash, key: &key, value: value.as_deref() });
                match value {
                    Some(value) => model.insert((hash, key), value),
                    None => model.remove(&(hash, key)),
                };
            }
            store.add(changes).unwrap();
            store.settle().unwrap();
        }
        for (hash, key) in (0..=u8::MAX).map(key_of) {
            prop_assert_eq!(store.get(hash, &key).unwrap(), model.get(&(hash, key.clone())).map(Vec::as_slice));
        }
        prop_assert_eq!(&contents(store.layers()), &model);

        let hashes = range.0.min(range.1)..=range.0.max(range.1);
        let part: Vec<_> = store.layers().iter().filter_map(|layer| layer.within(&hashes)).collect();
        model.retain(|(hash, _), _| hashes.contains(hash));
        prop_assert_eq!(contents(&part), model);
    }

    #[test]
    fn an_agenda_gives_its_keys_by_time(
        writes in prop::collection::vec((prop::collection::vec((any::<i64>(), any::<u8>()), 0..30), 0..5_usize), 1..60),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let (scratch, mut agenda) = (scratch(&folder, None), Agenda::default());
        let mut model = std::collections::BTreeSet::new();
        for (added, taken) in writes {
            for (time, (hash, key)) in added.into_iter().map(|(time, number)| (time >> (number % 64), key_of(number))) {
                agenda.add(time, hash, &key);
                model.insert((time, hash, key));
            }
            agenda.write(&scratch).unwrap();
            for _ in 0..taken {
                prop_assert_eq!(agenda.peek().map(|(time, hash, key)| (time, hash, key.to_vec())), model.pop_first());
                agenda.advance().unwrap();
            }
        }
    }
}

#[test]
fn a_long_run_of_changes_keeps_few_layers_and_leaves_no_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::new(scratch(&folder, None), Vec::new());
    for turn in 0..500_u32 {
        let mut changes = Changes::default();
        changes.put(Entry { hash: turn, key: &[], value: Some(&[0; 900]) });
        store.add(changes).unwrap();
        assert!(store.layers().len() <= MAX_LAYERS + 2);
    }
    assert_eq!(contents(store.layers()).len(), 500);
    drop(store);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_thinned_index_still_finds_every_key() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::new(scratch(&folder, Some(0)), Vec::new());
    let mut changes = Changes::default();
    (0..9_000)
        .for_each(|hash| changes.put(Entry { hash, key: &[], value: Some(&[hash as u8; 600]) }));
    store.add(changes).unwrap();
    store.settle().unwrap();
    assert!(store.memory() < 40_000);
    assert!((0..9_000).all(|hash| store.get(hash, &[]).unwrap() == Some(&[hash as u8; 600])));
}
