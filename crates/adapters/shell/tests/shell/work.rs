//! Ordinary work runs in the sandbox, within its limits.

use cheliped_plugin::Secrets;
use cheliped_sessions::AgentId;
use cheliped_types::Token;
use serde_json::json;

use crate::bench::{Bench, Isolation, on_both_paths};

on_both_paths!(each_principal_has_a_home_that_lasts, a_command_is_held_to_its_limits);

async fn each_principal_has_a_home_that_lasts(isolation: Isolation) {
    let mut bench = isolation.bench(json!({}));
    if !bench.has_sandbox().await {
        return;
    }
    bench.sh("mkdir -p ~/.local/bin && echo 'echo mine' > ~/.local/bin/tool && chmod +x ~/.local/bin/tool").await;
    assert_eq!(bench.sh("tool").await, "mine");
    let commit = "git init -q . 2>/dev/null && echo a > a && git add -A && git commit -qm One && git ls-files";
    assert_eq!(bench.sh(commit).await, "a");
    if isolation == Isolation::Namespaces {
        bench.become_guest("ben");
        assert_eq!(bench.sh("echo x > ~/note; ls ~/.local 2>/dev/null; cat ~/note").await, "x");
    }
}

async fn a_command_is_held_to_its_limits(isolation: Isolation) {
    let limits = json!({ "processes": 8, "memoryMb": 64, "fileMb": 1 });
    let bench = isolation.bench(json!({ "sandbox": { "limits": limits } }));
    if !bench.has_sandbox().await {
        return;
    }
    let many = bench.sh("for n in $(seq 20); do sleep 60 & done; wait").await;
    assert!(many.contains("8 processes"), "{many}");
    bench.sh("head -c 3000000 /dev/zero > big").await;
    assert_eq!(bench.path("work/big").metadata().unwrap().len(), 1 << 20);
    let large = bench.sh("dd if=/dev/zero of=/dev/null bs=200M count=1").await;
    assert!(large.contains("memory exhausted"), "{large}");
}

#[tokio::test]
async fn a_command_can_have_a_terminal_and_shared_memory() {
    let bench = Bench::new(json!({}));
    if !bench.has_sandbox().await {
        return;
    }
    let command = "test -t 0 && test -t 1 && echo terminal";
    assert_eq!(bench.exec(json!({ "command": command, "pty": true })).await.unwrap(), "terminal");
    assert_eq!(bench.sh("echo a > /dev/shm/ours-4417 && cat /dev/shm/*").await, "a");
    assert!(!std::path::Path::new("/dev/shm/ours-4417").exists());
}

#[tokio::test]
async fn a_key_is_masked_even_if_it_comes_in_pieces_or_in_a_notice() {
    let mut bench = Bench::new(json!({}));
    let key = Token::new("ledger-7c1f9e42");
    bench.context.secrets = Secrets::new([("KEY".into(), key.clone())].into(), [("KEY", &key)]);
    let pieces = "echo ${#KEY}; printf ledger-7c; sleep 0.2; echo 1f9e42";
    assert_eq!(bench.sh(pieces).await, "15\n[hidden: KEY]");
    let id = bench.start("read -r line; echo $KEY").await;
    bench.process(json!({ "action": "write", "sessionId": id, "eof": true })).await.unwrap();
    let notice = bench.notices.recv().await.unwrap();
    assert!(notice.contains("[hidden: KEY]") && !notice.contains("7c1f"), "{notice}");
}

#[tokio::test]
async fn an_agent_follows_its_own_settings() {
    let mut bench = Bench::new(json!({}));
    let strict = serde_json::from_value(json!({ "mode": "deny" })).unwrap();
    bench.shell = bench.next_shell(|_| {}).with_agent(&AgentId::new("family"), strict);
    assert_eq!(bench.sh("echo a").await, "a");
    bench.context.session = "agent:family:main".parse().unwrap();
    assert!(bench.exec(json!({ "command": "echo a" })).await.is_err());
}
