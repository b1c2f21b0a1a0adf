//! The address guard. Nothing here connects to anything.
#![cfg(test)]

use cheliped_http::{FetchError, Guard, Refused, is_public};
use reqwest::dns::Resolve;
use serde_json::{Value, json};

fn check(policy: &Value, urls: &str, expected: Result<(), Refused>) {
    let guard: Guard = serde_json::from_value(policy.clone()).unwrap();
    for url in urls.split_whitespace() {
        assert_eq!(guard.check(&url.parse().unwrap()), expected, "{url}");
    }
}

#[test]
fn only_global_unicast_is_public() {
    let special = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.9.9.9 169.254.0.1
        172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.0.1 198.18.0.0
        198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
        :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 100::1
        2001::1 2001:db8::1 2002:c0a8:1:: 2600::5efe:10.0.0.1 3fff::1 fc00::1 fd00::1 fe80::1
        fec0::1 ff02::1";
    let public = "1.2.3.4 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.20.0.0
        223.255.255.255 ::ffff:1.2.3.4 64:ff9b::1.2.3.4 2002:102:304:: 2001:200::1 2600::1";
    for (addresses, expected) in [(special, false), (public, true)] {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[test]
fn no_spelling_hides_a_local_host() {
    let local = "http://127.1 http://2130706433 http://0x7f000001 http://0177.0.0.1 http://0
        http://127.0.0.1. http://１２７.０.０.１ http://%31%32%37.0.0.1 http://[::ffff:7f00:1]
        http://example.com@10.0.0.1 https://LOCALHOST. http://a.localhost http://printer.local
        http://db.internal";
    check(&json!({}), local, Err(Refused::NotPublic));
    check(&json!({}), "file:///a ftp://example.com data:,a ws://example.com", Err(Refused::Scheme));
    check(&json!({}), "https://example.com http://1.2.3.4:81 http://local.example", Ok(()));
}

#[test]
fn exceptions_are_exact_and_a_block_outranks_them() {
    let narrow = json!({
        "allowedHostnames": ["Wiki.internal", "10.0.0.1", "::1"],
        "allowRfc2544BenchmarkRange": true,
        "allowIpv6UniqueLocalRange": true,
    });
    let allowed =
        "http://wiki.internal. http://10.0.0.1 http://[::1] http://198.18.0.1 http://[fc00::1]";
    check(&narrow, allowed, Ok(()));
    check(
        &narrow,
        "http://a.wiki.internal http://10.0.0.2 http://[fe80::1]",
        Err(Refused::NotPublic),
    );

    let wide = json!({
        "dangerouslyAllowPrivateNetwork": true,
        "blockedHostnames": ["one.example", "*.ads.example"],
    });
    check(&wide, "http://10.0.0.2 http://ads.example http://bads.example", Ok(()));
    check(&wide, "http://ONE.example. http://a.b.ads.example", Err(Refused::Blocked));
}

#[tokio::test]
async fn a_name_is_judged_by_its_addresses() {
    let mut guard = Guard::default();
    let error = guard.resolve("localhost".parse().unwrap()).await.err().unwrap();
    assert_eq!(error.downcast_ref(), Some(&Refused::NotPublic));

    guard.allowed_hostnames.push("localhost".into());
    let mut found = guard.resolve("localhost".parse().unwrap()).await.unwrap();
    assert!(found.next().unwrap().ip().is_loopback());
}

#[tokio::test]
async fn a_host_yields_only_addresses_that_were_checked() {
    let mut guard = Guard::default();
    for host in ["localhost", "127.1", "0x7f000001", "[::ffff:7f00:1]", "10.0.0.1", "a b", ""] {
        let error = guard.addresses(host, 80).await.unwrap_err();
        assert!(matches!(error, FetchError::Refused(Refused::NotPublic)), "{host}: {error}");
    }
    assert_eq!(guard.addresses("0x01020304", 81).await.unwrap(), ["1.2.3.4:81".parse().unwrap()]);

    guard.allowed_hostnames.push("::1".into());
    assert_eq!(guard.addresses("[0::1]", 82).await.unwrap(), ["[::1]:82".parse().unwrap()]);
}
