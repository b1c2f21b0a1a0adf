//! Sees through the commands that run other commands.

use super::words::{Word, program_name};
use super::{Reading, is_in, show, variables};

/// A program, its options without a value, those with one, and how many operands precede the command.
const WRAPPERS: [(&str, &str, &str, usize); 14] = [
    ("builtin", "", "", 0),
    ("busybox", "", "", 0),
    ("command", "-p", "", 0),
    ("doas", "-n", "-u", 0),
    ("env", "-i --ignore-environment", "-u", 0),
    ("exec", "-c", "", 0),
    ("nice", "", "-n", 0),
    ("nohup", "", "", 0),
    ("setsid", "-f -w", "", 0),
    ("stdbuf", "", "-i -o -e", 0),
    ("sudo", "-n -E -H", "-u -g", 0),
    ("time", "-p", "", 0),
    ("timeout", "-v --foreground --preserve-status", "-k -s", 1),
    ("xargs", "-0 -r -t -x", "-d -n -L -P -I", 0),
];
const SHELLS: &str = "sh bash dash ash";
/// These run code that is not in their words, or change what later words mean. A keyword arrives
/// here only if the grammar has missed it.
const OPAQUE: &str = ". source alias bind compgen complete declare enable export fc getopts hash \
    history jobs let local mapfile readarray readonly shopt trap typeset unset \
    ! [ [[ } case coproc do done elif else esac fi for function if select then until while \
    chroot chrt csh fish flock ionice ksh ltrace nsenter parallel pkexec runuser script strace su \
    systemd-run taskset tcsh unshare watch zsh";

impl Reading {
    pub(super) fn command(&mut self, words: Vec<Word>, depth: usize) {
        if words.is_empty() || !self.has_room(depth) {
            return;
        }
        let known: Vec<_> = words.iter().map(Option::as_deref).collect();
        if self.look_behind(&known, depth + 1).is_none() {
            self.doubt(&show(&known));
        }
        self.commands.push(words);
    }

    /// Reads what the command runs in its turn. `None` if that cannot be told.
    fn look_behind(&mut self, words: &[Option<&str>], depth: usize) -> Option<()> {
        let (program, args) = words.split_first()?;
        // An option here is a wrapper's: sudo takes them after its assignments too.
        let program = program.filter(|word| !word.contains('=') && !word.starts_with('-'))?;
        let name = &*program_name(program);
        let all = |check: fn(&str) -> bool| args.iter().all(|arg| arg.is_some_and(check));
        match (name, args) {
            ("command", [Some("-v" | "-V"), ..]) => Some(()),
            ("eval", _) => {
                let words = args.iter().copied().collect::<Option<Vec<_>>>()?;
                self.script(&words.join(" "), depth);
                (!words.first()?.starts_with('-')).then_some(())
            }
            ("find", _) => self.find(args, depth),
            // These can assign to a variable, or evaluate a subscript in its name.
            ("printf", [first, ..]) => (!(*first)?.starts_with("-v")).then_some(()),
            ("read", _) => all(|arg| arg == "-r" || variables::is_harmless(arg)).then_some(()),
            ("test", _) => all(|arg| arg != "-v").then_some(()),
            ("wait", _) => all(|arg| !arg.starts_with('-')).then_some(()),
            ("set", _) => all(|arg| arg == "pipefail" || has_only(arg, "euxo")).then_some(()),
            _ if is_in(SHELLS, name) => self.shell(args, depth),
            _ if is_in(OPAQUE, name) => None,
            _ => self.wrapper(name, args, depth),
        }
    }

    fn shell(&mut self, args: &[Option<&str>], depth: usize) -> Option<()> {
        let count =
            args.iter().position(|arg| arg.is_none_or(|arg| !arg.starts_with(['-', '+'])))?;
        let (options, operands) = args.split_at(count);
        let options = || options.iter().flatten();
        options().find(|option| option.contains('c'))?;
        self.script((*operands.first()?)?, depth);
        options().all(|option| has_only(option, "ceux")).then_some(())
    }

    fn find(&mut self, args: &[Option<&str>], depth: usize) -> Option<()> {
        let mut rest = args.iter().copied();
        while rest.any(|arg| arg.is_some_and(|arg| is_in("-exec -execdir -ok -okdir", arg))) {
            let mut previous = None;
            let words = rest.by_ref().take_while(|&word| {
                let is_end = word == Some(";") || word == Some("+") && previous == Some("{}");
                previous = word;
                !is_end
            });
            self.command(words.map(|word| filled(word, Some("{}"))).collect(), depth);
        }
        // An unknown word could be another action, and a known one the value of a test.
        let actions = args.iter().flatten().filter(|arg| is_in("-exec -execdir -ok -okdir", arg));
        let ends = args.iter().flatten().filter(|arg| is_in("; +", arg));
        (!args.contains(&None) && actions.count() == ends.count()).then_some(())
    }

    fn wrapper(&mut self, name: &str, mut args: &[Option<&str>], depth: usize) -> Option<()> {
        let Some((_, flags, valued, operands)) = WRAPPERS.iter().find(|entry| entry.0 == name)
        else {
            return Some(());
        };
        let mut placeholder = None;
        while let [Some(option), rest @ ..] = args
            && option.starts_with('-')
        {
            args = rest;
            if *option == "--" {
                break;
            } else if !is_in(flags, option) {
                let (letter, mut value) = option.split_at_checked(2)?;
                is_in(valued, letter).then_some(())?;
                if value.is_empty() {
                    value = (*args.split_off_first()?)?;
                }
                placeholder = if letter == "-I" { Some(value) } else { placeholder };
            }
        }
        let mut is_clear = !args.split_off(..*operands)?.contains(&None);
        while let [Some(assignment), rest @ ..] = args
            && let Some((variable, _)) = assignment.split_once('=')
            && is_in("env sudo", name)
        {
            is_clear &= variables::is_harmless(variable);
            args = rest;
        }
        let mut words: Vec<_> = args.iter().map(|word| filled(*word, placeholder)).collect();
        if name == "xargs" && !words.is_empty() {
            words.push(None);
        }
        self.command(words, depth);
        is_clear.then_some(())
    }
}

/// A word that holds `placeholder` has a value only once that is filled in.
fn filled(word: Option<&str>, placeholder: Option<&str>) -> Word {
    word.filter(|word| placeholder.is_none_or(|text| !word.contains(text))).map(str::to_owned)
}

/// Returns true if `option` is a dash and some of `letters`.
fn has_only(option: &str, letters: &str) -> bool {
    option.strip_prefix('-').is_some_and(|rest| rest.chars().all(|c| letters.contains(c)))
}
