//! The streaming workloads as a newcomer would write them, with the system's allocator.

mod workloads;

fn main() -> hurtig::Result {
    workloads::main()
}
