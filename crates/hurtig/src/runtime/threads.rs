//! Starting a process's workers, and timely's network threads.

use std::{
    io,
    sync::{Arc, Weak},
    thread,
};

use timely::communication::{
    Allocator, Hooks,
    allocator::{
        ProcessBuilder,
        zero_copy::{
            allocator::TcpBuilder,
            initialize::{CommsGuard, initialize_networking_from_sockets},
        },
    },
};

use super::{Execution, wire::Wire, worker};
use crate::{
    basics::{error::Error, placement::Placement},
    flow::Task,
    network::{Endpoint, Mesh},
};

/// An allocator cannot leave the thread that makes it.
type MakeAllocator = Box<dyn FnOnce() -> Allocator + Send>;

/// The other processes of a cluster.
pub(crate) struct Peers {
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) mesh: Mesh,
}

pub(super) fn start(execution: &Arc<Execution>, peers: Option<Peers>) -> Result<(), Error> {
    let threads = execution.graph().placement.threads;
    let has_core = thread::available_parallelism().is_ok_and(|cores| threads <= cores.get());
    let (allocators, network) = allocators(execution, peers)
        .map_err(|cause| Error::io("cannot start a network thread", cause))?;
    // The last worker to end waits for the network threads, and nobody waits for that.
    let network = Arc::new(network);
    for (index, allocator) in execution.graph().placement.workers().zip(allocators) {
        let (shared, network) = (Arc::clone(execution), Arc::clone(&network));
        let work = move || {
            if let Err(error) = Task::contain(|| worker::run(&shared, allocator(), has_core)) {
                shared.abort(error);
            }
            shared.end_worker();
            drop((shared, network));
        };
        execution
            .add_worker(|| thread::Builder::new().name(format!("hurtig-{index}")).spawn(work))
            .map_err(|cause| Error::io("cannot start a worker", cause))?;
    }
    Ok(())
}

fn allocators(
    execution: &Arc<Execution>,
    peers: Option<Peers>,
) -> io::Result<(Vec<MakeAllocator>, Option<CommsGuard>)> {
    let (Placement { process, threads, .. }, hooks) =
        (execution.graph().placement, Hooks::default());
    let local = ProcessBuilder::new_typed_vector(threads, hooks.refill.clone(), None);
    let Some(Peers { endpoint, mesh }) = peers else {
        let make = |own: ProcessBuilder| Box::new(|| Allocator::Process(own.build())) as _;
        return Ok((local.into_iter().map(make).collect(), None));
    };
    let wires = mesh.into_iter().enumerate().map(|(other, connection)| {
        let (weak, endpoint) = (Arc::downgrade(execution), Arc::clone(&endpoint));
        let on_loss = move |cause| {
            Weak::upgrade(&weak).inspect(|own| own.abort(endpoint.lost(other, cause)));
        };
        Some(Wire::new(connection?, Arc::new(on_loss), Arc::clone(&execution.traffic)))
    });
    let (builders, guard) =
        initialize_networking_from_sockets(local, wires.collect(), process, threads, hooks)?;
    let make = |own: TcpBuilder| Box::new(|| Allocator::Tcp(own.build())) as _;
    Ok((builders.into_iter().map(make).collect(), Some(guard)))
}
