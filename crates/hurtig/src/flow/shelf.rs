//! Where the operators of one worker keep what outlasts a superstep, or what they share.

use std::{any::Any, cell::RefCell, rc::Rc};

use foldhash::HashMap;

use crate::basics::error::Result;

/// The number of the operator that owns it, and one of that operator's choice.
type Label = (usize, usize);

#[derive(Default)]
pub(crate) struct Shelf(RefCell<HashMap<Label, Rc<dyn Any>>>);

impl Shelf {
    /// What is there, which is made first if nothing is.
    pub(crate) fn get<T: 'static>(
        &self,
        label: Label,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Rc<RefCell<T>>> {
        if let Some(found) = self.0.borrow().get(&label) {
            return Ok(Rc::clone(found).downcast().expect("a label has one type"));
        }
        let made = Rc::new(RefCell::new(make()?));
        self.0.borrow_mut().insert(label, Rc::clone(&made) as Rc<dyn Any>);
        Ok(made)
    }

    /// Removes all that an operator owns.
    pub(crate) fn clear(&self, owner: usize) {
        self.0.borrow_mut().retain(|(own, _), _| *own != owner);
    }
}
