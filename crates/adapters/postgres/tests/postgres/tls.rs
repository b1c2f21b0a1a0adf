use std::path::Path;
use std::process::Command;

use cheliped_store::Blobs;

use crate::{Schema, own_server};

/// Makes `<name>.crt` and `<name>.key`.
fn certify(folder: &Path, name: &str, more: &str) {
    let args = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.crt {more}"
    );
    let mut openssl = Command::new("openssl");
    let output = openssl.args(args.split_whitespace()).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Whether all connections are encrypted, or why there are none.
async fn connect(url: &str, host: &str, query: &str) -> Result<bool, String> {
    let schema = Schema::at(url);
    let named = url.replace("127.0.0.1", host);
    let url = format!("{named}?hostaddr=127.0.0.1&application_name={}&{query}", schema.name);
    let options = Schema { url, name: schema.name.clone() }.options();
    let store = options.open().await.map_err(|error| error.to_string())?;
    store.blob("k").await.unwrap();
    let sql = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name = $1";
    Ok(schema.client().await.query_one(sql, &[&schema.name]).await.unwrap().get(0))
}

#[tokio::test]
async fn sslmode_decides_which_server_is_believed() {
    let Some(mut server) = own_server() else { return };
    let url = server.url();
    assert_eq!(connect(&url, "localhost", "sslmode=prefer").await, Ok(false));
    let refused = connect(&url, "localhost", "sslmode=require").await.unwrap_err();
    assert!(refused.contains("does not support TLS"), "{refused}");
    // The name is only checked: every connection goes to the loopback address.
    let refused = connect(&url, "db.example", "").await.unwrap_err();
    assert!(refused.contains("does not support TLS"), "{refused}");

    let folder = tempfile::tempdir().unwrap();
    certify(folder.path(), "ours", "");
    certify(folder.path(), "theirs", "");
    let signed = "-CA ours.crt -CAkey ours.key -addext subjectAltName=DNS:localhost \
        -addext basicConstraints=critical,CA:FALSE";
    certify(folder.path(), "server", signed);
    for name in ["server.crt", "server.key"] {
        let contents = std::fs::read(folder.path().join(name)).unwrap();
        server.add_file(&format!("data/{name}"), &contents).unwrap();
    }
    server.configure("ssl = on").unwrap();
    server.restart().unwrap();

    for (host, query, expected) in [
        ("localhost", "sslmode=disable", Ok(false)),
        ("localhost", "", Ok(true)),
        ("db.example", "", Err("certificate")),
        ("db.example", "sslrootcert=~/ours.crt", Err("not valid for name")),
        ("db.example", "sslmode=prefer", Ok(true)),
        ("127.0.0.1", "sslmode=require&channel_binding=require", Ok(true)),
        ("localhost", "sslmode=require&sslrootcert=~/theirs.crt", Err("UnknownIssuer")),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=~/ours.crt", Ok(true)),
        ("localhost", "sslmode=verify-ca&sslrootcert=~/theirs.crt", Err("UnknownIssuer")),
        ("localhost", "sslmode=verify-full&sslrootcert=~/ours.crt", Ok(true)),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=~/ours.crt", Err("not valid for name")),
        ("localhost", "sslmode=verify-full", Err("certificate")),
        ("localhost", "sslmode=verify-full&sslrootcert=~/ours.key", Err("holds no certificate")),
        ("localhost", "sslmode=verify-full&sslrootcert=~/none.crt", Err("cannot read sslrootcert")),
    ] {
        let query = query.replace('~', folder.path().to_str().unwrap());
        match (connect(&url, host, &query).await, expected) {
            (Err(error), Err(cause)) => assert!(error.contains(cause), "{query}: {error}"),
            (found, expected) => assert_eq!(found, expected.map_err(String::from), "{query}"),
        }
    }
}
