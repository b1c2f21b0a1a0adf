//! Which variables a checked command may set.

use super::is_in;

/// The variables by which the shell, the loader and common programs find or run code. Bash evaluates what
/// is assigned to its numeric ones.
const NAMES: &str = "IFS CC CXX LD AR PS0 PS1 PS2 PS4 VISUAL BROWSER POSIXLY_CORRECT GLOBIGNORE \
    EXECIGNORE ZDOTDIR TMPDIR RANDOM SRANDOM SECONDS LINENO OPTIND HISTCMD MAILCHECK ENV";
const PREFIXES: &str = "LD_ DYLD_ GLIBC_ BASH GIT_ SSH_ SUDO_ XDG_ PYTHON PERL RUBY LUA_ NPM_ \
    NODE_OPTIONS CARGO_ RUSTC RUSTUP_ LESS MAKE OPENSSL_ CHELIPED_";
const SUFFIXES: &str =
    "PATH HOME SHELL OPTS OPTIONS FLAGS PAGER EDITOR COMMAND ASKPASS CONFIG CONFIG_FILE WRAPPER";

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Returns true if setting `name` is not known to change what a command runs.
pub(super) fn is_harmless(name: &str) -> bool {
    is_name(name)
        && !is_in(NAMES, name)
        && !PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
        && !SUFFIXES.split(' ').any(|suffix| name.ends_with(suffix))
        && !name.to_ascii_lowercase().starts_with("npm_config_")
}
