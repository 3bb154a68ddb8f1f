//! What the catalog says of the table, and names as SQL wants them.

use std::fmt;

use super::{Session, invalid, kind::Kind};
use crate::Error;

const FIND: &str = "
    SELECT n.nspname::text, c.relname::text, c.oid,
        EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = pg_catalog.to_regclass($1)";

const COLUMNS: &str = "
    SELECT attname::text, pg_catalog.format_type(atttypid, atttypmod), attnotnull,
        atthasdef OR attidentity <> '', attgenerated <> ''
    FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum";

pub(super) struct Table {
    pub(super) schema: String,
    pub(super) name: String,
    /// Those that can be written, in their order.
    pub(super) columns: Vec<Column>,
    /// The indices of an upsert's key.
    pub(super) key: Vec<usize>,
}

pub(super) struct Column {
    pub(super) name: String,
    pub(super) type_name: String,
    pub(super) kind: Kind,
    pub(super) refuses_null: bool,
    pub(super) has_default: bool,
}

impl Table {
    pub(super) fn describe(session: &Session, typed: &str, key: &[String]) -> Result<Self, Error> {
        let (client, what) = (&session.client, format!("look table `{typed}` up"));
        let found = session.run(&what, client.query_opt(FIND, &[&qualify(typed)?]))?;
        let found = found.ok_or_else(|| {
            invalid(format!(
                "there is no table `{typed}`; create it first, and mind that case counts"
            ))
        })?;
        let (oid, has_triggers): (u32, bool) = (found.get(2), found.get(3));
        let (schema, name) = (found.get(0), found.get(1));
        let mut table = Self { schema, name, columns: Vec::new(), key: Vec::new() };
        let rows = session.run(&what, client.query(COLUMNS, &[&oid]))?;
        // This resolves domains, enums and arrays, and needs no right to read the table.
        let all = session.run(&what, client.prepare(&format!("TABLE {}", table.quoted())))?;
        let writable = rows.iter().zip(all.columns()).filter(|(row, _)| !row.get::<_, bool>(4));
        table.columns.extend(writable.map(|(row, column)| Column {
            name: row.get(0),
            type_name: row.get(1),
            kind: Kind::of(column.type_(), column.type_modifier()),
            // A trigger may fill the column in.
            refuses_null: row.get::<_, bool>(2) && !has_triggers,
            has_default: row.get(3),
        }));
        for name in key {
            let index = table.find(name).map_err(|problem| invalid(format!("key {problem}")))?;
            // Nulls never conflict, so each would add a row.
            (table.columns[index].refuses_null, table.columns[index].has_default) = (true, false);
            table.key.push(index);
        }
        Ok(table)
    }

    /// The column of this name, or else the only one that differs from it in case alone.
    pub(super) fn find(&self, name: &str) -> Result<usize, String> {
        let names = || self.columns.iter().map(|column| column.name.as_str());
        let mut alike = names().enumerate().filter(|(_, own)| own.eq_ignore_ascii_case(name));
        let only = alike.next().filter(|_| alike.next().is_none()).map(|(index, _)| index);
        names().position(|own| own == name).or(only).ok_or_else(|| {
            let all = Vec::from_iter(names()).join("`, `");
            format!("`{name}` is not a column of {self} that can be written; those are `{all}`")
        })
    }

    pub(super) fn quoted(&self) -> String {
        format!("{}.{}", quote(&self.schema), quote(&self.name))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "table `{}.{}`", self.schema, self.name)
    }
}

pub(super) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Quotes `table` or `schema.table`. A part may be in double quotes already, and then hold dots.
fn qualify(typed: &str) -> Result<String, Error> {
    let (mut parts, mut is_quoted, mut has_quotes) = (vec![String::new()], false, false);
    let mut letters = typed.chars().peekable();
    while let Some(letter) = letters.next() {
        let part = parts.last_mut().expect("there is one from the start");
        match letter {
            '"' if is_quoted && letters.next_if_eq(&'"').is_none() => is_quoted = false,
            '"' if part.is_empty() && !has_quotes => (is_quoted, has_quotes) = (true, true),
            '.' if !is_quoted => {
                parts.push(String::new());
                has_quotes = false;
            }
            _ => part.push(letter),
        }
    }
    if is_quoted || parts.len() > 2 || parts.iter().any(|own| own.is_empty() || own.contains('\0'))
    {
        let remedy = "write `table` or `schema.table`, with double quotes around a name with a dot";
        return Err(invalid(format!("{typed:?} cannot name a table; {remedy}")));
    }
    Ok(Vec::from_iter(parts.iter().map(|part| quote(part))).join("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_quoted_whatever_they_hold() {
        for (typed, quoted) in [
            ("Alerts", r#""Alerts""#),
            ("shop.order", r#""shop"."order""#),
            (r#""a.b"."c""d""#, r#""a.b"."c""d""#),
            (r#"x"; DROP TABLE y; --"#, r#""x""; DROP TABLE y; --""#),
        ] {
            assert_eq!(qualify(typed).unwrap(), quoted);
        }
        for typed in ["", "a.", "a.b.c", "\"a", "a\0"] {
            assert!(qualify(typed).is_err(), "{typed}");
        }
    }
}
