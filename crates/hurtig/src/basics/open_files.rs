//! How many files and sockets the process may hold.

use std::sync::Once;

/// Lifts the soft limit, usually 1,024, to the hard one. If that fails, the lower limit may still do.
pub(crate) fn allow_many_open_files() {
    static RAISED: Once = Once::new();
    RAISED.call_once(|| drop(rlimit::increase_nofile_limit(u64::MAX)));
}
