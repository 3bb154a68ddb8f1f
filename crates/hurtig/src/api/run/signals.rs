//! SIGTERM and Ctrl-C, for a job that is a command of its own.

use std::{
    sync::{Arc, Mutex, MutexGuard, Weak},
    thread,
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
    low_level::emulate_default_handler,
};

use super::{Control, control::Stop};
use crate::basics::{error::Error, lock::lock};

/// Each with what SIGTERM means for it.
type Jobs = Vec<(Weak<Control>, Stop)>;

/// `None` until the handlers are installed. They cannot be removed again.
static JOBS: Mutex<Option<Jobs>> = Mutex::new(None);

/// The first signal stops the job with a checkpoint. A second, or one after the job's end, has its
/// usual effect.
pub(super) fn stop_on_signal(control: &Arc<Control>, on_term: Stop) -> Result<(), Error> {
    let mut registered = jobs();
    if registered.is_none() {
        let listen = |mut signals: Signals| {
            thread::Builder::new()
                .name("hurtig-signals".into())
                .spawn(move || signals.forever().for_each(handle))
        };
        let listening = Signals::new([SIGTERM, SIGINT]).and_then(listen);
        listening.map_err(|cause| Error::io("cannot handle signals", cause))?;
    }
    registered.get_or_insert_default().push((Arc::downgrade(control), on_term));
    Ok(())
}

fn handle(signal: i32) {
    let meaning = |(job, on_term): &(Weak<Control>, Stop)| {
        Some((job.upgrade()?, if signal == SIGTERM { *on_term } else { Stop::End }))
    };
    let running: Vec<_> = jobs().iter().flatten().filter_map(meaning).collect();
    if running.iter().filter(|(job, stop)| job.ask_to_stop(*stop)).count() == 0 {
        emulate_default_handler(signal).ok();
    }
}

fn jobs() -> MutexGuard<'static, Option<Jobs>> {
    lock(&JOBS)
}
