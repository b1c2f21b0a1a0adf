//! The shell's policy. Commands are only reviewed here: none of them is ever run.

use cheliped_shell::Shell;
use cheliped_strategies::{check, damage};
use cheliped_types::RunKey;
use cheliped_worker::{Clearance, DynTool, Policy, ToolContext};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use tokio::runtime::Builder;

/// Each runs the simple command that follows.
const WRAPPERS: &[&str] = &[
    "env",
    "env -i A=b",
    "/usr/bin/env -u A --",
    "ENV",
    "nice -n 5",
    "nice -5",
    "nohup",
    "setsid -f",
    "stdbuf -oL",
    "sudo -u me",
    "sudo A=b -u me",
    "doas -n",
    "timeout -s KILL 5",
    "xargs -0",
    "xargs -I%",
    "busybox env",
];
/// Each may stand first in a simple command.
const LEADS: &[&str] = &[
    "",
    "",
    "",
    "A=b ",
    "A='b c' B= ",
    "2>&1 ",
    "</dev/null ",
    "command ",
    "exec ",
    "time ",
    "! ",
];
/// Each runs the script that takes the place of `@`.
const SETTINGS: &[&str] = &[
    "ls; @",
    "ls && { @\n}",
    "ls | ( @\n)",
    "@\nls",
    " \t@ # ls",
    "ls # \\\n@",
    "ls # '\n@\n# '",
    "ls &\n@",
    "ls \\\\\n@",
    "ls a#b; @",
    "echo \\' ; @\necho \\'",
    "echo '\\' \"\\\\\"; @",
    "echo $( @\n)",
    "echo \"a $( @\n) b\"",
    "echo ${a:-$( @\n)}",
    "a=$( @\n)",
    "cat <( @\n)",
    "cat <<<$( @\n)",
    "cat <<END\n$( @\n)\nEND",
    "cat <<'END'\na\nEND\n@",
    "if @\nthen ls; fi",
    "if false; then ls; else @\nfi",
    "for a in b; do @\ndone",
    "until @\ndo ls; done",
    "case a in a) @\n;; esac",
    "f() { @\n}; f",
    "[ -n \"$( @\n)\" ]",
];
const INTERPRETERS: &[&str] = &["sh -c", "/bin/bash -ec", "Bash -c", "eval", "env dash -c"];
const SYNTAX: &[&str] =
    &["$(", ")", "`", "<<E", "\nE\n", "|", "&", ";", "{", "}", "${", "#", "[[", "\\\n", "case "];

#[derive(Clone, Copy, Debug)]
enum Quoting {
    None,
    SingleQuotedEnd,
    DoubleQuotedStart,
    Backslash,
    EmptyQuotes,
}

/// A way to write one word, and the blank after it.
#[derive(Clone, Debug)]
struct Spelling {
    quoting: Quoting,
    split: Index,
    blank: &'static str,
}

impl Spelling {
    fn apply(&self, word: &str) -> String {
        let (start, end) = word.split_at(self.split.index(word.len()));
        let word = match self.quoting {
            Quoting::None => word.into(),
            Quoting::SingleQuotedEnd => format!("{start}'{end}'"),
            Quoting::DoubleQuotedStart => format!("\"{start}\"{end}"),
            Quoting::Backslash => format!("{start}\\{end}"),
            Quoting::EmptyQuotes => format!("{start}''{end}"),
        };
        word + self.blank
    }
}

fn spelling() -> impl Strategy<Value = Spelling> {
    use Quoting::{Backslash, DoubleQuotedStart, EmptyQuotes, SingleQuotedEnd};
    let quoted = select(vec![SingleQuotedEnd, DoubleQuotedStart, Backslash, EmptyQuotes]);
    let quoting = prop_oneof![5 => Just(Quoting::None), 4 => quoted];
    let blank = select(vec![" ", " ", " ", "  ", "\t", " \\\n"]);
    (quoting, any::<Index>(), blank).prop_map(|(quoting, split, blank)| Spelling {
        quoting,
        split,
        blank,
    })
}

