use cheliped_plugin::{Clearance, Policy};
use serde_json::{Value, json};

use crate::bench::Bench;

const RUN: &str = "run";
const ASK: &str = "ask";
const REFUSE: &str = "refuse";

/// Without the sandbox, so that verdicts do not depend on the kernel.
fn bench(mut config: Value, policy: Value) -> Bench {
    config["sandbox"] = json!({ "enabled": false });
    let mut bench = Bench::new(config);
    bench.context.policy = Policy::new(&[serde_json::from_value(policy).unwrap()]);
    bench
}

fn without_touch() -> Bench {
    bench(json!({}), json!({ "deny": ["Bash(touch:*)", "Bash(git push:*)"] }))
}

async fn check(bench: &Bench, expected: &str, commands: &[&str]) {
    let mut wrong = Vec::new();
    for command in commands {
        let result = bench.review(json!({ "command": command })).await;
        let verdict = match result {
            Ok(Clearance::Run) => RUN,
            Ok(_) => ASK,
            Err(_) => REFUSE,
        };
        if verdict != expected {
            wrong.push(format!("{command:?}: {result:?}"));
        }
    }
    assert!(wrong.is_empty(), "expected {expected}:\n{}", wrong.join("\n"));
}

#[tokio::test]
async fn every_simple_command_is_checked() {
    let commands = [
        "/usr/bin/touch x",
        "t'ou'\\ch x",
        "ls | touch x",
        "ls && (touch x)",
        "ls\ntouch x",
        "echo \"$(touch x)\"",
        "echo `touch x`",
        "cat <(touch x)",
        "a=$(touch x)",
        "ls > $(touch x)",
        "cat <<E\n$(touch x)\nE",
        "cat <<E | touch x\nE",
        "f() { touch x; }",
        "! touch x",
        "for a in b; do touch x; done",
        "while touch x; do :; done",
        "case a in a) touch x;; esac",
        "env -i A=b touch x",
        "sudo -u me nohup touch x",
        "ls | xargs -n1 touch",
        "time touch x",
        "timeout -s KILL 5 touch x",
        "command touch x",
        "exec touch x",
        "bash -ec 'ls; touch x'",
        "eval 'touch x'",
        r"find . -exec ls {} \; -exec touch {} +",
        "git -C . push",
    ];
    check(&without_touch(), REFUSE, &commands).await;
}

#[tokio::test]
async fn under_rules_what_cannot_be_read_is_refused() {
    let commands = [
        "$a x",
        "tou?h x",
        "{touch,x}",
        "$'\\x74ouch' x",
        "sh -c \"$a\"",
        "echo touch x | sh",
        "eval $a",
        ". ./a",
        "env -S 'touch x'",
        "echo touch | xargs env",
        "xargs -I% % x",
        "find . $a",
        "echo push | xargs git",
        "git >/dev/null push",
        "git <<E push\nE",
        "if (",
        "tou\\\nch x",
        "echo \\ #; touch x",
        "cat <<E\n`touch x`\nE",
        "cat <<-E\n\t$(touch x)\n\tE",
        "cat <<E\nEE\necho '\nE\ntouch x\n'",
        "echo `echo \\`touch x\\``",
        "echo ${a:-`touch x`}",
        "echo ${a@P}",
        "echo $((a))",
        "((a))",
        "[[ a -eq 1 ]]",
        "[ a || touch ]",
        "[ -v \"$a\" ]",
        "printf -v PATH .",
        "read PATH",
        "PATH=. ls",
        "export BASH_ENV=a",
        "for PATH in .; do ls; done",
        "env LD_PRELOAD=a ls",
        "trap 'touch x' EXIT",
        "coproc touch x",
        "time { touch x; }",
        "ls\n\\touch x",
        "echo ``; touch x",
        "echo \"`echo \"`; touch x; `\"`\"",
        "a=b\\\n touch x",
        "find . -name -exec -o -exec touch x ';'",
        "git 2>&- push",
        "time -p a=b touch x",
    ];
    check(&without_touch(), REFUSE, &commands).await;
}

