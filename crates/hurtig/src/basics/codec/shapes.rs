//! Numbers the lists of names that an encoder meets.
//!
//! Serde reveals a struct's fields one at a time, so the lists form a tree, walked one name per
//! field. Each node remembers the last step taken from it. For a run of like records, a step is
//! then one comparison of pointers.

use foldhash::HashMap;

use super::dictionary::{FIXED_BASE, fixed_number};

/// A list of names, which may still grow. The default is the empty list.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Names(usize);

/// Every list of names met so far.
pub(super) struct Shapes {
    nodes: Vec<Node>,
    steps: HashMap<(Names, &'static str), Names>,
    /// The finished lists, with their numbers.
    shapes: Vec<(u64, Names)>,
    /// How many of those have been handed out by `take_new`.
    defined: usize,
    is_fixed: bool,
}

#[derive(Default)]
struct Node {
    /// The list without its last name, and that name.
    parent: Option<(Names, &'static str)>,
    last_step: Option<(&'static str, Names)>,
    number: Option<u64>,
}

impl Shapes {
    /// Numbers shapes from 0.
    pub(super) fn counted() -> Self {
        let (nodes, steps) = (vec![Node::default()], HashMap::default());
        Self { nodes, steps, shapes: vec![], defined: 0, is_fixed: false }
    }

    /// Numbers shapes by their names.
    pub(super) fn fixed() -> Self {
        Self { is_fixed: true, ..Self::counted() }
    }

    /// A number that probably takes as many bytes as that of the next shape.
    #[inline]
    pub(super) fn likely_number(&self) -> u64 {
        if self.is_fixed { FIXED_BASE } else { 0 }
    }

    /// The list `names` with `name` added.
    #[inline]
    pub(super) fn extend(&mut self, names: Names, name: &'static str) -> Names {
        match self.nodes[names.0].last_step {
            Some((last, longer)) if std::ptr::eq(last, name) => longer,
            _ => self.look_up(names, name),
        }
    }

    fn look_up(&mut self, names: Names, name: &'static str) -> Names {
        let longer = *self.steps.entry((names, name)).or_insert_with(|| {
            self.nodes.push(Node { parent: Some((names, name)), ..Node::default() });
            Names(self.nodes.len() - 1)
        });
        self.nodes[names.0].last_step = Some((name, longer));
        longer
    }

    /// The number of a finished list.
    #[inline]
    pub(super) fn number(&mut self, names: Names) -> u64 {
        self.nodes[names.0].number.unwrap_or_else(|| self.finish(names))
    }

    #[cold]
    fn finish(&mut self, names: Names) -> u64 {
        let number =
            if self.is_fixed { fixed_number(&self.spell(names)) } else { self.shapes.len() as u64 };
        self.shapes.push((number, names));
        *self.nodes[names.0].number.insert(number)
    }

    #[inline]
    pub(super) fn has_new(&self) -> bool {
        self.defined < self.shapes.len()
    }

    /// The next shape that has a number but has not been defined.
    pub(super) fn take_new(&mut self) -> Option<(u64, Vec<&'static str>)> {
        let &(number, names) = self.shapes.get(self.defined)?;
        self.defined += 1;
        Some((number, self.spell(names)))
    }

    fn spell(&self, names: Names) -> Vec<&'static str> {
        let parent = |names: Names| self.nodes[names.0].parent;
        let steps = std::iter::successors(parent(names), |&(names, _)| parent(names));
        let mut names: Vec<_> = steps.map(|(_, name)| name).collect();
        names.reverse();
        names
    }
}
