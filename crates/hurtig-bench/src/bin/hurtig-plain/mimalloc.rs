//! The same code as `hurtig-plain`, with the allocator that `hurtig new` chooses.

mod workloads;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> hurtig::Result {
    workloads::main()
}