#[tokio::test]
async fn ordinary_commands_pass_rules() {
    let commands = [
        "echo trouble-$((6 * 7)) >&2; exit $((70 + 3))",
        "echo touch 'x; touch y' # touch",
        "git status && ls -l *.rs ~ | wc -l > n 2>&1",
        "cat > a <<'E'\n$(touch x) `b`\nE\nls",
        "cat <<E\nhello $USER\nE",
        "for f in *; do echo \"${f}: $(wc -l < \"$f\")\"; done",
        "if [ -f \"$a\" ]; then ls; else pwd; fi",
        "ls \\\n  -l",
        "export A=b; C=d ls\n\n",
        r"find . -name '*.rs' -exec wc {} \;",
        "ls | xargs -I{} cat {}",
        "set -euo pipefail",
        "while read -r line; do echo \"a $line b\"; done < a",
        "sh -c 'ls | wc'",
        "command -v touch",
        "echo 蟹 \"two\nlines\" `pwd`",
        "case $a in b) ls;; *) pwd;; esac",
    ];
    check(&without_touch(), RUN, &commands).await;
}

#[tokio::test]
async fn by_default_only_installers_are_refused() {
    let installers = [
        "sudo apt-get -y install a",
        "ls; pip3.12 install $a",
        "python3 -m pip install a",
        "npm --prefix b i",
        "bash -lc 'cargo +nightly install a'",
        "uv pip install a",
        "echo $((a)) ${b:-$(brew install a)}",
    ];
    let others =
        ["npm run install", "cargo build $a", "$EDITOR a", "[[ $a == b ]] && . ./c", "if ("];
    let default = bench(json!({}), json!({}));
    check(&default, REFUSE, &installers).await;
    check(&default, RUN, &others).await;
    check(&bench(json!({ "allowInstallers": true }), json!({})), RUN, &installers).await;
}

#[tokio::test]
async fn the_mode_decides_on_listed_and_unlisted_commands() {
    for (mut config, listed, unlisted) in [
        (json!({ "mode": "full" }), RUN, RUN),
        (json!({ "mode": "ask" }), RUN, ASK),
        (json!({ "mode": "allowlist" }), RUN, REFUSE),
        (json!({ "mode": "deny" }), REFUSE, REFUSE),
        (json!({ "security": "allowlist", "ask": "on-miss" }), RUN, ASK),
        (json!({ "mode": "full", "security": "allowlist" }), RUN, REFUSE),
        (json!({ "ask": "always" }), ASK, ASK),
    ] {
        config["allowlist"] = json!(["git status", "wc", ""]);
        let bench = bench(config, json!({}));
        check(&bench, listed, &["git status -s 2>/dev/null | wc -l"]).await;
        check(&bench, unlisted, &["git log", "./wc", "wc; ls", "sudo wc", "wc > a", "$a"]).await;
    }
}

#[tokio::test]
async fn length_and_depth_are_bounded() {
    let nested = format!("{}ls{}", "echo $(".repeat(5000), ")".repeat(5000));
    let commands = [
        &*nested,
        &"env ".repeat(200),
        &"eval ".repeat(200),
        &"ls;".repeat(30_000),
        &"ls|".repeat(2000),
    ];
    check(&bench(json!({}), json!({})), REFUSE, &commands).await;
}

#[tokio::test]
async fn a_call_enforces_refusals_too() {
    let bench = without_touch();
    assert!(bench.exec(json!({ "command": "touch x", "security": "full" })).await.is_err());
    assert!(!bench.path("work/x").exists());
    for name in ["PATH", "LD_PRELOAD", "BASH_ENV", "BASH_FUNC_ls%%", "GIT_SSH_COMMAND"] {
        assert!(bench.exec(json!({ "command": "ls", "env": { name: "a" } })).await.is_err());
    }
}

#[tokio::test]
async fn an_approval_names_all_that_decides_what_runs() {
    let bench = bench(json!({ "ask": "always" }), json!({}));
    let args = json!({ "command": "make", "workdir": "it's", "env": { "A": "b" } });
    let Ok(Clearance::Ask(request)) = bench.review(args).await else { panic!() };
    assert_eq!(request.subject, "cd -- 'it'\\''s' || exit\nexport A='b'\nmake");
    assert!(bench.review(json!({ "command": "make", "env": { "PATH": "." } })).await.is_err());
}
