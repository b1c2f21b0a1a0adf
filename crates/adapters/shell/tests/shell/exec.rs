use cheliped_types::ToolEffect;
use cheliped_worker::DynTool;
use serde_json::json;

use crate::bench::Bench;

#[tokio::test]
async fn a_command_runs_in_the_workspace_and_reports_output_and_exit() {
    let bench = Bench::new(json!({}));
    bench.write("work/notes/list", "apples\n");
    for (command, expected) in [
        ("tr a-z A-Z < notes/list", "APPLES"),
        ("echo one; echo two >/dev/stderr; echo three", "one\ntwo\nthree"),
        (
            "echo trouble-$((6 * 7)) >&2; exit $((70 + 3))",
            "trouble-42\n\n(Command exited with code 73)",
        ),
        ("cat", "(no output)"),
        ("cat <(echo a) - <<< b", "a\nb"),
        ("echo x > ~/a && mv ~/a $(mktemp -d)/b && mv $TMPDIR/*/b . && cat b", "x"),
        ("timeout 0.01 sleep 90; echo $?", "124"),
        ("kill -9 $$", "(Command was killed by signal 9)"),
        (r"printf 'a\377b\303'", "a\u{fffd}b\u{fffd}"),
    ] {
        assert_eq!(bench.sh(command).await, expected, "{command}");
    }
    assert_eq!(bench.path("temp").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_command_that_fails_in_the_foreground_is_a_failure() {
    let bench = Bench::new(json!({}));
    for (args, failure) in [
        (json!({ "command": "echo fine" }), None),
        (json!({ "command": "cat", "background": true }), None),
        (json!({ "command": "exit 3" }), Some("Command exited with code 3")),
        (json!({ "command": "kill -9 $$" }), Some("Command was killed by signal 9")),
        (json!({ "command": "sleep 90", "timeout": 1 }), Some("Command timed out after 1s")),
    ] {
        let output = bench.shell.exec().call_json(&args.to_string(), &bench.context).await;
        assert_eq!(output.unwrap().failure.as_deref(), failure, "{args}");
    }
}

#[tokio::test]
async fn arguments_are_heeded_ignored_or_refused() {
    let bench = Bench::new(json!({}));
    bench.write("work/sub/file", "");
    let args =
        json!({ "command": "ls; echo $A", "workdir": "sub", "env": { "A": "b c" }, "pty": true });
    assert_eq!(bench.exec(args).await.unwrap(), "file\nb c");
    let args = json!({ "command": "sleep 90", "timeoutSeconds": 1 });
    assert_eq!(bench.exec(args).await.unwrap(), "(Command timed out after 1s)");
    for args in [
        json!({ "command": "ls", "workdir": "missing" }),
        json!({ "command": "ls", "env": { "-S": "x" } }),
        json!({ "command": "ls", "elevated": true }),
        json!({ "command": " " }),
        json!({ "command": "ls\0" }),
    ] {
        assert!(bench.exec(args.clone()).await.is_err(), "{args}");
    }
}

#[tokio::test]
async fn the_environment_holds_only_what_was_configured() {
    let bench =
        Bench::with(json!({}), |config, _| config.env = [("BASE".into(), "1".into())].into());
    let added = "_|SHLVL|(OLD)?PWD|(HTTPS?|NO|NODE_USE_ENV)_PROXY";
    let names = bench.sh(&format!("env | cut -d= -f1 | grep -vixE '{added}' | sort")).await;
    assert_eq!(names, "BASE\nCHELIPED_COMMAND\nHOME\nNPM_CONFIG_PREFIX\nPATH\nTMPDIR\nTMUX_TMPDIR");
}

#[tokio::test]
async fn long_output_keeps_its_ends_and_its_characters() {
    let bench = Bench::new(json!({}));
    let output = bench.sh("printf a; yes 蟹🦀 | head -n 200000 | tr -d '\n'; echo z").await;
    assert!(output.starts_with("a蟹") && output.ends_with("🦀z") && output.len() < 31_000);
    assert!(output.contains("bytes omitted]") && !output.contains('\u{fffd}'));
}

#[test]
fn the_specs_are_small() {
    let shell = Bench::new(json!({})).shell;
    assert_eq!(json!(shell.exec().spec().parameters)["required"], json!(["command"]));
    let specs = [shell.exec().spec(), shell.process().spec()].map(|spec| {
        json!({ "name": spec.name, "description": spec.description, "parameters": spec.parameters })
    });
    let size = json!(specs).to_string().len();
    assert!(size < 1400, "{size}");
}

#[tokio::test]
async fn only_a_silent_success_has_the_effect_no_output() {
    let bench = Bench::new(json!({}));
    for (args, effects) in [
        (json!({ "command": "true" }), vec![ToolEffect::NoOutput]),
        (json!({ "command": "echo" }), vec![ToolEffect::NoOutput]),
        (json!({ "command": "echo '(no output)'" }), vec![]),
        (json!({ "command": "false" }), vec![]),
        (json!({ "command": "cat", "background": true }), vec![]),
    ] {
        let output = bench.shell.exec().call_json(&args.to_string(), &bench.context).await;
        assert_eq!(output.unwrap().effects, effects, "{args}");
    }
}
