//! Messages that an application submits in its own transaction.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use cheliped::postgres::{Postgres, PostgresOptions};
use cheliped::store::{SystemClock, Version};
use tokio_postgres::{Client, NoTls};
use xtask::postgres::TEST_URL;

use super::*;
use crate::formats::until;

/// An application's database, of which Cheliped has one schema.
struct Shop {
    url: String,
    schema: String,
    client: Client,
    parts: Parts,
}

impl Shop {
    async fn open() -> Option<Self> {
        let Ok(url) = std::env::var(TEST_URL) else {
            // Not `eprintln!`, which the harness hides.
            let line = "SKIPPED, NOT PASSED: submitting in SQL; use `cargo xtask test`";
            writeln!(std::io::stderr(), "{line}").unwrap();
            return None;
        };
        let (client, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
        tokio::spawn(connection);
        let schema = format!("test_{:x}", i64::from(Version::fresh()));
        let shop = Self { url, schema, client, parts: parts(json!({})) };
        shop.store().await.close().await;
        Some(shop)
    }

    async fn store(&self) -> Postgres {
        let options = PostgresOptions::new(&self.url).unwrap().schema(&self.schema).unwrap();
        options.timeout(secs(60)).open().await.unwrap()
    }

    /// A node that knows the tenant `acme`, panics once over `flaky`, and never finds out about `stuck`.
    async fn node(&self) -> Gateway {
        let store = self.store().await;
        let builder = self.parts.builder().store(store.clone()).bus(Arc::new(store));
        let has_panicked = Arc::new(AtomicBool::new(false));
        let builder = builder.clock(Arc::new(SystemClock)).agents(move |request| {
            let has_panicked = has_panicked.clone();
            async move {
                match request.tenant.as_str() {
                    "stuck" => std::future::pending().await,
                    "flaky" if !has_panicked.swap(true, Ordering::SeqCst) => panic!("scripted"),
                    tenant => Ok(matches!(tenant, "acme" | "flaky").then(AgentDefinition::new)),
                }
            }
        });
        Desk::default().add_tools(builder).start().await.unwrap()
    }

    async fn run(&self, sql: &str) {
        self.client.batch_execute(sql).await.unwrap();
    }

    /// Returns the run's id, or the server's message.
    async fn submit(
        &self,
        ids: [&str; 3],
        text: &str,
        key: Option<&str>,
    ) -> Result<String, String> {
        let sql = format!("SELECT {}.submit($1, $2, $3, $4, $5, '[\"pro\"]')", self.schema);
        let row = self.client.query_one(&sql, &[&ids[0], &ids[1], &ids[2], &text, &key]).await;
        row.map(|row| row.get(0)).map_err(|error| error.as_db_error().unwrap().message().into())
    }

    async fn waiting(&self) -> i64 {
        let sql = format!(
            "SELECT count(*) FROM {}.records WHERE namespace = 'submitted' AND value <> ''",
            self.schema
        );
        self.client.query_one(&sql, &[]).await.unwrap().get(0)
    }

    async fn all_admitted(&self) {
        until("the admission", async || (self.waiting().await == 0).then_some(())).await;
    }
}

const ANN: [&str; 3] = ["acme", "ann/é", "order 1"];

#[tokio::test(flavor = "multi_thread")]
async fn a_message_commits_or_fails_with_its_transaction_and_runs_once_in_order() {
    let Some(shop) = Shop::open().await else { return };
    shop.submit(ANN, "before any node", None).await.unwrap();
    let nodes = [shop.node().await, shop.node().await];
    shop.run("BEGIN").await;
    let undone = shop.submit(ANN, "undone", Some("undone")).await.unwrap();
    shop.run("ROLLBACK; BEGIN").await;
    let texts = Vec::from_iter((0..12).map(|number| format!("it's \"{number}\" 蟹")));
    for text in &texts {
        shop.submit(ANN, text, Some(text)).await.unwrap();
    }
    let last = shop.submit(ANN, &calls(json!([["context", {}]])), None).await.unwrap();
    shop.run("COMMIT").await;
    shop.all_admitted().await;

    let ann = nodes[1].user(ANN[0], ANN[1]);
    assert_eq!(ann.run(&last).await.unwrap().reply().await.unwrap(), "ann/é has pro");
    assert_missing(ann.run(&undone).await, Missing::Run);
    assert_missing(nodes[0].user("acme", "bob").run(&last).await, Missing::Run);
    let all = messages(&ann.conversation(ANN[2])).await.into_iter();
    let inputs = Vec::from_iter(all.filter(|it| it.role == Role::User).map(|it| it.text));
    assert_eq!((inputs.len(), &*inputs[0], &inputs[1..13]), (14, "before any node", &texts[..]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_stands_for_one_message_before_and_after_its_admission() {
    let Some(shop) = Shop::open().await else { return };
    let id = shop.submit(ANN, "hello", Some("k")).await.unwrap();
    let repeat = async || {
        assert_eq!(shop.submit(ANN, "hello", Some("k")).await.unwrap(), id);
        assert_has(shop.submit(ANN, "other", Some("k")).await.unwrap_err(), "another message");
    };
    repeat().await;
    let node = shop.node().await;
    let ann = node.user(ANN[0], ANN[1]);
    assert_eq!(ann.run(&id).await.unwrap().reply().await.unwrap(), "re hello");
    repeat().await;
    shop.all_admitted().await;
    assert_eq!(said(&ann.conversation(ANN[2])).await, ["hello", "re hello"]);

    say(&ann.conversation(ANN[2]), Input::text("in Rust").key("r")).await;
    assert_has(shop.submit(ANN, "in SQL", Some("r")).await.unwrap_err(), "another message");
    assert_ne!(shop.submit(["acme", "bob", "c"], "other", Some("k")).await.unwrap(), id);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_names_its_cause_and_an_erase_takes_what_waits() {
    let Some(shop) = Shop::open().await else { return };
    let (long, huge) = ("é".repeat(129), "x".repeat((4 << 20) + 1));
    for (ids, text, cause) in [
        (["", "ann", "c"], "hi", "tenant must"),
        (["acme", &long, "c"], "hi", "user_id must"),
        (["acme", "ann", "a\nb"], "hi", "conversation must"),
        (ANN, " \n", "some text"),
        (ANN, &huge, "4 MiB"),
    ] {
        assert_has(shop.submit(ids, text, None).await.unwrap_err(), cause);
    }
    let role = format!("{}_role", shop.schema);
    shop.run(&format!("CREATE ROLE {role}; GRANT USAGE ON SCHEMA {} TO {role}", shop.schema)).await;
    shop.run(&format!("SET ROLE {role}")).await;
    assert_has(shop.submit(ANN, "hi", None).await.unwrap_err(), "permission denied");
    let grant = format!("GRANT EXECUTE ON FUNCTION {}.submit TO {role}", shop.schema);
    shop.run(&format!("RESET ROLE; {grant}; SET ROLE {role}")).await;
    let id = shop.submit(["globex", "ann", "c"], "a secret", None).await.unwrap();
    shop.run("RESET ROLE").await;

    let stranger = shop.node().await.user("globex", "ann");
    for _ in 0..2 {
        assert_has(stranger.run(&id).await.unwrap_err().to_string(), "globex");
    }
    assert_eq!(shop.waiting().await, 1);
    stranger.erase().await.unwrap();
    assert_eq!(shop.waiting().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_that_is_stuck_holds_up_no_other_and_loses_nothing() {
    let Some(shop) = Shop::open().await else { return };
    for chat in 0..100 {
        shop.submit(["stuck", "ann", &chat.to_string()], "hi", None).await.unwrap();
    }
    let _node = shop.node().await;
    for text in ["one", "two"] {
        shop.submit(ANN, text, None).await.unwrap();
        until("the admission", async || (shop.waiting().await == 100).then_some(())).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_in_the_lookup_of_an_agent_only_delays_its_tenant() {
    let Some(shop) = Shop::open().await else { return };
    shop.submit(["flaky", "ann", "c"], "hi", None).await.unwrap();
    let _node = shop.node().await;
    shop.all_admitted().await;
}
