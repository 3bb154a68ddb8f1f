//! Reads lines `group user`, and writes how many distinct users each group has had so far.

use clap::Parser;
use hurtig::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAMPLE: &str = "shop ada\nshop bo\nblog ada\nshop ada\nshop cy";

/// Counts each group's distinct users, from lines `group user`.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    io: IoArgs,
    #[command(flatten)]
    job: JobArgs,
}

struct CountUsers {
    users: MapState<String, ()>,
}

impl RichMapFunction<(String, String), KeyedContext<String>> for CountUsers {
    type Out = String;

    fn map(
        &mut self,
        (group, user): (String, String),
        ctx: &mut KeyedContext<String>,
    ) -> Result<String> {
        let mut users = ctx.state.get(self.users)?;
        users.insert(user, ())?;
        Ok(format!("{group} {}", users.len()))
    }
}

fn main() -> Result {
    let args: Args = hurtig::cli::parse();
    let env = Environment::from_args(&args.job)?;

    let counts = args
        .io
        .read(&env, SAMPLE, fields::<(String, String)>)
        .key_by_ref(|(group, _)| group)
        .rich_map("count", |rt| Ok(CountUsers { users: rt.map_state("users")? }));
    args.io.write(counts);

    env.execute("distinct_users")?;
    Ok(())
}
