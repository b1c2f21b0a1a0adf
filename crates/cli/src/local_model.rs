//! What the terminal shows of a model that runs in this process.

use std::io::{IsTerminal, Write, stderr};
use std::sync::atomic::{AtomicU64, Ordering};

use cheliped::config::Config;
use cheliped::local_model::Progress;

const MEGABYTE: u64 = 1_000_000;
/// Smaller files are done before a bar could be read.
const WORTH_A_BAR: u64 = 10 * MEGABYTE;
const BAR_WIDTH: u64 = 25;

/// Lets a chat with nothing configured have a model, and says what to expect of it.
pub(crate) fn offer_trial(config: &mut Config) {
    if let Some(model) = config.use_trial_model() {
        eprintln!(
            "Using {model}, which is so small that it is only for trying things out. For a capable model, set ANTHROPIC_API_KEY or another provider's key, or agents.defaults.model in the config."
        );
    }
}

/// Shows the progress of downloads: on a terminal in one line that is redrawn, and elsewhere in a
/// line for each quarter.
pub(crate) fn show_downloads(config: &mut Config) {
    let is_terminal = stderr().is_terminal();
    let shown = AtomicU64::new(u64::MAX);
    config.on_download(move |progress| {
        let Some(total) = progress.total.filter(|&total| total >= WORTH_A_BAR) else { return };
        let percent = progress.received.min(total) / (total / 100);
        let step = if is_terminal { percent } else { percent / 25 };
        let is_new = shown.swap(step, Ordering::Relaxed) != step;
        let bar = || bar(&progress, percent, total);
        let _ = match (is_terminal, progress.is_over) {
            (true, true) => writeln!(stderr(), "\r{}", bar()),
            (true, false) if is_new => write!(stderr(), "\r{}", bar()),
            (false, _) if is_new => writeln!(stderr(), "{}", bar()),
            _ => Ok(()),
        };
    });
}

fn bar(progress: &Progress<'_>, percent: u64, total: u64) -> String {
    let done = "#".repeat((percent * BAR_WIDTH / 100) as usize);
    let width = BAR_WIDTH as usize;
    format!("Downloading {} [{done:width$}] {percent:3}% of {} MB", progress.file, total / MEGABYTE)
}