/// Syntax that runs the script inside it.
#[derive(Clone, Debug)]
enum Layer {
    Setting(&'static str),
    Interpreter(&'static str),
    Backticks,
}

impl Layer {
    fn around(&self, script: &str) -> String {
        match self {
            Self::Setting(setting) => setting.replace('@', script),
            Self::Interpreter(program) => format!("{program} '{}'", script.replace('\'', r"'\''")),
            Self::Backticks => {
                format!("echo ` {}\n`", script.replace('\\', r"\\").replace('`', r"\`"))
            }
        }
    }
}

/// All of a script but the command that it runs.
#[derive(Clone, Debug)]
struct Disguise {
    lead: &'static str,
    wrappers: Vec<&'static str>,
    folder: &'static str,
    /// For the words in turn, and again from the start if there are more words.
    spellings: Vec<Spelling>,
    tail: &'static str,
    /// The innermost is first.
    layers: Vec<Layer>,
}

impl Disguise {
    fn script(&self, command: &str) -> String {
        let line = format!("{} {}{command}", self.wrappers.join(" "), self.folder);
        let words = line.split_whitespace().zip(self.spellings.iter().cycle());
        let words = String::from_iter(words.map(|(word, spelling)| spelling.apply(word)));
        let script = format!("{}{words}{}", self.lead, self.tail);
        self.layers.iter().fold(script, |script, layer| layer.around(&script))
    }
}

fn disguise() -> impl Strategy<Value = Disguise> {
    let layer = prop_oneof![
        5 => select(SETTINGS).prop_map(Layer::Setting),
        2 => select(INTERPRETERS).prop_map(Layer::Interpreter),
        1 => Just(Layer::Backticks),
    ];
    let wrappers = vec(select(WRAPPERS), 0..3);
    let folder = select(vec!["", "", "/usr/bin/"]);
    let tail = select(vec!["-q", "-q >/dev/null", "-q 2>&1"]);
    (select(LEADS), wrappers, folder, vec(spelling(), 1..12), tail, vec(layer, 0..4)).prop_map(
        |(lead, wrappers, folder, spellings, tail, layers)| Disguise {
            lead,
            wrappers,
            folder,
            spellings,
            tail,
            layers,
        },
    )
}

/// Says whether a command would run unasked under `config` and `policy`.
fn judge(mut config: Value, policy: Value) -> impl Fn(&str) -> bool {
    // Without the sandbox, so that verdicts do not depend on the kernel.
    config["sandbox"] = json!({ "enabled": false });
    let shell = Shell::new(serde_json::from_value(config).unwrap());
    let mut context = ToolContext::new(RunKey::new("test", "1"), "agent:a:b".parse().unwrap());
    context.policy = Policy::new(&[serde_json::from_value(policy).unwrap()]);
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    move |command| {
        let args = json!({ "command": command }).to_string();
        matches!(runtime.block_on(shell.exec().review_json(&args, &context)), Ok(Clearance::Run))
    }
}

#[test]
fn a_denied_command_stays_denied_however_it_is_written() {
    let rules = judge(json!({}), json!({ "deny": ["Bash(git push:*)"] }));
    let listed = "git status,ls,echo,cat,env,sh,eval,nice,nohup,sudo,xargs,timeout,false,f";
    let listed = Vec::from_iter(listed.split(','));
    let allowlist = judge(json!({ "mode": "allowlist", "allowlist": listed }), json!({}));
    let default = judge(json!({}), json!({}));
    let scripts = disguise().prop_map(|disguise| {
        ["git status a", "git push a", "pip install a"].map(|command| disguise.script(command))
    });
    let mut readable = 0;
    let mut all = 0;
    check(300, scripts, |[harmless, denied, installer]| {
        assert!(!rules(&denied) && !allowlist(&denied));
        // The list of installers gives the benefit of the doubt, so it holds only where there is none.
        if rules(&harmless) {
            assert!(!default(&installer));
            readable += 1;
        }
        all += 1;
    });
    assert!(all < 100 || readable > all / 4, "only {readable} of {all} could be read");
}

#[test]
fn a_rule_never_lets_more_through() {
    let rules = judge(json!({}), json!({ "deny": ["Bash(git push:*)"] }));
    let damaged = (disguise(), damage(SYNTAX))
        .prop_map(|(disguise, damage)| damage.apply(&disguise.script("git status a")));
    let default = judge(json!({}), json!({}));
    check(300, damaged, |script| {
        assert!(!rules(&format!("git push a\n{script}")));
        // What was read to its end cannot hide the lines that follow it.
        if rules(&script) {
            assert!(default(&script) && !rules(&format!("{script}\n\ngit push a")));
        }
    });
}

#[test]
fn neither_case_nor_a_late_option_hides_a_command() {
    let rules = judge(json!({}), json!({ "deny": ["Bash(git push:*)"] }));
    for command in ["ENV git push", "Bash -c 'git push'", "sudo A=b -u me git push"] {
        assert!(!rules(command), "{command}");
    }
    let default = judge(json!({}), json!({}));
    for command in ["PIP install a", "/usr/bin/uv pip install a"] {
        assert!(!default(command), "{command}");
    }
}
