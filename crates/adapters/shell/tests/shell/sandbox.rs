use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::{fs, process};

use cheliped_plugin::Clearance;
use cheliped_shell::Launcher;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::json;

use crate::bench::{Bench, Isolation, launcher, on_both_paths};

async fn files_outside_the_workspace_are_out_of_reach(isolation: Isolation) {
    let bench =
        isolation.bench_with(json!({}), |config, root| config.private = vec![root.join("state")]);
    if !bench.has_sandbox().await {
        return;
    }
    for name in ["state/store.db", "state/token", "home/diary", "temp/other"] {
        let path = bench.write(name, "hidden");
        for command in [
            format!("cat ../{name}"),
            format!("cat {path}"),
            format!("ln -sf {path} link; cat link"),
            format!("ln {path} hard && cat hard"),
            format!("cat /proc/self/root{path}"),
            format!("echo x > {path}"),
            format!("rm -f {path}"),
            format!("ls $(dirname {path})"),
        ] {
            let output = bench.sh(&command).await;
            assert!(output.contains("exited with") && !output.contains("hidden"), "{command}");
        }
        assert_eq!(fs::read_to_string(path).unwrap(), "hidden");
    }
    assert!(bench.exec(json!({ "command": "ls", "workdir": "../home" })).await.is_err());
}

async fn the_gateways_process_is_out_of_reach(isolation: Isolation) {
    let bench = isolation.bench(json!({}));
    if !bench.has_sandbox().await {
        return;
    }
    let gateway = process::id();
    for entry in ["environ", "cmdline", "maps", "mem", &format!("task/{gateway}/environ")] {
        let output = bench.sh(&format!(": < /proc/{gateway}/{entry}")).await;
        assert!(output.contains("Permission denied"), "{entry}: {output}");
    }
    // The sandbox binds none of the gateway's own threads.
    fs::read("/proc/self/environ").unwrap();
}

async fn granted_folders_are_readable_or_writable(isolation: Isolation) {
    let mut bench = isolation.bench_with(json!({}), |config, root| {
        config.sandbox.readable = vec![root.join("docs"), root.join("work/link")];
        config.sandbox.writable = vec![root.join("shared")];
    });
    bench.context.readable = vec![bench.path("skills")];
    if !bench.has_sandbox().await {
        return;
    }
    symlink(bench.path("home"), bench.path("work/link")).unwrap();
    for (folder, expected) in [("docs", "r"), ("skills", "r"), ("shared", "rw"), ("home", "-")] {
        let file = bench.write(&format!("{folder}/file"), "r");
        let command = format!("exec 2>/dev/null; cat {file} || echo -; echo > {file} && echo w; :");
        assert_eq!(bench.sh(&command).await, expected, "{folder}");
    }
}

async fn a_private_path_within_reach_stops_every_command(isolation: Isolation) {
    for private in ["work/not/yet/state.db", "work/link", "alias/state.db", "skills/token"] {
        let mut bench = isolation
            .bench_with(json!({}), |config, root| config.private = vec![root.join(private)]);
        if !bench.has_sandbox().await {
            return;
        }
        bench.write("skills/token", "");
        bench.context.readable = vec![bench.path("skills")];
        symlink(bench.write("state/token", ""), bench.path("work/link")).unwrap();
        symlink(bench.path("work"), bench.path("alias")).unwrap();
        let error = bench.exec(json!({ "command": "true" })).await.unwrap_err();
        assert!(error.contains(private), "{error}");
    }
}

async fn the_network_can_be_turned_off(isolation: Isolation) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    for (network, protocol) in [(true, "tcp"), (true, "udp"), (false, "tcp"), (false, "udp")] {
        let bench = isolation.bench(json!({ "sandbox": { "network": network } }));
        if !bench.has_sandbox().await {
            return;
        }
        let output = bench.sh(&format!(": > /dev/{protocol}/127.0.0.1/{port}")).await;
        assert_eq!(output == "(no output)", network, "{protocol}: {output}");
    }
}

async fn a_local_socket_outside_is_out_of_reach(isolation: Isolation) {
    let bench = isolation.bench(json!({}));
    if !bench.has_sandbox().await {
        return;
    }
    let server = UnixListener::bind(bench.path("socket")).unwrap();
    server.set_nonblocking(true).unwrap();
    let connect = r#"perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new("../socket") or print $!'"#;
    let output = bench.sh(connect).await;
    assert!(output == "Permission denied" || output.contains("code 127"), "{output}");
    assert!(server.accept().is_err());
}

