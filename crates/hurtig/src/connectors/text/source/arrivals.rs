//! The files that come to a watched folder, and go from it.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{
    input::Input,
    positions::{Mark, Positions},
    progress::Inputs,
};
use crate::{
    Result, SourceContext,
    connectors::listing::{Change, Listing, Watch},
};

pub(super) struct Arrivals {
    watch: Watch,
    /// Of each file that is known, by its key.
    splits: HashMap<String, u32>,
    next_split: u32,
    /// A split stays open while nothing is unread, so that the folder holds the watermark back until
    /// it goes idle, as any live input does. It is that of the last file.
    resting: Option<u32>,
    has_begun: bool,
}

impl Arrivals {
    pub(super) fn start(
        listing: &Arc<Listing>,
        interval: Duration,
        inputs: &Inputs,
    ) -> Result<Self> {
        let known =
            inputs.all.values().filter_map(|own| Some((&*own.key, own.regular_file()?, own.size)));
        Ok(Self {
            watch: Watch::start(listing, interval, known)?,
            splits: inputs.all.iter().map(|(&split, input)| (input.key.clone(), split)).collect(),
            next_split: inputs.all.keys().next_back().map_or(0, |last| last + 1),
            resting: None,
            has_begun: false,
        })
    }

    /// Whether the files that were there at the start have been taken.
    pub(super) fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub(super) fn rest_on(&mut self, split: u32) {
        self.resting = Some(split);
    }

    /// Opens and returns the splits that there are to read, if there is any news. All that are known
    /// must have ended.
    pub(super) fn take(
        &mut self,
        inputs: &mut Inputs,
        positions: &mut Positions,
        ctx: &mut SourceContext<'_>,
    ) -> Result<Option<VecDeque<u32>>> {
        if self.resting.is_none() {
            let split = self.new_split();
            ctx.open_split(*self.resting.insert(split), inputs.source.name());
        }
        let Some(changes) = self.watch.poll(ctx.waker())? else {
            self.resting.filter(|_| !self.has_begun).inspect(|&split| ctx.split_is_behind(split));
            return Ok(None);
        };
        self.has_begun = true;
        let mut unread = VecDeque::new();
        for change in changes {
            let old = match change {
                Change::Gone(key) => self.splits.remove(&key),
                Change::Found(listed) => {
                    let (split, input) = (self.new_split(), Arc::new(Input::of(listed)));
                    inputs.all.insert(split, Arc::clone(&input));
                    inputs.total_bytes += input.size;
                    let old = self.splits.insert(input.key.clone(), split);
                    match old {
                        Some(old) => positions.carry_over(inputs, old, split)?,
                        None => positions.add(split, Mark::default()),
                    }
                    // Reading it would give whatever has been written since, however little.
                    if input.size == 0 {
                        positions.end(inputs, split);
                    }
                    if !positions.has_ended(split) {
                        ctx.open_split(split, &input.name);
                        unread.push_back(split);
                    }
                    old
                }
            };
            if let Some(old) = old {
                inputs.all.remove(&old);
                positions.remove(old);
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
