//! The fixtures of PostgreSQL: a dump of the schema for each format.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use cheliped::postgres::{Postgres, PostgresOptions};
use cheliped::store::Version;
use cheliped_testkit::TestClock;
use tokio_postgres::{Client, NoTls};
use xtask::postgres::TEST_URL;

use super::{Story, clock, erased, read};

/// The schema's name in a dump.
const DUMPED: &str = "cheliped_fixture";
const DEFINITIONS: &str = "
    SELECT indexdef FROM pg_indexes WHERE schemaname = $1::text
    UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc
        WHERE pronamespace = $1::text::regnamespace
    UNION ALL SELECT concat_ws(' ', relname, attname, atttypid::regtype, attnotnull, attstorage)
        FROM pg_attribute JOIN pg_class ON attrelid = pg_class.oid
        WHERE relnamespace = $1::text::regnamespace AND relkind IN ('r', 'c') AND NOT attisdropped
    ORDER BY 1";

pub(super) fn name(story: Story, format: u32) -> String {
    format!("postgres-{}.sql", story.stem(format))
}

/// One that no other test uses.
struct Schema {
    url: String,
    name: String,
}

impl Schema {
    fn fresh() -> Self {
        let name = format!("test_{:x}", i64::from(Version::fresh()));
        Self { url: std::env::var(TEST_URL).expect(TEST_URL), name }
    }

    async fn open(&self, clock: &Arc<TestClock>) -> Postgres {
        let options = PostgresOptions::new(&self.url).unwrap().schema(&self.name).unwrap();
        options.timeout(Duration::from_mins(1)).clock(clock.clone()).open().await.unwrap()
    }

    async fn client(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    /// Its format and its definitions, once this release has opened it.
    async fn layout(&self) -> (u32, Vec<String>) {
        self.open(&clock()).await.close().await;
        let (client, name) = (self.client().await, &self.name);
        let format = format!("SELECT max(format) FROM {name}.cheliped_migrations");
        let rows = client.query(DEFINITIONS, &[name]).await.unwrap();
        let definitions = rows.iter().map(|row| row.get::<_, &str>(0).replace(name, DUMPED));
        let format: i32 = client.query_one(&format, &[]).await.unwrap().get(0);
        (format.try_into().unwrap(), definitions.collect())
    }
}

pub(super) async fn current() -> u32 {
    Schema::fresh().layout().await.0
}

pub(super) async fn write(story: Story) -> String {
    let (schema, clock) = (Schema::fresh(), clock());
    // The server's own pg_dump, as an older one would refuse it.
    let programs = "SELECT setting FROM pg_config WHERE name = 'BINDIR'";
    let programs: String = schema.client().await.query_one(programs, &[]).await.unwrap().get(0);
    let _at_work = story.play(Arc::new(schema.open(&clock).await), clock).await;
    let dump = Command::new(Path::new(&programs).join("pg_dump"))
        .args(["--inserts", "--no-owner", "--no-privileges"])
        .args(["--schema", &schema.name, "--dbname", &schema.url])
        .output()
        .unwrap();
    assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
    // Comments name the machine's build, and the rest needs psql or PostgreSQL 17.
    let is_portable = |line: &&str| {
        !["--", "\\", "SET transaction_timeout"].iter().any(|it| line.starts_with(it))
    };
    let dump = String::from_utf8(dump.stdout).unwrap().replace(&schema.name, DUMPED);
    let dump = String::from_iter(dump.split_inclusive('\n').filter(is_portable));
    dump.replace("\n\n\n\n", "\n\n").trim().to_owned() + "\n"
}

#[tokio::test]
async fn every_format_opens_whole_and_work_goes_on() {
    if std::env::var_os(TEST_URL).is_none() {
        // Not `eprintln!`, which the harness hides.
        let line = "SKIPPED, NOT PASSED: the stored formats of PostgreSQL; use `cargo xtask test`";
        return writeln!(std::io::stderr(), "{line}").unwrap();
    }
    let new = Schema::fresh().layout().await;
    for (story, format) in Story::up_to(new.0) {
        let name = name(story, format);
        let (schema, clock) = (Schema::fresh(), clock());
        let dump = String::from_utf8(read(&name)).unwrap().replace(DUMPED, &schema.name);
        schema.client().await.batch_execute(&dump).await.unwrap();
        assert_eq!(schema.layout().await, new, "a migration has changed since {name} was written");
        story.check(Arc::new(schema.open(&clock).await), clock).await;
    }
}

#[tokio::test]
async fn sessions_of_the_first_format_are_erased() {
    if std::env::var_os(TEST_URL).is_none() {
        let line = "SKIPPED, NOT PASSED: erasing PostgreSQL's first format; use `cargo xtask test`";
        return writeln!(std::io::stderr(), "{line}").unwrap();
    }
    let schema = Schema::fresh();
    let dump =
        String::from_utf8(read(&name(Story::Assistant, 1))).unwrap().replace(DUMPED, &schema.name);
    let setup = format!("{dump} SET search_path = {}; {}", schema.name, erased::LEFTOVERS);
    schema.client().await.batch_execute(&setup).await.unwrap();
    let clock = clock();
    erased::check(Arc::new(schema.open(&clock).await), clock).await;
}
