//! Trying out the models, the channels and the sandbox of a configuration.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cheliped_delivery::{Account, InboundError, Pairings};
#[cfg(feature = "runtimes")]
use cheliped_runtimes::CliConfig;
#[cfg(feature = "shell")]
use cheliped_shell::{Egress, Shell};
use cheliped_store::Records;
use cheliped_types::{FailureKind, ModelRef};
use cheliped_worker::{Model, ModelError, ModelEvent, ModelInfo, ModelRequest, PromptMessage};
use futures::StreamExt;
use futures::future::{join_all, join3};
use serde::Serialize;
use tokio::time::timeout;

use crate::Config;
use crate::models::{chosen, delegated};

const TIMEOUT: Duration = Duration::from_secs(60);

/// What one test showed. A finding holds no secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was tested, such as `channel telegram/default`.
    pub subject: String,
    /// The outcome of the test.
    pub status: Status,
    /// What was seen.
    pub detail: String,
    /// What to do about a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

/// How a test went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// The subject works.
    Ok,
    /// Nothing failed, but the detail is worth knowing.
    Note,
    /// The subject does not work.
    Failed,
}

impl Finding {
    /// Reports that `subject` works.
    pub fn ok(subject: &str, detail: impl ToString) -> Self {
        Self { subject: subject.into(), status: Status::Ok, detail: detail.to_string(), fix: None }
    }

    /// Reports something worth knowing about `subject`.
    pub fn note(subject: &str, detail: impl ToString) -> Self {
        Self { status: Status::Note, ..Self::ok(subject, detail) }
    }

    /// Says who the `owners` on the channel `account` are.
    pub fn owners(account: &str, owners: &[String]) -> Self {
        let detail = match owners {
            [] => "nobody; commands.ownerAllowFrom names owners, and without it the first sender who is ever paired is one".into(),
            owners => format!("{}; anyone else who is heard is a guest", owners.join(", ")),
        };
        Self::note(&format!("owners on {account}"), detail)
    }

    /// Reports that `subject` does not work until `fix` is done.
    pub fn failed(subject: &str, detail: impl ToString, fix: impl ToString) -> Self {
        Self { status: Status::Failed, fix: Some(fix.to_string()), ..Self::ok(subject, detail) }
    }
}

impl Config {
    /// Asks each of the agents' models for a word with each of its keys, shows each channel its
    /// credentials, and tries the sandbox. No message is sent or received, so a gateway may be running.
    pub async fn examine(&self) -> Vec<Finding> {
        let channels = join_all(self.accounts.iter().map(examine_account));
        let (models, channels, sandbox) =
            join3(self.examine_models(), channels, self.examine_sandbox()).await;
        models.into_iter().chain(channels).chain(self.examine_trust()).chain([sandbox]).collect()
    }

    /// Says who is an owner on each account, with the pairings in `records`.
    pub async fn examine_owners(&self, records: Arc<dyn Records>) -> Vec<Finding> {
        let pairings = Pairings::new(records);
        let mut findings = Vec::new();
        for account in &self.accounts {
            let owners = pairings.owners(account, &self.gateway.commands.owner_allow_from).await;
            findings.extend(owners.map(|owners| Finding::owners(&account.name(), &owners)));
        }
        findings
    }

    fn examine_trust(&self) -> impl Iterator<Item = Finding> {
        let agents = &self.gateway.agents;
        let own = agents.entries.iter().filter_map(|(id, agent)| {
            Some((format!("agents.entries.{}", id.name()), agent.guests.as_ref()?))
        });
        let all = [("agents.defaults".to_owned(), &agents.defaults.guests)].into_iter().chain(own);
        all.filter(|(_, guests)| guests.trusted).map(|(section, _)| {
            let detail = "gives everyone who is heard an owner's conversation, files and tools";
            Finding::note("owners", format!("{section}.guests.trusted {detail}"))
        })
    }

    async fn examine_models(&self) -> Vec<Finding> {
        let agents = &self.gateway.agents;
        let mut seen = BTreeSet::new();
        let models: Vec<_> = chosen(agents)
            .chain(delegated(agents))
            .filter(|model| seen.insert(model.to_string()))
            .collect();
        if models.is_empty() {
            let fix = "set a key such as ANTHROPIC_API_KEY, or name one in agents.defaults.model";
            return vec![Finding::failed("model", "there is none", fix)];
        }
        join_all(models.into_iter().map(|model| self.examine_model(model))).await.concat()
    }

    async fn examine_model(&self, model: &ModelRef) -> Vec<Finding> {
        let subject = format!("model {model}");
        let name = &model.provider;
        #[cfg(feature = "runtimes")]
        if let Some((_, backend)) =
            self.backends.cli_backends.iter().find(|(it, _)| it.eq_ignore_ascii_case(name))
        {
            return vec![examine_backend(&subject, name, backend).await];
        }
        let keys: Vec<_> = self.providers.iter().filter(|it| it.is_named(name)).collect();
        if keys.is_empty() && cfg!(feature = "local-model") && name == "local" {
            return vec![Finding::note(&subject, "runs in this process, and was not loaded")];
        }
        if keys.is_empty() {
            let fix = format!("give models.providers.{name} a baseUrl, or choose another model");
            return vec![Finding::failed(&subject, format!("there is no provider {name}"), fix)];
        }
        let mut findings = Vec::new();
        for (number, provider) in (1..).zip(&keys) {
            let subject =
                if keys.len() > 1 { format!("{subject}, key {number}") } else { subject.clone() };
            let silent = || ModelError::new(FailureKind::Timeout, "no answer within a minute");
            let answer = timeout(TIMEOUT, ask(provider.model(), &model.model)).await;
            findings.push(match answer.unwrap_or_else(|_| Err(silent())) {
                Ok(()) => Finding::ok(&subject, "answers"),
                Err(error) => Finding::failed(&subject, &error, model_fix(error.kind, name)),
            });
        }
        findings
    }

