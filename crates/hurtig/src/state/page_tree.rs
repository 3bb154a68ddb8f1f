//! The pages of a list or a map, as a tree in the order of the collection.
//!
//! A page that has been loaded stays in the store, and is written again only if it has changed.
//! Whatever changes a page marks the branches above it too, since they say how long it is.

use std::{mem, ops::ControlFlow};

use super::{
    Ledger, NEVER, Reader, Writer,
    page::{FAN_OUT, Home, Reference, cut, is_unchanged},
};
use crate::basics::{error::Error, time::Timestamp};

/// What a leaf holds.
pub(super) trait Content: Sized {
    fn len(&self) -> usize;
    /// The earliest stamp.
    fn earliest(&self) -> Timestamp;
    fn write(&self, writer: &mut Writer<'_>) -> Result<(), Error>;
    fn read(reader: &mut Reader<'_>) -> Result<Self, Error>;
}

/// The pages that a row or a branch refers to.
pub(super) struct Pages<C>(Vec<Page<C>>);

struct Page<C> {
    node: Option<Node<C>>,
    /// How many items are in or below it, unless it has changed.
    len: usize,
    /// No stamp in or below it is earlier.
    earliest: Timestamp,
    /// In a map, the least hash that belongs here. The first of some pages takes lesser ones too.
    first_hash: u32,
    height: u8,
    home: Option<Home>,
    is_changed: bool,
}

enum Node<C> {
    Leaf(C),
    Branch(Pages<C>),
}

/// Which leaves to visit, and whether the visit changes more than their length.
#[derive(Clone, Copy)]
pub(super) enum Visit {
    Read,
    Change,
    /// Those that may have a stamp up to this.
    Due(Timestamp),
}

/// The leaves that an overfull one is split into, each after its least hash.
pub(super) type Parts<C> = Vec<(u32, C)>;

impl<C> Default for Pages<C> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<C: Content> Pages<C> {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many items they had when they were read or written.
    pub(super) fn stored_len(&self) -> usize {
        self.0.iter().map(|page| page.len).sum()
    }

    /// No stamp is earlier.
    pub(super) fn earliest(&self) -> Timestamp {
        self.0.iter().map(|page| page.earliest).min().unwrap_or(NEVER)
    }

    /// Adds leaves at the end, and loads nothing.
    pub(super) fn extend(&mut self, leaves: impl IntoIterator<Item = (u32, C)>) {
        self.0.extend(leaves.into_iter().map(Page::leaf));
        self.deepen();
    }

    pub(super) fn append(&mut self, other: Self) {
        self.0.extend(other.0);
        self.deepen();
    }

    /// The leaf that a hash belongs in, of which there must be one. A change comes with its stamp.
    pub(super) fn leaf_at(
        &mut self,
        hash: u32,
        change: Option<Timestamp>,
    ) -> Result<&mut C, Error> {
        let mut pages = self;
        loop {
            let index = pages.index_of(hash);
            let page = &mut pages.0[index];
            page.earliest = page.earliest.min(change.unwrap_or(NEVER));
            page.is_changed |= change.is_some();
            match page.open()? {
                Node::Leaf(content) => return Ok(content),
                Node::Branch(children) => pages = children,
            }
        }
    }

    fn index_of(&self, hash: u32) -> usize {
        self.0.partition_point(|page| page.first_hash <= hash).saturating_sub(1)
    }

    /// Offers `split` the leaves that have changed, or only the one of a hash, and drops those
    /// that are empty. It takes the items of a leaf for which it returns parts.
    pub(super) fn split(
        &mut self,
        hash: Option<u32>,
        split: &mut dyn FnMut(&mut C) -> Result<Parts<C>, Error>,
    ) -> Result<(), Error> {
        self.split_children(hash, split).map(|()| self.deepen())
    }

    fn split_children(
        &mut self,
        hash: Option<u32>,
        split: &mut dyn FnMut(&mut C) -> Result<Parts<C>, Error>,
    ) -> Result<(), Error> {
        let only = hash.map(|hash| self.index_of(hash));
        for index in only.map_or(0..self.0.len(), |index| index..index + 1).rev() {
            let page = &mut self.0[index];
            let mut parts: Vec<_> = match page.node.as_mut().filter(|_| page.is_changed) {
                None => continue,
                Some(Node::Leaf(content)) => split(content)?.into_iter().map(Page::leaf).collect(),
                Some(Node::Branch(children)) => {
                    children.split_children(hash, split)?;
                    if children.0.len() >= 2 * FAN_OUT {
                        Page::branches(mem::take(&mut children.0)).collect()
                    } else {
                        Vec::new()
                    }
                }
            };
            if let Some(first) = parts.first_mut() {
                first.first_hash = first.first_hash.min(page.first_hash);
            }
            if page.is_empty() {
                self.0.splice(index..=index, parts);
            }
        }
        Ok(())
    }

    /// Puts branches over each run of one height that is long, or that a higher page follows. So
    /// heights fall towards the end, where a list grows.
    fn deepen(&mut self) {
        let mut start = 0;
        while let Some(height) = self.0.get(start).map(|page| page.height) {
            let end = start + self.0[start..].iter().take_while(|own| own.height == height).count();
            if end - start >= 2 * FAN_OUT || self.0.get(end).is_some_and(|own| own.height > height)
            {
                let run = self.0.drain(start..end).collect();
                self.0.splice(start..start, Page::branches(run));
                start = 0;
            } else {
                start = end;
            }
        }
    }

    /// Counts the items that `visit` removes, and lets go of pages that were loaded only to be read.
    pub(super) fn visit<E: From<Error>>(
        &mut self,
        which: Visit,
        removed: &mut usize,
        visit: &mut impl FnMut(&mut C) -> Result<(), E>,
    ) -> Result<(), E> {
        let is_chosen = |page: &&mut Page<C>| match which {
            Visit::Due(cutoff) => page.earliest <= cutoff,
            Visit::Read | Visit::Change => true,
        };
        let mut chosen = self.0.iter_mut().filter(is_chosen);
        let visited = chosen.try_for_each(|page| page.visit(which, removed, visit));
        self.0.retain(|page| !page.is_empty());
        visited
    }

    /// Loads them all.
    pub(super) fn leaves(&mut self) -> Result<Vec<&C>, Error> {
        let (mut leaves, mut pending) = (Vec::new(), Vec::from_iter(self.0.iter_mut().rev()));
        while let Some(page) = pending.pop() {
            match page.open()? {
                Node::Leaf(content) => leaves.push(&*content),
                Node::Branch(children) => pending.extend(children.0.iter_mut().rev()),
            }
        }
        Ok(leaves)
    }

    pub(super) fn drain(self, take: &mut impl FnMut(C)) -> Result<(), Error> {
        self.0.into_iter().try_for_each(|mut page| {
            let node = mem::replace(page.open()?, Node::Branch(Self::default()));
            match node {
                Node::Leaf(content) => take(content),
                Node::Branch(children) => children.drain(take)?,
            }
            Ok(())
        })
    }

    /// Shows `look` each leaf, and leaves no trace. It breaks when it has used up the `loads`.
    pub(super) fn peek(
        &self,
        loads: &mut usize,
        look: &mut impl FnMut(&C) -> ControlFlow<Option<Error>>,
    ) -> ControlFlow<Option<Error>> {
        self.0.iter().try_for_each(|page| {
            let mut show = |node: &Node<C>, loads: &mut usize| match node {
                Node::Leaf(content) => look(content),
                Node::Branch(children) => children.peek(loads, look),
            };
            match (&page.node, &page.home) {
                (Some(node), _) => show(node, loads),
                (None, Some(home)) if *loads > 0 => home.pager.evicting(|| {
                    *loads -= 1;
                    match home.peek(|reader| Node::read(reader, page.height)) {
                        Ok(node) => show(&node, loads),
                        Err(error) => ControlFlow::Break(Some(error)),
                    }
                }),
                (None, _) => ControlFlow::Break(None),
            }
        })
    }

    pub(super) fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        writer.each(self.0.iter_mut(), |writer, page| page.write(writer))
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        reader.each(Page::read).map(Self)
    }
}

impl<C: Content> Node<C> {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(content) => content.len(),
            Self::Branch(children) => children.stored_len(),
        }
    }

    fn earliest(&self) -> Timestamp {
        match self {
            Self::Leaf(content) => content.earliest(),
            Self::Branch(children) => children.earliest(),
        }
    }

    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        match self {
            Self::Leaf(content) => content.write(writer),
            Self::Branch(children) => children.write(writer),
        }
    }

    fn read(reader: &mut Reader<'_>, height: u8) -> Result<Self, Error> {
        match height {
            0 => C::read(reader).map(Self::Leaf),
            _ => Pages::read(reader).map(Self::Branch),
        }
    }
}

