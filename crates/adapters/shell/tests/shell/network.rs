//! The guarded network. Every address here belongs to a server that the test has started.

use std::io::Write;
use std::net::UdpSocket;

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

use crate::bench::{Bench, Isolation, on_both_paths, until};
use crate::server::Server;

/// Answers every connection to port 8000 with a page that says "own".
const OWN_SERVER: &str = r#"perl -MIO::Socket::INET -e '
    $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 5) or die;
    open READY, ">ready";
    while ($client = $server->accept) {
        1 while length <$client> > 2;
        print $client "HTTP/1.0 200 OK\r\n\r\nown";
        close $client;
    }'"#;

/// A script that opens descriptor 3 to the proxy and sends a request, with `rest` behind its head.
fn ask_proxy(request: &str, rest: &str) -> String {
    format!(
        r#"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; user=${{http_proxy#*//}}
        printf '{request} HTTP/1.0\r\nProxy-Authorization: Basic %s\r\n\r\n{rest}' \
            "$(printf %s "${{user%@*}}" | base64 -w0)" >&3"#
    )
}

fn allowing(host: &str) -> Value {
    json!({ "allowInstallers": true, "sandbox": { "ssrfPolicy": { "allowedHostnames": [host] } } })
}

/// Serves the folder `site` of the workspace. Returns nothing if the test has to be skipped.
async fn serve(bench: &Bench, program: &str) -> Option<Server> {
    if !bench.has_sandbox().await {
        return None;
    }
    if bench.sh(&format!("command -v {program}")).await.contains("exited with") {
        // Not `eprintln!`, which the harness hides.
        writeln!(std::io::stderr(), "SKIPPED A TEST, AS THERE IS NO {program}").unwrap();
        return None;
    }
    bench.write("work/site/page", "served");
    Some(Server::start(bench.path("work/site")).await)
}