    #[cfg(not(feature = "shell"))]
    async fn examine_sandbox(&self) -> Finding {
        Finding::note("sandbox", "this program was built without a shell")
    }

    #[cfg(feature = "shell")]
    async fn examine_sandbox(&self) -> Finding {
        if self.gateway.workers.is_some() {
            return Finding::note(
                "workers",
                "turns need a `cheliped worker`; run this command there to test its sandbox",
            );
        }
        if !self.tools.shells.general.sandbox.enabled {
            return Finding::note("sandbox", "tools.exec.sandbox.enabled turns it off");
        }
        match Shell::try_sandbox().await {
            Ok(()) => self.examine_namespaces().await,
            Err(error) => Finding::failed(
                "sandbox",
                format!("{error}, so each command needs approval"),
                "run on Linux with Landlock and seccomp allowed, or set tools.exec.sandbox.enabled to false to run commands unconfined",
            ),
        }
    }

    #[cfg(feature = "shell")]
    async fn examine_namespaces(&self) -> Finding {
        let shell = &self.tools.shells.general;
        let reason = match &shell.launcher {
            Some(launcher) => match launcher.try_namespaces().await {
                Ok(()) => return Finding::ok("sandbox", "confines commands"),
                Err(error) => error.to_string(),
            },
            None => "this program has no launcher".into(),
        };
        let is_guarded = shell.sandbox.network && shell.sandbox.egress == Egress::Guarded;
        if is_guarded && Shell::try_port_rules().await.is_err() {
            return Finding::failed(
                "sandbox",
                format!(
                    "there are no namespaces ({reason}) and no port rules, so each command needs approval"
                ),
                "allow user namespaces or run on Linux 6.7 or later, or set tools.exec.sandbox.network to false for no network or to true for an unguarded one",
            );
        }
        let limits = "an owner's command can change the mode of outside files, and the network is guarded by port";
        Finding::note(
            "sandbox",
            format!("confines commands without namespaces ({reason}): {limits}"),
        )
    }
}

/// Asks the model `id` for a word, and hangs up at the first sign of an answer.
async fn ask(provider: &dyn Model, id: &str) -> Result<(), ModelError> {
    let listed = provider.catalog().iter().find(|info| info.id == id).cloned();
    let info = listed.unwrap_or_else(|| ModelInfo::new(id));
    let request = ModelRequest::new(info, vec![PromptMessage::user("Reply with one word.")]);
    let mut events = provider.stream(&request).await?;
    while let Some(event) = events.next().await {
        if !matches!(event?, ModelEvent::Progress | ModelEvent::Usage(_)) {
            return Ok(());
        }
    }
    Err(ModelError::new(FailureKind::EmptyResponse, "the response is empty"))
}

fn model_fix(kind: FailureKind, provider: &str) -> String {
    let section = format!("models.providers.{provider}");
    match kind {
        FailureKind::Auth | FailureKind::AuthPermanent => {
            format!(
                "put a valid key in {section}.apiKey, or in the provider's environment variable"
            )
        }
        FailureKind::Billing => "add credit to the account that the key belongs to".into(),
        FailureKind::RateLimit | FailureKind::Overloaded | FailureKind::ServerError => {
            "try again later, and list other models in agents.defaults.model.fallbacks".into()
        }
        FailureKind::Timeout | FailureKind::Unreachable => {
            format!("start the server, or correct {section}.baseUrl or HTTPS_PROXY")
        }
        FailureKind::ModelNotFound => format!("correct the model's id, or {section}.baseUrl"),
        _ => format!("make {section}.api and {section}.baseUrl match the server"),
    }
}

#[cfg(feature = "runtimes")]
async fn examine_backend(subject: &str, name: &str, backend: &CliConfig) -> Finding {
    let command = Path::new(&backend.command);
    let search = backend.env.get("PATH").map(|path| path.expose()).unwrap_or_default();
    let mut places: Vec<_> = std::env::split_paths(search).map(|it| it.join(command)).collect();
    if command.components().count() > 1 {
        places = vec![command.into()];
    }
    for place in places {
        if tokio::fs::metadata(&place).await.is_ok_and(|found| found.is_file()) {
            return Finding::note(
                subject,
                format!("{} is there, and was not run", place.display()),
            );
        }
    }
    let fix = format!("install it, or correct agents.defaults.cliBackends.{name}.command");
    Finding::failed(subject, format!("there is no program {}", command.display()), fix)
}

async fn examine_account(account: &Account) -> Finding {
    let subject = format!("channel {}", account.name());
    let section = match account.id() {
        "default" => format!("channels.{}", account.info().id),
        id => format!("channels.{}.accounts.{id}", account.info().id),
    };
    let probe = async { account.channel().inbound()?.probe().await };
    let silent = || InboundError::Failed("no answer within a minute".into());
    match timeout(TIMEOUT, probe).await.unwrap_or_else(|_| Some(Err(silent()))) {
        None => Finding::note(&subject, "has no test that would not send a message"),
        Some(Ok(())) => Finding::ok(&subject, "accepts the credentials"),
        Some(Err(InboundError::Misconfigured { setting, problem, .. })) => {
            Finding::failed(&subject, problem, format!("correct {section}.{setting}"))
        }
        Some(Err(error @ InboundError::RateLimited(_))) => {
            Finding::failed(&subject, error, "try again after that")
        }
        Some(Err(error)) => {
            let fix =
                format!("see that this machine reaches the platform, or correct {section}.apiRoot");
            Finding::failed(&subject, error, fix)
        }
    }
}
