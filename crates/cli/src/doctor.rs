//! `cheliped doctor`.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use cheliped::config::{ChosenStore, Config, Environment, Finding, OpenStoreError, Status};
use cheliped::sessions::{SessionQuery, SessionStore};
use cheliped::wire::{ChannelsStatusParams, SessionsListParams};
use cheliped::{postgres, sqlite};
use serde::Serialize;

use crate::client::Client;
use crate::host;
use crate::output::{print, print_json};

#[derive(Serialize)]
struct Diagnosis<'a> {
    ok: bool,
    findings: &'a [Finding],
}

pub(crate) async fn run(
    file: Option<&Path>,
    environment: &Environment,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let findings = examine(file, environment).await;
    let ok = findings.iter().all(|finding| finding.status != Status::Failed);
    if json {
        print_json(&Diagnosis { ok, findings: &findings })?;
    } else {
        findings.iter().try_for_each(show)?;
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn show(Finding { subject, status, detail, fix, .. }: &Finding) -> std::io::Result<()> {
    let status = match status {
        Status::Ok => "ok",
        Status::Failed => "FAILED",
        _ => "note",
    };
    print(format_args!("{status:<7}{subject}: {}", detail.replace(char::is_control, " ")))?;
    fix.iter().try_for_each(|fix| print(format_args!("       fix: {fix}")))
}

async fn examine(file: Option<&Path>, environment: &Environment) -> Vec<Finding> {
    let bad_config = |error: &dyn ToString| {
        Finding::failed(
            "config",
            error.to_string(),
            "correct that; `cheliped config check` tests it again",
        )
    };
    let file = file.map(Path::to_owned);
    let environment = environment.clone();
    let load = tokio::task::spawn_blocking(move || {
        let mut config =
            Config::load(file.as_deref(), &environment).map_err(|error| error.to_string())?;
        let folder = config.ensure_token();
        Ok::<_, String>((config, folder))
    });
    let (config, folder) = match load.await.unwrap_or_else(|error| Err(error.to_string())) {
        Ok(loaded) => loaded,
        Err(error) => return vec![bad_config(&error)],
    };

    let mut findings = Vec::from_iter(config.warnings.iter().map(|it| Finding::note("config", it)));
    match folder {
        Ok(()) => findings.extend(gateway_and_store(&config).await),
        Err(error) => findings.push(Finding::failed(
            "state folder",
            format!("cannot use {}: {error}", config.state_dir.display()),
            "let this user write to it, or choose another with CHELIPED_STATE_DIR",
        )),
    }
    findings.extend(config.examine().await);
    let valid = config.check().await;
    findings.insert(
        0,
        valid.map_or_else(|error| bad_config(&error), |()| Finding::ok("config", "is valid")),
    );
    findings
}

/// Tests the gateway and the store. A running gateway holds the SQLite file, and so is asked about it.
async fn gateway_and_store(config: &Config) -> Vec<Finding> {
    let is_running = match host::take_folder(&config.state_dir).await {
        Ok(lock) => lock.is_none(),
        Err(error) => {
            let fix = "let this user write to the state folder";
            return vec![Finding::failed("state folder", format!("{error:#}"), fix)];
        }
    };
    if !is_running {
        return [vec![port(config).await], store(config).await].concat();
    }
    let address_file = host::address_file(&config.state_dir);
    let mut client = match Client::connect(&address_file, config.server.token.clone()).await {
        Ok(client) => client,
        Err(error) => {
            let fix = "restart it, so that it has this config's port and token";
            let untested = Finding::note("store", "the gateway holds it, so it was not tested");
            return vec![Finding::failed("gateway", format!("{error:#}"), fix), untested];
        }
    };
    let store = match client.call(SessionsListParams::new().limit(1)).await {
        Ok(_) => Finding::ok("store", "the running gateway reads it"),
        Err(error) => Finding::failed("store", format!("{error:#}"), store_fix(config)),
    };
    let mut findings = vec![Finding::ok("gateway", "is running, and takes the token"), store];
    let status = client.call(ChannelsStatusParams::new()).await;
    for (channel, accounts) in status.map(|status| status.channel_accounts).unwrap_or_default() {
        findings.extend(accounts.iter().map(|account| {
            Finding::owners(&format!("{channel}/{}", account.account_id), &account.owners)
        }));
    }
    findings
}

async fn port(config: &Config) -> Finding {
    match tokio::net::TcpListener::bind(config.address).await {
        Ok(_) => Finding::ok("gateway", format!("is not running; {} is free", config.address)),
        Err(error) => Finding::failed(
            "gateway",
            format!("cannot listen on {}: {error}", config.address),
            "stop what listens there, which may be OpenClaw, or change gateway.port or gateway.bind",
        ),
    }
}

async fn store(config: &Config) -> Vec<Finding> {
    let store = match config.open_store().await {
        Ok(store) => store,
        Err(error) => {
            let fix = match error {
                OpenStoreError::Sqlite(sqlite::OpenError::Newer { .. })
                | OpenStoreError::Postgres(postgres::OpenError::Newer { .. }) => "upgrade Cheliped",
                OpenStoreError::Sqlite(sqlite::OpenError::InUse(_)) => {
                    "stop the program that has it open"
                }
                _ => store_fix(config),
            };
            return vec![Finding::failed("store", error, fix)];
        }
    };
    let (name, page, owners) = match &store {
        ChosenStore::Sqlite(it) => (
            config.store_path().display().to_string(),
            it.list_sessions(SessionQuery::first(1)).await,
            config.examine_owners(Arc::new(it.clone())).await,
        ),
        ChosenStore::Postgres(it) => (
            "PostgreSQL".into(),
            it.list_sessions(SessionQuery::first(1)).await,
            config.examine_owners(Arc::new(it.clone())).await,
        ),
        _ => return vec![Finding::note("store", "opens, and was not read")],
    };
    store.close().await;
    let store = match page {
        Ok(page) => Finding::ok("store", format!("{name} opens, with {} sessions", page.total)),
        Err(error) => Finding::failed("store", error, store_fix(config)),
    };
    [vec![store], owners].concat()
}

fn store_fix(config: &Config) -> &'static str {
    match config.postgres {
        Some(_) => "start PostgreSQL, or correct store.url or CHELIPED_DATABASE_URL",
        None => {
            "see that the disk has room and this user may write the file; if it is damaged, restore a backup"
        }
    }
}