async fn a_local_service_is_out_of_reach_by_default(isolation: Isolation) {
    let bench = isolation.bench(json!({}));
    let Some(server) = serve(&bench, "curl").await else { return };
    let port = server.port;

    let output = bench.sh(&format!(": > /dev/tcp/127.0.0.1/{port}")).await;
    let refusal = match isolation {
        Isolation::Namespaces => "Connection refused",
        Isolation::PortRules => "Permission denied",
    };
    assert!(output.contains(refusal), "{output}");
    for host in ["127.0.0.1", "localhost", "127.1", "0x7f000001", "[::ffff:127.0.0.1]"] {
        for request in [format!("GET http://{host}:{port}/page"), format!("CONNECT {host}:{port}")]
        {
            let output = bench.sh(&format!("{}; cat <&3", ask_proxy(&request, ""))).await;
            assert!(output.contains("403") && output.contains("not on the public"), "{output}");
        }
    }
    assert_eq!(server.heads(), [""; 0]);

    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    bench.sh(&format!("echo > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port())).await;
    assert!(udp.recv(&mut [0]).is_err());
}

#[tokio::test]
async fn the_network_has_no_interface_but_loopback() {
    let bench = Bench::with(json!({}), |config, _| config.sandbox.readable = vec!["/proc".into()]);
    if bench.has_sandbox().await {
        // Some kernels add tunnel devices to every namespace, but without an address or a route.
        assert_eq!(bench.sh("tail -n +2 /proc/self/net/route").await, "(no output)");
        assert_eq!(bench.sh("grep -sv ' lo$' /proc/self/net/ipv6_route; :").await, "(no output)");
    }
}

async fn curl_reaches_an_allowed_host_and_no_other_name_for_it(isolation: Isolation) {
    let bench = isolation.bench(allowing("127.0.0.1"));
    let Some(server) = serve(&bench, "curl").await else { return };
    let allowed = format!("http://127.0.0.1:{}/page", server.port);
    let other = format!("http://localhost:{}/page", server.port);

    assert_eq!(bench.sh(&format!("curl -sS '{allowed}?q=1'")).await, "served");
    let head = server.heads().concat();
    assert!(head.starts_with("get /page?q=1 http/1.1\r\n") && !head.contains("proxy-"), "{head}");
    assert_eq!(bench.sh(&format!("curl -sS --proxytunnel {allowed}")).await, "served");
    let upload = format!("seq 500000 > a; curl -sS --data-binary @a {allowed} | cmp - a");
    assert_eq!(bench.sh(&upload).await, "(no output)");

    // Both requests share one connection to the proxy.
    let both = format!("curl -sS --noproxy '' -w ' %{{num_connects}}\n' {allowed} {other}");
    let refusal =
        "The sandbox did not connect to localhost: the host is not on the public internet";
    assert_eq!(bench.sh(&both).await, format!("served 1\n{refusal}.\n 0"));
    assert_eq!(server.heads().len(), 4);
}

async fn a_blocked_host_is_refused(isolation: Isolation) {
    let mut config = allowing("127.0.0.1");
    config["sandbox"]["ssrfPolicy"]["blockedHostnames"] = json!(["127.0.0.1"]);
    let bench = isolation.bench(config);
    let Some(server) = serve(&bench, "curl").await else { return };
    let output = bench.sh(&format!("curl -sS http://127.0.0.1:{}/page", server.port)).await;
    assert!(output.contains("the host is blocked"), "{output}");
}

async fn git_clones_through_the_guard(isolation: Isolation) {
    let bench = isolation.bench(allowing("localhost"));
    let Some(Server { port, .. }) = &serve(&bench, "git").await else { return };
    let script = format!(
        "set -e; git init -q -b main site/repo; cd site/repo
        echo 'echo cloned' > run; chmod +x run; git add run
        git -c user.name=Ann -c user.email=ann@example.com commit -qm Start; git update-server-info
        cd ../..; git clone -q http://localhost:{port}/repo/.git copy; copy/run"
    );
    assert_eq!(bench.sh(&script).await, "cloned");
}

async fn pip_installs_through_the_guard(isolation: Isolation) {
    let bench = isolation.bench(allowing("localhost"));
    let Some(Server { port, .. }) = &serve(&bench, "pip").await else { return };
    bench.write("work/src/crab.py", "print('installed')");
    bench.write(
        "work/src/crab-1.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: crab\nVersion: 1",
    );
    bench.write("work/src/crab-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true");
    bench.write("work/src/crab-1.dist-info/RECORD", "");
    let script = format!(
        "set -e; python3 -m zipfile -c site/crab-1-py3-none-any.whl src/*
        pip install -qq --no-index --disable-pip-version-check --target lib \
            http://localhost:{port}/crab-1-py3-none-any.whl
        python3 lib/crab.py"
    );
    assert_eq!(bench.sh(&script).await, "installed");
}

async fn npm_installs_through_the_guard(isolation: Isolation) {
    let bench = isolation.bench(allowing("localhost"));
    let Some(Server { port, .. }) = &serve(&bench, "npm").await else { return };
    let origin = format!("http://localhost:{port}");
    let package = json!({
        "name": "crab",
        "version": "1.0.0",
        "bin": { "crab": "run" },
        "dist": { "tarball": format!("{origin}/crab.tgz") },
    });
    let index = json!({ "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": package } });
    bench.write("work/site/crab", &index.to_string());
    bench.write("work/package/package.json", &package.to_string());
    bench.write("work/package/run", "#!/bin/sh\necho installed");
    let script = format!(
        "set -e; tar czf site/crab.tgz package
        npm install --prefix app --no-audit --no-update-notifier --registry {origin} crab >log 2>&1 \
            || cat log
        app/node_modules/.bin/crab"
    );
    assert_eq!(bench.sh(&script).await, "installed");
}

#[tokio::test]
async fn a_server_that_a_command_starts_is_reached_by_its_session_and_scope_alone() {
    let mut bench = Bench::new(json!({}));
    if serve(&bench, "curl").await.is_none() {
        return;
    }
    bench.start(OWN_SERVER).await;
    until(async || bench.path("work/ready").exists()).await;
    assert_eq!(bench.sh("curl -sS http://localhost:8000").await, "own");

    let own = std::mem::replace(&mut bench.context.session, "agent:main:other".parse().unwrap());
    assert!(bench.sh("curl -sS http://localhost:8000").await.contains("code 7"));

    bench.context.session = own;
    for guest in ["ann", "bob"] {
        bench.become_guest(guest);
        assert!(bench.sh("curl -sS http://localhost:8000").await.contains("code 7"), "{guest}");
        bench.start(OWN_SERVER).await;
        until(async || bench.path(&format!("work/.guests/{guest}/ready")).exists()).await;
        assert_eq!(bench.sh("curl -sS http://localhost:8000").await, "own");
    }
}

async fn the_operators_proxy_carries_only_what_the_guard_allows(isolation: Isolation) {
    let site = tempfile::tempdir().unwrap();
    std::fs::write(site.path().join("page"), "by proxy").unwrap();
    let upstream = Server::start(site.path().into()).await;
    let bench = isolation.bench_with(allowing("localhost"), |config, _| {
        let url = format!("http://ann:secret@127.0.0.1:{}", upstream.port);
        config.env = [("HTTP_PROXY".into(), url.clone()), ("ALL_PROXY".into(), url)].into();
    });
    let Some(Server { port, .. }) = &serve(&bench, "curl").await else { return };

    let refused = bench.sh(&format!("curl -sS --noproxy '' http://127.0.0.1:{port}/page")).await;
    assert!(refused.contains("not on the public"), "{refused}");
    assert_eq!(bench.sh(&format!("curl -sS http://localhost:{port}/page")).await, "by proxy");
    let [connect, get] = upstream.heads().try_into().unwrap();
    assert!(connect.starts_with(&format!("connect localhost:{port} ")), "{connect}");
    assert!(connect.contains("proxy-authorization: basic ") && !get.contains("proxy-"));
    assert!(!bench.sh("env").await.contains("secret"));
}

async fn a_tunnel_ends_with_the_last_command_of_its_session(isolation: Isolation) {
    let bench = isolation.bench(allowing("127.0.0.1"));
    if !bench.has_sandbox().await {
        return;
    }
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let request = format!("CONNECT {}", server.local_addr().unwrap());
    let id = bench.start(&format!("{}; cat", ask_proxy(&request, "early"))).await;
    let (mut stream, _) = server.accept().await.unwrap();
    let mut early = [0; 5];
    stream.read_exact(&mut early).await.unwrap();
    assert_eq!(&early, b"early");

    bench.finish(&id).await;
    // A proxy that merely passed on the end of the command's half would go on accepting data.
    until(async || stream.try_write(b"late").is_err()).await;
}

on_both_paths!(
    a_local_service_is_out_of_reach_by_default,
    curl_reaches_an_allowed_host_and_no_other_name_for_it,
    a_blocked_host_is_refused,
    git_clones_through_the_guard,
    pip_installs_through_the_guard,
    npm_installs_through_the_guard,
    the_operators_proxy_carries_only_what_the_guard_allows,
    a_tunnel_ends_with_the_last_command_of_its_session,
);
