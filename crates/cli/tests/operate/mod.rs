//! The operator's commands.

mod backup;

use serde_json::Value;

use super::{Machine, finish};

impl Machine {
    /// The output of a command that succeeds.
    async fn text(&self, line: &str) -> String {
        let (code, output) = self.run(&line.split(' ').collect::<Vec<_>>()).await;
        assert_eq!(code, Some(0), "{line}: {output}");
        output
    }

    async fn json(&self, line: &str) -> Value {
        self.text(&format!("{line} --json")).await.parse().unwrap()
    }

    async fn fails(&self, line: &str, code: i32, cause: &str) {
        let (found, output) = self.run(&line.split(' ').collect::<Vec<_>>()).await;
        assert!(found == Some(code) && output.contains(cause), "{line}: {found:?} {output}");
    }
}

#[tokio::test]
async fn an_operator_finds_a_stuck_run_and_aborts_it() {
    let machine = Machine::new().await;
    let _gateway = machine.gateway().await;
    machine.text("chat first").await;
    let chat = machine.stalled_chat().await;
    let status = machine.text("status").await;
    assert!(status.contains("1 running") && status.contains("stub/m"), "{status}");
    assert_eq!(machine.json("status").await["sessions"], 1);

    let running = machine.json("runs list --state running,parked").await;
    let key = running["runs"][0]["key"].as_str().unwrap();
    assert!(
        machine
            .text("runs list")
            .await
            .lines()
            .nth(1)
            .unwrap()
            .starts_with(&format!("{key}  running"))
    );
    machine.text(&format!("runs abort {key}")).await;
    assert_eq!(finish(chat).await.0, Some(130));
    machine.fails(&format!("runs abort {key}"), 1, "has ended").await;

    let shown = machine.text(&format!("runs show {key}")).await;
    assert!(shown.contains("aborted (rpc)") && shown.contains("\nmodel  stub/m"), "{shown}");
    let used = &machine.json("usage").await["spenders"][0]["today"]["used"];
    assert!(used["input"].as_u64() > Some(0), "{used}");
    assert!(machine.text("usage").await.contains("\nagent:main  "));
}

#[tokio::test]
async fn sessions_are_shown_harmlessly_and_can_be_reset_and_deleted() {
    let machine = Machine::new().await;
    let _gateway = machine.gateway().await;
    let hostile = "a\u{1b}[2J\u{9b}\u{202e}b\nuser";
    machine.text(&format!("chat --session side {hostile}")).await;
    for line in ["sessions show side", "sessions show side --json", "runs list", "runs list --json"]
    {
        let output = machine.text(line).await;
        assert!(
            output.contains("[2J") && !output.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{output:?}"
        );
    }
    assert_eq!(machine.json("sessions show side").await["messages"][0]["content"], hostile);
    assert!(machine.text("sessions list").await.contains("\nagent:main:side  "));

    machine.text("sessions reset side").await;
    assert_eq!(machine.text("chat --session side again").await, "1q 0a\n");
    assert!(machine.text("sessions delete side").await.contains("transcript and files are kept"));
    assert!(machine.text("sessions list --deleted").await.contains("\nagent:main:side  "));
    assert_eq!(machine.json("sessions delete side --erase").await["deleted"], true);
    for action in ["show", "reset", "delete"] {
        machine.fails(&format!("sessions {action} side"), 1, "there is no session").await;
    }
    assert_eq!(machine.text("sessions list").await, "There are no such sessions.\n");
}

#[tokio::test]
async fn exit_codes_tell_the_causes_apart() {
    let machine = Machine::new().await;
    machine.fails("status", 69, "no gateway is running").await;
    machine.fails("runs list --state done", 2, "one of queued").await;
    machine.fails("outbox list --state lost", 2, "one of pending").await;
    let _gateway = machine.gateway().await;
    for line in [
        "runs show x",
        "outbox retry x",
        "devices approve x",
        "devices reject x",
        "devices remove x",
    ] {
        machine.fails(line, 1, "cheliped: ").await;
    }
    assert_eq!(machine.json("outbox list").await, Value::Array(Vec::new()));
    assert_eq!(machine.json("devices list").await["pending"], Value::Array(Vec::new()));
    assert_eq!(machine.json("pairing list").await["requests"], Value::Array(Vec::new()));
}

#[tokio::test]
async fn completions_need_no_config_and_a_closed_pipe_is_no_error() {
    let machine = Machine::new().await;
    std::fs::write(machine.home.path().join("cheliped.json"), "{ broken").unwrap();
    for shell in ["bash", "zsh", "fish"] {
        assert!(machine.text(&format!("completions {shell}")).await.contains("sessions"));
    }
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_cheliped"));
    let child =
        command.args(["completions", "bash"]).stdout(writer).stderr(std::process::Stdio::piped());
    assert_eq!(finish(child.spawn().unwrap()).await, (Some(0), String::new()));
}
