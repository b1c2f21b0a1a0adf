//! Chromium, for the cases that drive a page.

use std::process::Command;

use anyhow::{Context, Result};

use crate::system::{apt_install, output};

/// Installs Debian's Chromium, unless the machine has one.
///
/// # Errors
///
/// Fails if there is none and it cannot be installed, which needs root.
pub fn obtain() -> Result<()> {
    let works = |program| output(Command::new(program).arg("--version")).is_ok();
    if std::env::var_os("CHROMIUM").is_some()
        || ["chromium", "chromium-browser", "google-chrome"].into_iter().any(works)
    {
        return Ok(());
    }
    apt_install(&["chromium"]).context("install Chromium, or put its path in CHROMIUM")
}
