//! The section `gateway`.

use crate::{Home, assert_has};

#[test]
fn a_proxy_is_trusted_only_in_its_mode_and_needs_a_header() {
    let load = |auth: &str| {
        let proxies = "trustedProxies: ['10.0.0.1', '172.16.0.0/12']";
        Home::new(&format!("gateway: {{ {proxies}, auth: {{ {auth} }} }}")).load()
    };
    let dormant = load("trustedProxy: { userHeader: 'x-user' }").unwrap();
    assert!(dormant.server.trusted_proxy.is_none());
    assert_has(&dormant.warnings[0], "no effect");
    assert_has(load("mode: 'trusted-proxy'").unwrap_err().to_string(), "userHeader");

    let config = load("mode: 'trusted-proxy', trustedProxy: { userHeader: 'x-user' }").unwrap();
    let proxy = config.server.trusted_proxy.unwrap();
    assert_eq!(format!("{:?}", proxy.networks), "[10.0.0.1/32, 172.16.0.0/12]");
    assert!(proxy.device_scopes.is_empty() && !proxy.allow_loopback);
}

#[tokio::test]
async fn a_certificate_is_made_only_if_both_files_are_missing() {
    let home =
        Home::new("gateway: { tls: { enabled: true, certPath: 'c.pem', keyPath: 'k.pem' } }");
    let files = home.load().unwrap().tls.unwrap();
    let key = home.folder.path().join("k.pem");
    files.open().await.unwrap();
    let first = std::fs::read(&key).unwrap();
    files.open().await.unwrap();
    assert_eq!(std::fs::read(&key).unwrap(), first);

    std::fs::remove_file(&key).unwrap();
    assert_has(files.open().await.unwrap_err().to_string(), "k.pem");
    home.write("k.pem", "no key");
    assert_has(files.open().await.unwrap_err().to_string(), "the key is not PEM");
}
