//! The files that come to a watched folder and go from it, as the splits of its source.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{
    Listed, Listing,
    watch::{Change, Watch},
};
use crate::{Result, SourceContext, storage::File};

pub(in crate::connectors) struct Arrivals {
    name: String,
    watch: Watch,
    /// Of each file that is known, by its key.
    splits: HashMap<String, u32>,
    next_split: u32,
    /// A split stays open while nothing is unread, so that the folder holds the watermark back until
    /// it goes idle, as any live input does. It is that of the last file.
    resting: Option<u32>,
    /// Whether the files that were there at the start have been taken, and whether they have been read.
    has_begun: bool,
    has_caught_up: bool,
}

impl Arrivals {
    /// `known` has the split of each file that the reader has already, its key, and the size that it
    /// is known at.
    pub(in crate::connectors) fn start<'a>(
        name: String,
        (listing, interval): (&Arc<Listing>, Duration),
        known: impl Iterator<Item = (u32, &'a str, &'a File, u64)> + Clone,
    ) -> Result<Self> {
        let files = known.clone().map(|(_, key, file, size)| (key, file, size));
        let splits: HashMap<_, _> = known.map(|(split, key, ..)| (key.to_owned(), split)).collect();
        Ok(Self {
            name,
            watch: Watch::start(listing, interval, files)?,
            next_split: splits.values().max().map_or(0, |last| last + 1),
            splits,
            resting: None,
            has_begun: false,
            has_caught_up: false,
        })
    }

    pub(in crate::connectors) fn has_backlog(&self) -> bool {
        !self.has_caught_up
    }

    /// In place of finishing the last split that had anything unread.
    pub(in crate::connectors) fn rest_on(&mut self, split: u32) {
        self.resting = Some(split);
    }

    /// Opens and returns the splits that there are to read, if there is any news. All that are known
    /// must have ended.
    ///
    /// `replace` gets the split that a file had, if any, and unless it has gone its new split and how
    /// it is now. It says whether there is something to read.
    pub(in crate::connectors) fn take(
        &mut self,
        ctx: &mut SourceContext<'_>,
        mut replace: impl FnMut(Option<u32>, Option<(u32, Listed)>) -> Result<bool>,
    ) -> Result<Option<VecDeque<u32>>> {
        self.has_caught_up = self.has_begun;
        if self.resting.is_none() {
            let split = self.new_split();
            ctx.open_split(*self.resting.insert(split), &self.name);
        }
        let Some(changes) = self.watch.poll(ctx.waker())? else {
            self.resting.filter(|_| !self.has_begun).inspect(|&split| ctx.split_is_behind(split));
            return Ok(None);
        };
        self.has_begun = true;
        let mut unread = VecDeque::new();
        for change in changes {
            match change {
                Change::Gone(key) => _ = replace(self.splits.remove(&key), None)?,
                Change::Found(listed) => {
                    let (split, location) = (self.new_split(), listed.file.location().clone());
                    let old = self.splits.insert(listed.key.clone(), split);
                    if replace(old, Some((split, listed)))? {
                        ctx.open_split(split, location);
                        unread.push_back(split);
                    }
                }
            }
        }
        self.resting.take_if(|_| !unread.is_empty()).inspect(|&split| ctx.finish_split(split));
        Ok(Some(unread))
    }

    fn new_split(&mut self) -> u32 {
        self.next_split += 1;
        self.next_split - 1
    }
}
