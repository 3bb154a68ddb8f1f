//! A replayable source of numbers that a test lets through, and a sink that commits in two phases.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    task::Waker,
};

use hurtig::{
    Boundedness, Data, OperatorStates, ReadStatus, Sink, Source, SourceContext, SourceReader,
    prelude::*,
};

use crate::support::wait_until;

/// Emits 0, 1, 2 and so on, as far as it has been allowed to.
#[derive(Clone, Default)]
pub(crate) struct Numbers(Arc<Mutex<Allowance>>);

#[derive(Default)]
struct Allowance {
    end: u64,
    is_final: bool,
    read: u64,
    waker: Option<Waker>,
}

impl Numbers {
    pub(crate) fn up_to(end: u64) -> Self {
        let numbers = Self::default();
        numbers.end_at(end);
        numbers
    }

    /// Returns once the job has read them.
    pub(crate) fn read_up_to(&self, end: u64) {
        self.allow(end, false);
        self.await_reading(end);
    }

    pub(crate) fn await_reading(&self, end: u64) {
        wait_until("the numbers are read", || self.0.lock().unwrap().read >= end);
    }

    pub(crate) fn end_at(&self, end: u64) {
        self.allow(end, true);
    }

    pub(crate) fn allow(&self, end: u64, is_final: bool) {
        let mut allowance = self.0.lock().unwrap();
        (allowance.end, allowance.is_final) = (end, is_final);
        allowance.waker.iter().for_each(Waker::wake_by_ref);
    }

    pub(crate) fn stream(&self, env: &Environment) -> Stream<u64> {
        env.add_source("numbers", self.clone())
    }
}

pub(crate) struct NumberReader {
    numbers: Numbers,
    next: u64,
    position: OperatorState<u64>,
}

impl Source for Numbers {
    type Out = u64;
    type Reader = NumberReader;

    fn boundedness(&self) -> Boundedness {
        Boundedness::Bounded
    }

    fn is_replayable(&self) -> bool {
        true
    }

    fn open(&self, rt: &mut RuntimeContext) -> Result<NumberReader> {
        let position = rt.operator_list_state("position")?;
        let next = rt.operator_state.get(position).first().copied().unwrap_or(0);
        Ok(NumberReader { numbers: self.clone(), next, position })
    }
}

impl SourceReader for NumberReader {
    type Out = u64;

    fn read(
        &mut self,
        ctx: &mut SourceContext<'_>,
        out: &mut Collector<u64>,
    ) -> Result<ReadStatus> {
        let mut allowance = self.numbers.0.lock().unwrap();
        allowance.waker = Some(ctx.waker().clone());
        let end = allowance.end.min(self.next + ctx.limit() as u64).max(self.next);
        let status = match (end < allowance.end, allowance.is_final) {
            (true, _) => ReadStatus::More,
            (false, true) => ReadStatus::Finished,
            (false, false) => ReadStatus::Pending,
        };
        allowance.read = end;
        drop(allowance);
        out.collect_all(std::mem::replace(&mut self.next, end)..end);
        Ok(status)
    }

    fn snapshot_state(&mut self, _: CheckpointId, state: &mut OperatorStates) -> Result {
        *state.get(self.position) = vec![self.next];
        Ok(())
    }
}

/// Keeps what has been committed. A transaction is a unique number and its records.
pub(crate) struct Ledger<T>(Arc<Mutex<Book<T>>>);

struct Book<T> {
    last_transaction: u64,
    committed: Vec<u64>,
    records: Vec<T>,
}

impl<T> Clone for Ledger<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Clone + Ord> Ledger<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Book {
            last_transaction: 0,
            committed: Vec::new(),
            records: Vec::new(),
        })))
    }

    pub(crate) fn sorted(&self) -> Vec<T> {
        crate::support::sorted(self.book().records.clone())
    }

    fn book(&self) -> MutexGuard<'_, Book<T>> {
        self.0.lock().unwrap()
    }
}

pub(crate) struct Staging<T>(Vec<T>);

impl<T: 'static> SinkFunction<T> for Staging<T> {
    fn invoke(&mut self, record: T, _: &mut Context) -> Result {
        self.0.push(record);
        Ok(())
    }
}

impl<T: Data + Clone + Ord> Sink<T> for Ledger<T> {
    type Writer = Staging<T>;
    type Transaction = (u64, Vec<T>);

    fn open(&self, _: &mut RuntimeContext) -> Result<Staging<T>> {
        Ok(Staging(Vec::new()))
    }

    fn pre_commit(
        &self,
        writer: &mut Staging<T>,
        _: CheckpointId,
    ) -> Result<Option<(u64, Vec<T>)>> {
        let mut book = self.book();
        book.last_transaction += 1;
        Ok((!writer.0.is_empty()).then(|| (book.last_transaction, std::mem::take(&mut writer.0))))
    }

    fn commit(&self, transactions: Vec<(u64, Vec<T>)>, _: CheckpointId) -> Result {
        let mut book = self.book();
        for (number, records) in transactions {
            if !book.committed.contains(&number) {
                book.committed.push(number);
                book.records.extend(records);
            }
        }
        Ok(())
    }
}

/// Each number's key, of `keys`, and how many that key has had.
pub(crate) fn counted(numbers: Stream<u64>, keys: u64) -> Stream<(u64, u64)> {
    numbers.key_by(move |n| n % keys).map_with_state("count", move |count: &mut Option<u64>, n| {
        (n % keys, *count.insert(count.unwrap_or(0) + 1))
    })
}

/// What [`counted`] gives for so many numbers, sorted.
pub(crate) fn counts(numbers: u64, keys: u64) -> Vec<(u64, u64)> {
    crate::support::sorted((0..numbers).map(|n| (n % keys, n / keys + 1)))
}
