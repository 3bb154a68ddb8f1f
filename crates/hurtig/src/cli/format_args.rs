//! The flags of a job that reads CSV or JSON Lines.

use crate::connectors::Format;

/// The options of a [`Format`], which settle what is ambiguous in an input.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Format", about = None, long_about = None)]
#[non_exhaustive]
pub struct FormatArgs {
    /// What is between the values of CSV [default: as in the header]
    #[arg(long, value_name = "CHARACTER")]
    pub separator: Option<char>,

    /// A point or a comma; the other may group thousands
    #[arg(long, value_name = "CHARACTER")]
    pub decimal_mark: Option<char>,

    /// Take the columns of CSV by their order, from the first line on
    #[arg(long)]
    pub without_header: bool,

    /// How times are spelt, such as '%d/%m/%Y %H:%M' [default: RFC 3339 or epoch milliseconds]
    #[arg(long, value_name = "FORMAT")]
    pub time_format: Option<String>,

    /// The zone of times without an offset, such as UTC, +01:00 or Europe/Oslo
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub time_zone: Option<String>,
}

impl FormatArgs {
    /// A format that goes by each input's content, with these options.
    pub fn to_format(&self) -> Format {
        let mut format = Format::new();
        format = self.separator.into_iter().fold(format, Format::separator);
        format = self.decimal_mark.into_iter().fold(format, Format::decimal_mark);
        format = self.time_format.as_deref().into_iter().fold(format, Format::time_format);
        format = self.time_zone.as_deref().into_iter().fold(format, Format::time_zone);
        if self.without_header { format.without_header() } else { format }
    }
}
