//! The operators that make a loop of others.
//!
//! ```text
//! input ─▶ head ─▶ the user's step ─▶ tail ─▶ tally ─▶ judge ─▶ herald ─▶ exit ─▶ result
//!           ▲                          │                          │        ▲
//!           ├───────── records ────────┴──────────────────────────┼────────╯
//!           ╰───────── the next superstep ────────────────────────╯
//! ```
//!
//! No edge leads back. A tail leaves its records on its worker's [`Shelf`](crate::flow::Shelf), for the
//! head or the exit there. A superstep is a bounded run of all from the head to the herald, which the
//! runtime opens anew each time.

mod feedback;
mod retired;
mod solution;
mod verdict;

pub(crate) use feedback::{open_exit, open_head, open_tail, open_work_counter};
pub(crate) use retired::open_retired;
pub(crate) use solution::{
    SolutionRules, open_look_up, open_solution_exit, open_solution_input, open_solution_tail,
};
pub(crate) use verdict::{
    Convergence, Ending, Tally, Verdict, open_herald, open_judge, open_tally,
};
