//! The files that come to a watched folder, and go from it.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use crate::{
    Result, SourceContext,
    connectors::{
        listing::{Change, Listing, Watch},
        parquet::marks::Input,
    },
};

pub(in crate::connectors::parquet) struct Arrivals {
    name: String,
    watch: Watch,
    /// Of each file that has been found, by its key.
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
    /// The inputs' indices are their splits.
    pub(in crate::connectors::parquet) fn start(
        name: String,
        listing: &Arc<Listing>,
        interval: Duration,
        inputs: &[Input],
    ) -> Result<Self> {
        let known = inputs.iter().map(|own| (&*own.mark.key, &own.file, own.file.size()));
        Ok(Self {
            name,
            watch: Watch::start(listing, interval, known)?,
            splits: inputs.iter().map(|input| input.mark.key.clone()).zip(0..).collect(),
            next_split: inputs.len() as u32,
            resting: None,
            has_begun: false,
            has_caught_up: false,
        })
    }

    pub(super) fn has_backlog(&self) -> bool {
        !self.has_caught_up
    }

    pub(super) fn rest_on(&mut self, split: u32) {
        self.resting = Some(split);
    }

    /// Opens and returns the splits that there are to read, if there is any news. All inputs must
    /// have ended.
    pub(super) fn take(
        &mut self,
        inputs: &mut BTreeMap<u32, Input>,
        ctx: &mut SourceContext<'_>,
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
                Change::Gone(key) => {
                    drop(self.splits.remove(&key).map(|split| inputs.remove(&split)))
                }
                Change::Found(listed) => {
                    if let Some(known) =
                        self.splits.get(&listed.key).and_then(|own| inputs.get_mut(own))
                    {
                        known.file = listed.file;
                        known.check(true)?;
                        continue;
                    }
                    let (split, input) = (self.new_split(), Input::new(listed));
                    ctx.open_split(split, input.name());
                    self.splits.insert(input.mark.key.clone(), split);
                    inputs.insert(split, input);
                    unread.push_back(split);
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
