//! Recognises the commands that install packages.

use super::is_in;
use super::words::program_name;

/// Where a program installs to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    System,
    /// A project or a home folder, which the sandbox allows.
    Own,
}

/// Programs, and their subcommands that install.
const INSTALLERS: [(&str, &str, Target); 8] = [
    (
        "apt apt-get aptitude dnf yum zypper",
        "install reinstall upgrade dist-upgrade full-upgrade in",
        Target::System,
    ),
    ("brew port snap flatpak nix", "install reinstall upgrade", Target::System),
    ("apk", "add", Target::System),
    ("pacman", "-S -Sy -Syu -U", Target::System),
    ("dpkg rpm nix-env", "-i -iA --install", Target::System),
    ("pip pipx conda mamba micromamba gem cargo go", "install", Target::Own),
    ("npm pnpm yarn bun", "install i ci add", Target::Own),
    ("uv poetry bundle composer", "add install sync require", Target::Own),
];

/// Where the command installs something, if the words that are known say that it does.
pub(super) fn installs(mut words: &[Option<&str>]) -> Option<Target> {
    let name = |path| {
        program_name(path).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').to_owned()
    };
    if let [Some(python), Some("-m"), module @ ..] = words
        && name(python) == "python"
    {
        words = module;
    }
    if let [Some(uv), Some("pip"), ..] = words
        && name(uv) == "uv"
    {
        words = words.get(1..).unwrap_or_default();
    }
    let [Some(program), args @ ..] = words else { return None };
    let program = name(program);
    let (_, verbs, target) = INSTALLERS.iter().find(|(names, ..)| is_in(names, &program))?;
    let mut may_be_value = false;
    for arg in args.iter().map(|arg| arg.unwrap_or_default()) {
        let is_option = arg.starts_with(['-', '+']) || is_in("global tool profile", arg);
        if is_in(verbs, arg) {
            return Some(*target);
        } else if !is_option && !may_be_value {
            break;
        }
        may_be_value = is_option;
    }
    None
}
