//! The `hurtig` command.

fn main() {}
