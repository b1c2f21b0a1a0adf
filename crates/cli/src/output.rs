//! What commands print: tables and JSON in which nobody's text can drive the terminal.

use std::fmt::{self, Display};
use std::io::{self, Write};

use cheliped::cron::schedule::local_time;
use cheliped::protocol::text::preview;
use cheliped::protocol::{Timestamp, Usage};
use clap::Args;
use serde::Serialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The most of a message that a table shows.
const EXCERPT_CHARS: usize = 60;
/// The space between columns.
const GAP: usize = 2;
/// A narrower cell would say nothing.
const MIN_WIDTH: usize = 14;

#[derive(Args, Clone, Copy)]
pub(crate) struct Output {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Output {
    /// Prints `value` if JSON is wanted, and else `text`.
    pub(crate) fn print(self, value: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
        if !self.json {
            return Ok(print(text)?);
        }
        print_json(value)
    }

    /// Adds a remark for people, apart from what a pipe reads.
    pub(crate) fn remark(self, text: &str) {
        if !self.json {
            let _ = writeln!(io::stderr(), "{text}");
        }
    }
}

pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    // serde_json escapes only the controls below the space. The others can only be in strings.
    let mut json = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        if is_unsafe(c) { json += &format!("\\u{:04x}", u32::from(c)) } else { json.push(c) }
    }
    Ok(print(json)?)
}

/// Prints `text` and a line break. A reader that has gone, such as `head`, is no error.
pub(crate) fn print(text: impl Display) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let text = harmless(&text.to_string());
    match writeln!(out, "{}", text.trim_end()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Says why a command failed, unless nobody reads that either.
pub(crate) fn complain(error: &anyhow::Error) {
    let _ = writeln!(io::stderr(), "cheliped: {}", harmless(&format!("{error:#}")));
}

fn harmless(text: &str) -> String {
    text.replace(is_unsafe, " ")
}

/// Controls start escape sequences, and the others reorder the text around them.
pub(crate) fn is_unsafe(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Rows of `N` cells, each on one line, in aligned columns.
pub(crate) struct Table<const N: usize> {
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    /// A table without a heading.
    pub(crate) fn bare(rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let line = |cell: String| harmless(&cell).replace(['\n', '\t'], " ");
        Self { rows: rows.into_iter().map(|row| row.map(line)).collect() }
    }

    pub(crate) fn new(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        Self::bare([heading.map(String::from)].into_iter().chain(rows))
    }

    /// The table as text, or `otherwise` if it has only its heading.
    pub(crate) fn or(&self, otherwise: &str) -> String {
        if self.rows.len() > 1 { self.to_string() } else { format!("{otherwise}\n") }
    }
}

impl<const N: usize> Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut widths = vec![0; N];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().max(*width);
            }
        }
        if let Some(room) = terminal_width() {
            narrow(&mut widths, room);
        }
        self.rows.iter().try_for_each(|row| {
            let pad = |(cell, width): (&String, usize)| {
                let cell = shorten(cell, width);
                let gap = " ".repeat(width.saturating_sub(cell.width()) + GAP);
                cell + &gap
            };
            writeln!(
                f,
                "{}",
                row.iter().zip(widths.iter().copied()).map(pad).collect::<String>().trim_end()
            )
        })
    }
}

/// `None` unless the output goes to a terminal, since a pipe should get every cell whole.
fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    Some(size.ws_col.into()).filter(|columns| *columns > 0)
}

/// Takes from the widest columns until all fit in `room`, and then leaves out the last ones. The first
/// stays whole, since it has what the next command needs.
fn narrow(widths: &mut Vec<usize>, room: usize) {
    while widths.iter().map(|width| width + GAP).sum::<usize>() > room + GAP {
        if let Some(widest) = widths.iter_mut().skip(1).max().filter(|it| **it > MIN_WIDTH) {
            *widest -= 1;
        } else if widths.len() > 2 {
            widths.pop();
        } else {
            return;
        }
    }
}

/// `cell` without its middle, if it is wider than `width`. Keys tend to differ at their ends.
fn shorten(cell: &str, width: usize) -> String {
    fn take(chars: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        let fits =
            |c: &char| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
        chars.take_while(fits).collect()
    }
    if cell.width() <= width {
        return cell.into();
    }
    let end = take(cell.chars().rev(), width / 3);
    let start = take(cell.chars(), width.saturating_sub(width / 3 + 1));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}

pub(crate) fn excerpt(text: &str) -> String {
    preview(text, EXCERPT_CHARS)
}

/// In this machine's zone.
pub(crate) fn time(at: Timestamp) -> String {
    local_time(at, None).unwrap_or_default()
}

pub(crate) fn ago(at: Timestamp, now: Timestamp) -> String {
    format!("{} ago", duration(now.millis_since(at) / 1000 * 1000))
}

/// A duration to about three digits.
pub(crate) fn duration(ms: u64) -> String {
    match (ms, ms / 1000) {
        (1..1000, _) => format!("{ms}ms"),
        (_, ..60) => format!("{}s", (ms / 100) as f64 / 10.0),
        (_, seconds @ ..3600) => format!("{}m{:02}s", seconds / 60, seconds % 60),
        (_, seconds @ ..86_400) => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        (_, seconds) => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// A dash where nothing is known to have been spent.
pub(crate) fn dollars(usd: f64) -> String {
    if usd > 0.0 { format!("${usd:.4}") } else { "-".into() }
}

pub(crate) fn usage(usage: Usage) -> String {
    let cost = (usage.cost_micros > 0).then(|| format!(", {}", dollars(usage.dollars())));
    format!("{} tokens{}", usage.total(), cost.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_width_and_cells_stay_on_their_line() {
        let rows =
            [["蟹蟹", "a\nb"], ["x\u{1b}\u{9b}\u{202e}y", ""]].map(|row| row.map(String::from));
        assert_eq!(Table::new(["A", "B"], rows).or("none"), "A      B\n蟹蟹   a b\nx   y\n");
        assert_eq!(Table::new(["A"], []).or("none"), "none\n");
    }

    #[test]
    fn a_narrow_terminal_shortens_the_widest_cells_and_spares_the_first() {
        let mut widths = vec![36, 8, 90, 40];
        narrow(&mut widths, 100);
        assert_eq!(widths, [36, 8, 25, 25]);
        narrow(&mut widths, 70);
        assert_eq!(widths, [36, 8, 14]);
        assert_eq!(shorten("agent:main:cron:0123456789", 12), "agent:m…6789");
        assert_eq!(shorten("蟹蟹蟹蟹蟹蟹", 8), "蟹蟹…蟹");
    }

    #[test]
    fn durations_are_short() {
        let shown = [0, 999, 1250, 59_999, 61_000, 3_660_000, 90_000_000].map(duration);
        assert_eq!(shown, ["0s", "999ms", "1.2s", "59.9s", "1m01s", "1h01m", "1d01h"]);
    }
}
