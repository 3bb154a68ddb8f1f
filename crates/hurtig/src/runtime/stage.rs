//! The life of one stage instance, from opening its operators to closing them.
//!
//! Round 0 has no records. Every chain that awaits no broadcast variable opens in it, and sources
//! wait for it to complete, so a mistake in an opener is found before the first record.

use std::{rc::Rc, sync::Arc, task::Waker, time::Instant};

use super::{
    Execution,
    barrier::Participant,
    chain::Chain,
    consumer::Consumer,
    link::Link,
    pace::{Pace, ROUNDS_IN_FLIGHT},
};
use crate::{
    basics::time::NO_TIME,
    flow::{ReadRequest, ReadResult, Task},
};

/// The body of a stage's fiber.
pub(super) fn run(execution: &Arc<Execution>, link: &Rc<Link>, waker: &Waker) {
    let graph = execution.graph();
    let stage = &graph.stages[link.stage];
    let mut chain = Chain::new(execution, link, waker);
    execution.with_barriers(false, |barriers| barriers.wakers.push(waker.clone()));
    let meter = link.task.meter();
    meter.mailbox.open(waker);
    meter.has_worker.set(true);
    if stage.inputs.is_empty() {
        execution.add_source(waker);
        read_source(execution, link, &mut chain, waker);
    } else if let Err(error) =
        Task::contain(|| Consumer::new(execution, link, &mut chain, waker).run())
    {
        link.task.fail(error.in_operator(&stage.operators[0].name));
    }
    report_failure(execution, link);
    chain.close();
    report_failure(execution, link);
    meter.mailbox.close();
    [&meter.has_worker, &meter.is_back_pressured].into_iter().for_each(|flag| flag.set(false));
    if !link.task.is_halted() {
        link.leave();
    }
}

/// Stops the job once all earlier work is done. That work may fail too, and the error that is
/// reported is then the first in the input, whichever worker was faster.
fn report_failure(execution: &Execution, link: &Link) {
    if let Some(error) = link.task.take_failure() {
        link.separate();
        let position = link.position();
        execution.fail(position.clone(), error);
        link.rounds.want(link.round());
        link.wait_until(|| execution.is_stopped() || link.rounds.has_reached(&position));
        execution.stop();
    }
}

fn read_source(execution: &Execution, link: &Link, chain: &mut Chain<'_>, waker: &Waker) {
    let (rounds, stage) = (&link.rounds, &execution.graph().stages[link.stage]);
    let workers_per_instance = execution.graph().workers().div_ceil(stage.parallelism);
    let mut pace = Pace::new(execution.graph().workers());
    let (mut deadline, mut participant) = (None, Participant::default());
    let (mut had_backlog, is_back_pressured) = (false, &link.task.meter().is_back_pressured);
    link.take_turn();
    chain.open();
    while !link.task.is_halted() {
        let round = link.round();
        let needed = (round + 1).saturating_sub(ROUNDS_IN_FLIGHT).max(round.min(1));
        is_back_pressured.during(|| chain.wait_until(|| rounds.completed() >= needed));
        let now = Instant::now();
        pace.observe(rounds.completed(), rounds.overflows(&stage.paused_by), now);

        let is_paused = rounds.is_any_full(&stage.paused_by);
        let held = round == 0
            || stage.is_held
            || is_paused
            || !stage.held_for.iter().all(|&stage| rounds.is_open(stage));
        let limit = if held { 0 } else { pace.size() * workers_per_instance };
        let request = ReadRequest { limit, waker, is_draining: execution.is_draining() };
        let read = if chain.is_finished() {
            Some(ReadResult::default())
        } else {
            chain.head().call(|source| source.read(request))
        };
        let Some(read) = read else { return };
        is_back_pressured.set(read.more || (is_paused && !chain.is_finished()));
        // Only the end of a round tells the data that waits for the backlog.
        let has_caught_up = std::mem::replace(&mut had_backlog, read.backlog) && !read.backlog;
        let is_busy = read.emitted || read.more || read.finished || has_caught_up;
        if is_busy || read.loading {
            execution.count_read();
        }
        if !is_busy && round > 0 && !rounds.is_wanted(round) {
            link.watch_progress();
            link.sleep(deadline.into_iter().chain(read.deadline).min());
            continue;
        }
        if read.emitted {
            pace.started(round, now, read.more);
        }
        rounds.want(round);
        deadline = chain.end_round();
        if read.finished {
            chain.finish();
            deadline = None;
        } else if !read.backlog {
            chain.caught_up();
        }
        if !participant.next_round(
            execution,
            link,
            chain,
            (!chain.is_blocking()).then_some([NO_TIME; 2]),
        ) {
            return;
        }
        link.take_turn();
    }
}