impl<C: Content> Page<C> {
    fn new(node: Node<C>, first_hash: u32, height: u8) -> Self {
        let (len, earliest) = (node.len(), node.earliest());
        Self { node: Some(node), len, earliest, first_hash, height, home: None, is_changed: true }
    }

    fn leaf((first_hash, content): (u32, C)) -> Self {
        Self::new(Node::Leaf(content), first_hash, 0)
    }

    fn branches(pages: Vec<Self>) -> impl Iterator<Item = Self> {
        let len = pages.len();
        cut(pages.into_iter(), len, FAN_OUT).map(|children| {
            let (first_hash, height) = (children[0].first_hash, children[0].height + 1);
            Self::new(Node::Branch(Pages(children)), first_hash, height)
        })
    }

    fn is_empty(&self) -> bool {
        match &self.node {
            Some(Node::Leaf(content)) => content.len() == 0,
            Some(Node::Branch(children)) => children.is_empty(),
            None => false,
        }
    }

    #[inline]
    fn open(&mut self) -> Result<&mut Node<C>, Error> {
        match &mut self.node {
            Some(node) => Ok(node),
            absent => Ok(absent.insert(Self::load(self.home.as_ref(), self.height)?)),
        }
    }

    #[cold]
    fn load(home: Option<&Home>, height: u8) -> Result<Node<C>, Error> {
        home.expect("a page is in memory or in the store").load(|own| Node::read(own, height))
    }

