//! The shell's policy. Commands are only reviewed here: none of them is ever run.

use cheliped::ToolContext;
use cheliped::protocol::RunKey;
use cheliped::shell::Shell;
use cheliped::worker::{Clearance, DynTool, Policy};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{fuzz, mutate, pick, runtime};
use crate::world::{from, merged};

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

/// `word` in other quotes.
fn spelled(random: &mut Rng, word: &str) -> String {
    let (start, end) = word.split_at(random.usize(..word.len()));
    match random.u8(..9) {
        0 => format!("{start}'{end}'"),
        1 => format!("\"{start}\"{end}"),
        2 => format!("{start}\\{end}"),
        3 => format!("{start}''{end}"),
        _ => word.into(),
    }
}

/// A script that runs `command`. A seed gives the same script around any command of three words.
fn script(seed: u64, command: &str) -> String {
    let random = &mut Rng::with_seed(seed);
    let folder = pick(random, &["", "", "/usr/bin/"]);
    let wrappers = Vec::from_iter((0..random.u8(..3)).map(|_| pick(random, WRAPPERS)));
    let line = format!("{} {folder}{command}", wrappers.join(" "));
    let mut script = pick(random, LEADS).to_owned();
    for word in line.split_whitespace() {
        script += &spelled(&mut random.fork(), word);
        script += pick(random, &[" ", " ", " ", "  ", "\t", " \\\n"]);
    }
    script += pick(random, &["-q", "-q >/dev/null", "-q 2>&1"]);
    for _ in 0..random.u8(..4) {
        script = match random.u8(..8) {
            0 | 1 => format!("{} '{}'", pick(random, INTERPRETERS), script.replace('\'', r"'\''")),
            2 => format!("echo ` {}\n`", script.replace('\\', r"\\").replace('`', r"\`")),
            _ => pick(random, SETTINGS).replace('@', &script),
        };
    }
    script
}

/// Says whether a command would run unasked under `config` and `policy`.
fn judge(config: Value, policy: Value) -> impl Fn(&str) -> bool {
    // Without the sandbox, so that verdicts do not depend on the kernel.
    let shell = Shell::new(from(merged(json!({ "sandbox": { "enabled": false } }), config)));
    let mut context = ToolContext::new(RunKey::new("test", "1"), "agent:a:b".parse().unwrap());
    context.policy = Policy::new(&[from(policy)]);
    let runtime = runtime();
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
    let scripts = |random: &mut Rng| {
        let seed = random.u64(..);
        ["git status a", "git push a", "pip install a"].map(|command| script(seed, command))
    };
    let (mut readable, mut all) = (0, 0);
    fuzz(300, scripts, |[harmless, denied, installer]| {
        assert!(!rules(denied) && !allowlist(denied));
        // The list of installers gives the benefit of the doubt, so it holds only where there is none.
        if rules(harmless) {
            assert!(!default(installer));
            readable += 1;
        }
        all += 1;
    });
    assert!(all < 100 || readable > all / 4, "only {readable} of {all} could be read");
}

#[test]
fn a_rule_never_lets_more_through() {
    let rules = judge(json!({}), json!({ "deny": ["Bash(git push:*)"] }));
    let damaged = |random: &mut Rng| {
        let script = script(random.u64(..), "git status a");
        mutate(random, &script, SYNTAX)
    };
    let default = judge(json!({}), json!({}));
    fuzz(300, damaged, |script| {
        assert!(!rules(&format!("git push a\n{script}")));
        // What was read to its end cannot hide the lines that follow it.
        if rules(script) {
            assert!(default(script) && !rules(&format!("{script}\n\ngit push a")));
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
