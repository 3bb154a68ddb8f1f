//! The `gen` subcommand: writes the event files.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    num::NonZero,
    path::Path,
};

use hurtig::Result;
use nexmark::{EventGenerator, config::NexmarkConfig, event::Event};
use yardstick::{
    lines::split_path,
    spec::{EPOCH, SPLITS},
};

/// Writes `count` events, at so many to a second of event time.
pub(crate) fn write(folder: &Path, count: usize, per_second: NonZero<usize>) -> Result {
    let config = NexmarkConfig {
        base_time: EPOCH.cast_unsigned(),
        first_rate: per_second.get(),
        next_rate: per_second.get(),
        ..NexmarkConfig::default()
    };
    fs::create_dir_all(folder)?;
    let create = |split| File::create(split_path(folder, split)).map(BufWriter::new);
    let mut files = (0..SPLITS).map(create).collect::<io::Result<Vec<_>>>()?;
    for (i, event) in EventGenerator::new(config).take(count).enumerate() {
        write_line(&mut files[i % SPLITS as usize], event)?;
    }
    files.into_iter().try_for_each(|file| Ok(file.into_inner()?.sync_all()?))
}

fn write_line(out: &mut impl Write, event: Event) -> io::Result<()> {
    match event {
        Event::Person(p) => writeln!(
            out,
            "P|{}|{}|{}|{}|{}|{}|{}|{}",
            p.id, p.name, p.email_address, p.credit_card, p.city, p.state, p.date_time, p.extra
        ),
        Event::Auction(a) => writeln!(
            out,
            "A|{}|{}|{}|{}|{}|{}|{}|{}|{}|{}",
            a.id,
            a.item_name,
            a.description,
            a.initial_bid,
            a.reserve,
            a.date_time,
            a.expires,
            a.seller,
            a.category,
            a.extra
        ),
        Event::Bid(b) => writeln!(
            out,
            "B|{}|{}|{}|{}|{}|{}|{}",
            b.auction, b.bidder, b.price, b.channel, b.url, b.date_time, b.extra
        ),
    }
}
