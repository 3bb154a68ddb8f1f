//! Which of a file's columns a record type needs.

use arrow_schema::{DataType, Fields};

use crate::connectors::formats::binary::{Fault, FieldNames, Outcome, Shape};

/// For each top-level column that is read, the indices of those under it that hold values.
pub(super) fn needed(shape: &Shape, columns: &Fields) -> Outcome<Vec<Vec<usize>>> {
    let names = || Vec::from_iter(columns.iter().map(|own| own.name().as_str())).join("`, `");
    let needed = Leaves(0).of_fields(Some(shape), columns)?;
    match shape {
        Shape::Tuple(fields) if fields.len() != columns.len() => Err(Fault::new(format!(
            "the tuple has {} fields, and the columns are `{}`; read it into a struct",
            fields.len(),
            names()
        ))),
        _ if needed.is_empty() => {
            Err(Fault::new(format!("none of its columns is a field of the record: `{}`", names())))
        }
        _ => Ok(needed),
    }
}

/// Counts the columns that hold values, which are numbered depth first.
struct Leaves(usize);

impl Leaves {
    /// Without a shape, all are needed.
    fn of_fields(&mut self, shape: Option<&Shape>, stored: &Fields) -> Outcome<Vec<Vec<usize>>> {
        let mut wanted = vec![Some(None); stored.len()];
        if let Some(Shape::Struct(_, fields)) = shape {
            wanted.fill(None);
            let names = Vec::from_iter(fields.iter().map(|field| field.name.as_str()));
            for (index, name) in
                FieldNames::pair(&names, stored.iter().map(|own| own.name().as_str()))?
            {
                wanted[index] =
                    Some(fields.iter().find(|own| own.name == name).map(|own| &own.shape));
            }
        }
        let mut needed = Vec::new();
        for (field, wanted) in stored.iter().zip(wanted) {
            let leaves = self.of(wanted.flatten(), field.data_type());
            needed.extend(wanted.and(Some(leaves.map_err(|fault| fault.within(field.name()))?)));
        }
        Ok(needed)
    }

    fn of(&mut self, shape: Option<&Shape>, stored: &DataType) -> Outcome<Vec<usize>> {
        let (first, shape) = (self.0, shape.map(|own| own.required().1));
        match (stored, shape) {
            (DataType::Struct(fields), _) => match self.of_fields(shape, fields)?.concat() {
                // Something must tell whether the struct is null.
                none if none.is_empty() => Ok((first..self.0).collect()),
                some => Ok(some),
            },
            (DataType::List(item), Some(Shape::List(shape))) => {
                self.of(Some(shape), item.data_type())
            }
            (DataType::Map(entries, _), Some(Shape::Map(shapes)))
                if let DataType::Struct(entry) = entries.data_type() =>
            {
                let parts = shapes
                    .iter()
                    .zip(entry)
                    .map(|(own, part)| self.of(Some(own), part.data_type()));
                Ok(parts.collect::<Outcome<Vec<_>>>()?.concat())
            }
            (DataType::List(inner) | DataType::Map(inner, _), _) => {
                self.of(None, inner.data_type())
            }
            _ => {
                self.0 += 1;
                Ok(vec![first])
            }
        }
    }
}