#[tokio::test]
async fn without_landlock_each_command_needs_approval() {
    remove_system_call(libc::SYS_landlock_create_ruleset);
    let bench = Bench::new(json!({}));
    let args = json!({ "command": "echo approved" });
    let Ok(Clearance::Ask(request)) = bench.review(args.clone()).await else { panic!() };
    assert!(request.reason.contains("no sandbox"));
    assert_eq!(bench.exec(args.clone()).await.unwrap(), "approved");
    let bench = Bench::new(json!({ "sandbox": { "enabled": false } }));
    assert_eq!(bench.review(args).await, Ok(Clearance::Run));
}

#[tokio::test]
async fn where_namespaces_are_forbidden_port_rules_take_over() {
    remove_system_call(libc::SYS_unshare);
    if !Isolation::PortRules.bench(json!({})).has_sandbox().await {
        return;
    }
    let error = launcher().try_namespaces().await.unwrap_err().to_string();
    assert!(error.contains("namespace failed"), "{error}");

    let bench = Bench::new(json!({}));
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let command = format!(": > /dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    assert_eq!(bench.review(json!({ "command": command })).await, Ok(Clearance::Run));
    assert!(bench.sh(&command).await.contains("Permission denied"));
}

#[tokio::test]
async fn a_program_that_is_no_launcher_is_not_taken_for_one() {
    for program in ["/bin/true", "/bin/cat", "/missing"] {
        assert!(Launcher::at(program).try_namespaces().await.is_err(), "{program}");
    }
}

#[tokio::test]
async fn the_attributes_of_outside_files_cannot_be_changed() {
    for sandbox in [json!({}), json!({ "network": true }), json!({ "network": false })] {
        if !Bench::new(json!({})).has_sandbox().await {
            return;
        }
        let bench = Bench::with(json!({ "sandbox": sandbox }), |config, root| {
            config.sandbox.readable = vec![root.join("docs")];
        });
        for name in ["state/store.db", "docs/guide"] {
            let path = bench.write(name, "text");
            let before = fs::metadata(&path).unwrap();
            for command in [
                format!("chmod 777 {path}"),
                format!("chmod 777 ../{name}"),
                format!("ln -sf {path} link; chmod 777 link"),
                format!("chown $(id -u) {path}"),
                format!("touch -c -d 2001-01-01 {path}"),
            ] {
                let output = bench.sh(&command).await;
                assert!(output.contains("exited with"), "{command}: {output}");
            }
            let after = fs::metadata(&path).unwrap();
            assert_eq!(after.permissions(), before.permissions());
            assert_eq!(after.modified().unwrap(), before.modified().unwrap());
        }
        let inside = "echo 'echo ran' > a; chmod +x a && touch -d 2001-01-01 a && cp -p a ~ && ~/a";
        assert_eq!(bench.sh(inside).await, "ran");
    }
}

#[tokio::test]
async fn a_command_has_no_capability_to_undo_its_mounts() {
    let bench = Bench::with(json!({}), |config, _| config.sandbox.readable = vec!["/proc".into()]);
    if !bench.has_sandbox().await {
        return;
    }
    let status = bench.sh("grep -E '^(CapPrm|NoNewPrivs|Seccomp):' /proc/self/status").await;
    let kept = if rustix::process::geteuid().is_root() { 2 } else { 0 };
    assert_eq!(status, format!("CapPrm:\t{kept:016x}\nNoNewPrivs:\t1\nSeccomp:\t2"));
    let _inherited = rustix::io::dup(std::io::stderr()).unwrap();
    // The fourth descriptor is the folder that `ls` reads.
    assert_eq!(bench.sh("ls /proc/self/fd").await, "0\n1\n2\n3");
}

/// Hides a system call from this test's threads, as an older kernel or a container would.
fn remove_system_call(call: libc::c_long) {
    let filter = SeccompFilter::new(
        [(call, vec![])].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::ENOSYS.cast_unsigned()),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

on_both_paths!(
    files_outside_the_workspace_are_out_of_reach,
    the_gateways_process_is_out_of_reach,
    granted_folders_are_readable_or_writable,
    a_private_path_within_reach_stops_every_command,
    the_network_can_be_turned_off,
    a_local_socket_outside_is_out_of_reach,
);
