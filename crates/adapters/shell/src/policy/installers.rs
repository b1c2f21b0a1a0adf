//! Recognises the commands that install packages.

use super::is_in;
use super::words::program_name;

/// Programs, and their subcommands that install.
const INSTALLERS: [(&str, &str); 7] = [
    (
        "apt apt-get aptitude dnf yum zypper",
        "install reinstall upgrade dist-upgrade full-upgrade in",
    ),
    ("brew port snap flatpak nix", "install reinstall upgrade"),
    ("pip pipx conda mamba micromamba gem cargo go", "install"),
    ("npm pnpm yarn bun", "install i ci add"),
    ("apk uv poetry bundle composer", "add install sync require"),
    ("pacman", "-S -Sy -Syu -U"),
    ("dpkg rpm nix-env", "-i -iA --install"),
];

/// Returns true if the words that are known say that the command installs something.
pub(super) fn installs(mut words: &[Option<&str>]) -> bool {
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
    let [Some(program), args @ ..] = words else { return false };
    let program = name(program);
    let Some((_, verbs)) = INSTALLERS.iter().find(|(names, _)| is_in(names, &program)) else {
        return false;
    };
    let mut may_be_value = false;
    for arg in args.iter().map(|arg| arg.unwrap_or_default()) {
        let is_option = arg.starts_with(['-', '+']) || is_in("global tool profile", arg);
        if is_in(verbs, arg) {
            return true;
        } else if !is_option && !may_be_value {
            break;
        }
        may_be_value = is_option;
    }
    false
}
