//! What a login leaves in the store, and which keys open it.

use std::fs;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cheliped_mcp::{McpServer, SecretsKey};
use cheliped_plugin::LoginStep::{Check, Logout};
use cheliped_store::{MemoryRecords, Records, Table};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::authority::{self, Shared};
use crate::login::{config, log_in};
use crate::support::{names, problem, server, step, text};

const SECRET: &str = "0123456789abcdef0123456789abcdef";

struct Bench {
    authority: Shared,
    records: Arc<dyn Records>,
    table: Table<Value>,
    /// The key of the test server's record.
    record: String,
}

impl Bench {
    async fn new() -> Self {
        let authority = authority::start().await;
        let records: Arc<dyn Records> = Arc::new(MemoryRecords::default());
        let address = Sha256::digest(format!("{}/mcp", authority.lock().origin));
        let record = format!("test:{}", BASE64_URL_SAFE_NO_PAD.encode(address));
        Self { authority, table: Table::new(records.clone(), "mcp.grants.v1"), records, record }
    }

    fn server(&self, key: SecretsKey) -> McpServer {
        self.keyless_server().secrets_key(key)
    }

    fn keyless_server(&self) -> McpServer {
        server(config(&self.authority)).records(self.records.clone())
    }

    /// Revokes the access token, and checks that `server` works again with a renewed one.
    async fn renew(&self, server: &McpServer) {
        self.authority.lock().access_is_revoked = true;
        assert!(text(server, "whoami").await.unwrap_err().contains("try once more"));
        assert_eq!(text(server, "whoami").await.unwrap(), "Bearer [hidden]");
    }

    async fn put(&self, record: &str, value: Value) {
        self.table.update(record, |stored| *stored = Some(value.clone())).await.unwrap();
    }

    async fn assert_sealed(&self, count: usize) {
        let stored = self.table.all("").await.unwrap();
        assert_eq!(stored.len(), count);
        for value in stored {
            let mut fields = Vec::from_iter(value.as_object().unwrap().keys());
            fields.sort();
            assert_eq!(fields, ["ciphertext", "key_id", "nonce"]);
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(value["ciphertext"].as_str().unwrap());
            assert!(!String::from_utf8_lossy(&bytes.unwrap()).contains("access-"));
        }
    }
}

fn plain_login() -> Value {
    json!({
        "client": { "id": "me", "secret": null, "secret_in_body": false, "token_endpoint": "", "resource": "" },
        "access": "access-0",
        "refresh": "refresh-0",
        "renew_at": null,
    })
}

pub(crate) fn key() -> SecretsKey {
    SecretsKey::new(SECRET).unwrap()
}

#[tokio::test]
async fn the_key_file_is_made_by_the_first_login_and_its_text_is_the_key() {
    let bench = Bench::new().await;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state/secrets.key");
    let first = bench.server(SecretsKey::file(&path));
    problem(&first, "has to log in").await;
    assert!(!path.exists());

    log_in(&first, &bench.authority).await;
    bench.assert_sealed(1).await;
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(&path).unwrap()) & 0o777, 0o600);
    let text = fs::read_to_string(&path).unwrap();
    for key in [SecretsKey::file(&path), SecretsKey::new(&text).unwrap()] {
        assert!(!format!("{key:?}").contains(text.trim()));
        // The renewed tokens are encrypted too.
        bench.authority.lock().access_is_revoked = true;
        assert_eq!(names(&bench.server(key)).await, ["whoami"]);
        bench.assert_sealed(1).await;
    }
}

#[tokio::test]
async fn a_server_without_a_key_keeps_its_login_in_memory() {
    let bench = Bench::new().await;
    log_in(&bench.server(key()), &bench.authority).await;
    let server = bench.keyless_server();
    problem(&server, "no secrets key").await;

    log_in(&server, &bench.authority).await;
    bench.renew(&server).await;
    bench.assert_sealed(0).await;
    problem(&bench.keyless_server(), "has to log in").await;
}

#[tokio::test]
async fn a_server_without_a_key_reads_an_unencrypted_login_until_the_logout() {
    let bench = Bench::new().await;
    let mut plain = plain_login();
    let origin = bench.authority.lock().origin.clone();
    plain["client"]["token_endpoint"] = json!(format!("{origin}/token"));
    plain["client"]["resource"] = json!(format!("{origin}/mcp"));
    bench.put(&bench.record, plain.clone()).await;
    let server = bench.keyless_server();
    assert_eq!(names(&server).await, ["whoami"]);
    // The renewed tokens are not written.
    bench.renew(&server).await;
    assert_eq!(bench.table.all("").await.unwrap(), [plain]);

    step(&server, Logout).await.unwrap();
    bench.assert_sealed(0).await;
    problem(&server, "has to log in").await;
}

#[tokio::test]
async fn a_wrong_or_missing_key_is_explained_and_a_new_login_mends_it() {
    let bench = Bench::new().await;
    log_in(&bench.server(key()), &bench.authority).await;
    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("missing");
    let short = folder.path().join("short");
    fs::write(&short, "short").unwrap();
    assert!(SecretsKey::new("short").unwrap_err().reason.contains("32"));

    for (key, reason) in [
        (SecretsKey::new(&SECRET.repeat(2)).unwrap(), "another key"),
        (SecretsKey::file(&missing), "is missing"),
        (SecretsKey::file(&short), "at least 32"),
        (SecretsKey::file(folder.path()), "cannot use the key file"),
    ] {
        let server = bench.server(key);
        assert!(problem(&server, "has to log in").await.contains(reason), "{reason}");
        assert!(step(&server, Check).await.unwrap_err().contains(reason), "{reason}");
    }
    assert!(!missing.exists());
    assert_eq!(names(&bench.server(key())).await, ["whoami"]);

    let server = bench.server(SecretsKey::file(&missing));
    log_in(&server, &bench.authority).await;
    assert_eq!(names(&server).await, ["whoami"]);
    step(&bench.server(key()), Logout).await.unwrap();
    bench.assert_sealed(0).await;
}

#[tokio::test]
async fn a_login_opens_only_unchanged_and_in_its_own_record() {
    let bench = Bench::new().await;
    log_in(&bench.server(key()), &bench.authority).await;
    let sealed = bench.table.get(&bench.record).await.unwrap().unwrap();

    bench.put(&bench.record.replacen("test", "copy", 1), sealed.clone()).await;
    let copy = McpServer::new("copy", config(&bench.authority)).unwrap();
    problem(&copy.records(bench.records.clone()).secrets_key(key()), "another record").await;
    for (field, value) in [("nonce", "AAAAAAAAAAAAAAAA"), ("nonce", ""), ("ciphertext", "?")] {
        let mut damaged = sealed.clone();
        damaged[field] = json!(value);
        bench.put(&bench.record, damaged).await;
        problem(&bench.server(key()), "damaged").await;
    }
}

#[tokio::test]
async fn unencrypted_logins_open_and_are_all_encrypted_at_the_start() {
    let bench = Bench::new().await;
    bench.put(&bench.record, plain_login()).await;
    bench.put("removed:server", plain_login()).await;
    for _ in 0..2 {
        assert_eq!(names(&bench.server(key())).await, ["whoami"]);
        bench.assert_sealed(2).await;
    }
}