    fn visit<E: From<Error>>(
        &mut self,
        which: Visit,
        removed: &mut usize,
        visit: &mut impl FnMut(&mut C) -> Result<(), E>,
    ) -> Result<(), E> {
        let unloaded = self.home.as_ref().filter(|_| self.node.is_none());
        let (counted, before) = (unloaded.map(|home| home.pager.loaded_bytes.get()), *removed);
        let node = self.open()?;
        let visited = match node {
            Node::Leaf(content) => {
                let (len, visited) = (content.len(), visit(content));
                *removed += len - content.len();
                visited
            }
            Node::Branch(children) => children.visit(which, removed, visit),
        };
        self.earliest = node.earliest();
        self.is_changed |= matches!(which, Visit::Change) || *removed > before;
        if let Some((home, counted)) = self.home.as_ref().zip(counted).filter(|_| !self.is_changed)
        {
            home.pager.evicting(|| self.node = None);
            home.count_loaded(counted);
        }
        visited
    }

    fn write(&mut self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let Some((pager, key)) = writer.pages else {
            return self.node.iter_mut().try_for_each(|node| node.write(writer));
        };
        let home = self.home.get_or_insert_with(|| Home::reserve(pager, key));
        if let Some(node) = self.node.as_mut().filter(|_| mem::take(&mut self.is_changed)) {
            home.store(writer, |writer| node.write(writer))?;
            self.len = node.len();
        }
        self.refer(writer)
    }

    fn refer(&self, writer: &mut Writer<'_>) -> Result<(), Error> {
        let home = self.home.as_ref().expect("it has been stored");
        home.refer(writer, (self.len, self.height), (self.earliest, self.first_hash))
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        let parts = reader.sequence()?;
        let Reference { home, len, bounds: (mut earliest, first_hash), height } =
            Reference::read(reader, parts)?;
        let mut node = None;
        if reader.ledger.is_some() {
            node = Self::restore(&home, height, reader)?;
            earliest = reader.restamp()?.unwrap_or(earliest);
        }
        Ok(Self { node, len, earliest, first_hash, height, home: Some(home), is_changed: false })
    }

    /// A restore must find every mistake, and leave nothing in an older form.
    fn restore(home: &Home, height: u8, reader: &Reader<'_>) -> Result<Option<Node<C>>, Error> {
        let (old, pager) = (home.get()?, &home.pager);
        pager.claimed.borrow_mut().iter_mut().for_each(|keys| keys.extend([home.key().to_vec()]));
        let node = Node::<C>::read(&mut Reader { bytes: &old, ..*reader }, height)?;
        let mut encoder = pager.encoder.borrow_mut();
        encoder.bytes().clear();
        let writer = &mut Writer::new(&mut encoder);
        match &node {
            Node::Leaf(content) => content.write(writer)?,
            Node::Branch(pages) => writer.each(pages.0.iter(), |own, page| page.refer(own))?,
        }
        if !is_unchanged(&old, encoder.bytes(), reader.ledger.is_some_and(Ledger::has_upgrades)) {
            home.put(Some(encoder.bytes()));
        }
        if pager.budget.is_some_and(|budget| pager.changes.borrow().bytes() > budget / 4) {
            pager.write_out()?;
        }
        Ok(pager.evicting(|| pager.budget.is_none().then_some(node)))
    }
}

impl<C> Drop for Page<C> {
    fn drop(&mut self) {
        if let Some(Home { pager, hash, id }) = &self.home
            && (self.height > 0 && self.node.is_none() && !pager.is_evicting.get())
        {
            pager.abandoned.borrow_mut().push((*hash, *id));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::list::Run;

    /// Returns the height of a branch over them.
    fn check(pages: &Pages<Run<usize>>) -> u8 {
        assert!(pages.0.len() < 8 * FAN_OUT, "{}", pages.0.len());
        for page in &pages.0 {
            if let Some(Node::Branch(children)) = &page.node {
                assert_eq!(check(children), page.height);
            }
        }
        pages.0.iter().map(|page| page.height + 1).max().unwrap()
    }

    #[test]
    fn lists_of_any_heights_join_in_order_to_a_low_and_narrow_tree() {
        for lengths in [&[1][..], &[33], &[1, 40, 3, 600]] {
            let (mut all, mut count) = (Pages::default(), 0);
            for length in lengths.iter().cycle().take(300) {
                let mut more = Pages::default();
                for value in count..count + length {
                    more.extend([(0, Run { values: vec![value], times: Vec::new() })]);
                }
                all.append(more);
                count += length;
            }
            assert!(check(&all) <= 5);
            assert!(all.leaves().unwrap().into_iter().map(|run| run.values[0]).eq(0..count));
        }
    }
}
