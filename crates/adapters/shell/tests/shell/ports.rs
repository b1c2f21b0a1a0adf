//! What is particular to the sandbox without namespaces. Every address here is the test's own.

use std::io::Write;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::bench::{Bench, Isolation, until};
use crate::server::Server;

/// Whether the test can run. If not, reports the skip.
async fn has_python(bench: &Bench) -> bool {
    if !bench.has_sandbox().await {
        return false;
    }
    let is_there = !bench.sh("command -v python3").await.contains("exited with");
    if !is_there {
        // Not `eprintln!`, which the harness hides.
        writeln!(std::io::stderr(), "SKIPPED A TEST, AS THERE IS NO python3").unwrap();
    }
    is_there
}

async fn assert_refused(bench: &Bench, statement: &str) {
    let script = format!("import fcntl, os; from socket import *; {statement}");
    let output = bench.sh(&format!("python3 -c \"{script}\"")).await;
    assert!(output.contains("[Errno 13]"), "{statement}: {output}");
}

#[tokio::test]
async fn every_way_out_but_the_proxy_is_refused() {
    let bench = Isolation::PortRules.bench(json!({}));
    if !has_python(&bench).await {
        return;
    }
    let server = Server::start(bench.path("work")).await;
    let address = format!("('127.0.0.1', {})", server.port);
    for statement in [
        &format!("socket().connect({address})"),
        &format!("socket().sendto(b'x', MSG_FASTOPEN, {address})"),
        &format!("socket().sendmsg([b'x'], [], MSG_FASTOPEN, {address})"),
        "socket(AF_INET, SOCK_DGRAM)",
        "socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK)",
        "socket(AF_INET, SOCK_RAW, IPPROTO_TCP)",
        "socket(AF_INET, SOCK_SEQPACKET)",
        "socket(AF_INET, SOCK_STREAM, IPPROTO_SCTP)",
        // This protocol is MPTCP.
        "socket(AF_INET6, SOCK_STREAM, 262)",
        "socket(AF_PACKET, SOCK_RAW)",
        "socket(AF_NETLINK, SOCK_RAW, NETLINK_USERSOCK)",
        "socketpair(AF_TIPC)",
        // This option is `TCP_ULP`.
        "socket().setsockopt(IPPROTO_TCP, 31, b'smc')",
        "socket().bind(('127.0.0.1', 0))",
        "socket().listen()",
    ] {
        assert_refused(&bench, statement).await;
    }
    assert_eq!(server.heads(), [""; 0]);
}

#[tokio::test]
async fn a_guest_can_change_no_attribute() {
    let mut bench = Isolation::PortRules.bench(json!({}));
    if !has_python(&bench).await {
        return;
    }
    bench.write("work/AGENTS.md", "role");
    bench.become_guest("ann");
    for statement in [
        "os.chmod(file, 0o777)",
        "os.chown(file, os.getuid(), -1)",
        "os.utime(file)",
        "os.setxattr(file, 'user.a', b'b')",
        "os.removexattr(file, 'user.a')",
    ] {
        for file in ["'../../AGENTS.md'", "os.open('../../AGENTS.md', os.O_RDONLY)"] {
            assert_refused(&bench, &format!("file = {file}; {statement}")).await;
        }
    }
    // This request is `FS_IOC_SETFLAGS`.
    assert_refused(&bench, "fcntl.ioctl(open('../../AGENTS.md'), 0x40086602, bytes(8))").await;
}

#[tokio::test]
async fn the_proxy_serves_only_the_commands_that_it_was_started_for() {
    let policy = json!({ "allowedHostnames": ["127.0.0.1"] });
    let mut bench = Isolation::PortRules.bench(json!({ "sandbox": { "ssrfPolicy": policy } }));
    if !bench.has_sandbox().await {
        return;
    }
    let server = Server::start(bench.path("work")).await;
    bench.start("printf %s $http_proxy > part; mv part url; cat").await;
    until(async || bench.path("work/url").exists()).await;
    let url = std::fs::read_to_string(bench.path("work/url")).unwrap();
    let (_, address) = url.split_once('@').unwrap();

    for header in ["", "Proxy-Authorization: Basic c2FuZGJveDo=\r\n"] {
        let mut stream = TcpStream::connect(address).await.unwrap();
        let request = format!("GET http://127.0.0.1:{}/url HTTP/1.0\r\n{header}\r\n", server.port);
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with("HTTP/1.0 407"), "{answer}");
    }
    assert_eq!(server.heads(), [""; 0]);

    bench.become_guest("ann");
    let output = bench.sh(&format!(": > /dev/tcp/{}", address.replace(':', "/"))).await;
    assert!(output.contains("Permission denied"), "{output}");
}
