use std::io;

use async_trait::async_trait;
use cheliped_plugin::{ModelError, Runtime, RuntimeError, RuntimeReply, RuntimeRequest};
use cheliped_types::{FailureKind, Usage, text};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::{CliConfig, Input, SessionMode, output, process};

/// Well inside what systems allow for one argument, at four bytes to a character.
const MAX_ARG_CHARS: usize = 30_000;
const MAX_REFUSAL_BYTES: usize = 200;
const SESSION_IS_GONE: [&str; 5] = [
    "no conversation found",
    "session not found",
    "session expired",
    "unknown session",
    "no rollout found",
];

/// A [`Runtime`] that starts a program for each turn.
///
/// The program is not sandboxed, and runs with the rights of this process. It is killed with its
/// whole process group when its turn ends or is stopped, and when this process dies.
#[derive(Debug)]
pub struct CliBackend {
    config: CliConfig,
    one_at_a_time: Mutex<()>,
}

impl CliBackend {
    /// A backend that runs as `config` says.
    pub fn new(config: CliConfig) -> Self {
        Self { config, one_at_a_time: Mutex::new(()) }
    }

    /// The command, and the text for its standard input.
    fn command(
        &self,
        request: &RuntimeRequest,
        session: Option<&str>,
        images: &[String],
    ) -> (Command, String) {
        let config = &self.config;
        let mut command = Command::new(&config.command);
        command.env_clear().envs(config.env.iter().map(|(name, value)| (name, value.expose())));
        if let Some(workspace) = &request.workspace {
            command.current_dir(workspace);
        }
        let (args, session_args) = match (&config.resume_args, &request.resume) {
            (Some(resume_args), Some(_)) => (resume_args, None),
            _ => (&config.args, session.map(|_| &config.session_args)),
        };
        command.args(
            args.iter()
                .chain(session_args.into_iter().flatten())
                .map(|arg| arg.replace("{sessionId}", session.unwrap_or_default())),
        );
        if let Some(flag) = &config.model_arg {
            command.args([flag.clone(), not_a_flag(&request.model)]);
        }

        let mut paragraphs = Vec::new();
        match &config.system_prompt_arg {
            _ if request.system.is_empty() || request.resume.is_some() => {}
            Some(flag) if request.system.len() <= 4 * MAX_ARG_CHARS => {
                command.args([flag.clone(), not_a_flag(&request.system)]);
            }
            _ => paragraphs.push(request.system.clone()),
        }
        paragraphs.push(request.prompt.clone());
        for file in images {
            match &config.image_arg {
                Some(flag) => _ = command.args([flag, file]),
                None => paragraphs.push(format!("Attached image: {file}")),
            }
        }
        let prompt = paragraphs.join("\n\n");
        if config.input == Input::Stdin
            || prompt.chars().count()
                > config.max_prompt_arg_chars.unwrap_or(MAX_ARG_CHARS).min(MAX_ARG_CHARS)
        {
            return (command, prompt);
        }
        command.arg(not_a_flag(&prompt));
        (command, String::new())
    }

    fn redacted(&self, mut said: String) -> String {
        for secret in self
            .config
            .env
            .iter()
            .filter(|(name, _)| is_secret(name))
            .map(|(_, value)| value.expose())
            .filter(|value| !value.is_empty())
        {
            said = said.replace(secret, "[redacted]");
        }
        said
    }

    fn failed(&self, kind: FailureKind, why: String, usage: Usage) -> RuntimeError {
        let error = ModelError::new(kind, text::preview(self.redacted(why).trim(), 400));
        if usage == Usage::default() {
            RuntimeError::Failed(error)
        } else {
            RuntimeError::FailedWithUsage(error, usage)
        }
    }
}

#[async_trait]
impl Runtime for CliBackend {
    async fn run(&self, request: &RuntimeRequest) -> Result<RuntimeReply, RuntimeError> {
        let config = &self.config;
        let not_started = |error: io::Error| {
            RuntimeError::NotStarted(format!(
                "cannot start {}: {error}; check its `command` under agents.defaults.cliBackends",
                config.command
            ))
        };
        let _exclusive =
            if config.serialize { Some(self.one_at_a_time.lock().await) } else { None };
        let (_folder, images) = save_images(request).await.map_err(not_started)?;
        let fresh =
            (config.session_mode == SessionMode::Always).then(|| uuid::Uuid::new_v4().to_string());
        let session = request.resume.clone().or(fresh);

        let (command, input) = self.command(request, session.as_deref(), &images);
        let child = process::spawn(command).map_err(not_started)?;
        let mut reader = output::Reader::new(config.output, request);
        let exit =
            process::finish(child, &input, |line| reader.line(line)).await.map_err(|error| {
                self.failed(FailureKind::Unknown, error.to_string(), Usage::default())
            })?;
        let report = reader.finish();
        if !exit.status.success() || report.errors.is_some() {
            let causes = report.errors.unwrap_or_default().join(" ");
            // An agent that has been at work may speak of any session.
            let is_refusal = report.reply.usage == Usage::default()
                && report.reply.text.len() <= MAX_REFUSAL_BYTES;
            let refusal = if is_refusal { report.reply.text.as_str() } else { "" };
            let reasons = format!("{causes} {refusal} {}", exit.stderr).to_lowercase();
            if request.resume.is_some() && SESSION_IS_GONE.iter().any(|it| reasons.contains(it)) {
                return Err(RuntimeError::SessionExpired);
            }
            let stderr = self.redacted(exit.stderr);
            let said =
                format!("{causes} {} {}", text::suffix(stderr.trim(), 250), report.reply.text);
            return Err(self.failed(
                FailureKind::Unknown,
                format!("{} ({}): {}", config.command, exit.status, said.trim()),
                report.reply.usage,
            ));
        }
        let mut reply = report.reply;
        if reply.text.is_empty() {
            return Err(self.failed(
                FailureKind::EmptyResponse,
                format!("{} printed no answer as {}", config.command, config.output),
                reply.usage,
            ));
        }
        reply.session =
            reply.session.or(session).filter(|_| config.session_mode != SessionMode::None);
        Ok(reply)
    }

    fn identity(&self) -> String {
        let logins = self.config.env.iter().filter(|(name, _)| is_secret(name) || *name == "HOME");
        let digest = logins
            .fold(Sha256::new_with_prefix(&self.config.command), |digest, (_, value)| {
                digest.chain_update([0]).chain_update(value.expose())
            });
        digest.finalize().iter().take(4).map(|byte| format!("{byte:02x}")).collect()
    }
}

fn is_secret(variable: &str) -> bool {
    ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| variable.to_uppercase().contains(word))
}

/// Users' text stays text: a leading space keeps a program from reading it as an option.
fn not_a_flag(text: &str) -> String {
    if text.starts_with('-') { format!(" {text}") } else { text.into() }
}

/// The files last as long as the folder does.
async fn save_images(request: &RuntimeRequest) -> io::Result<(Option<TempDir>, Vec<String>)> {
    if request.images.is_empty() {
        return Ok((None, Vec::new()));
    }
    let folder = process::private_folder().await?;
    let mut files = Vec::new();
    for (number, image) in request.images.iter().enumerate() {
        let extension = image
            .mime_type
            .trim_start_matches("image/")
            .replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let file = folder.path().join(format!("{number}.{extension}"));
        tokio::fs::write(&file, &image.bytes).await?;
        files.push(file.display().to_string());
    }
    Ok((Some(folder), files))
}
