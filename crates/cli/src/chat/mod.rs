//! `cheliped chat`.

mod questions;

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;

use anyhow::bail;
use cheliped::config::Config;
use cheliped::protocol::QueueMode;
use cheliped::wire::{
    self, ApprovalListParams, ChatAbortParams, ChatSendParams, ChatSendResult, ChatState, Event,
    PendingApproval,
};
use futures::future::OptionFuture;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinHandle;

use self::questions::harmless;
use crate::client::Client;
use crate::host::{self, Host};
use crate::output::is_unsafe;
use crate::signals::Signals;

/// The shell's convention for a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

struct Chat<'a> {
    client: Client,
    session: &'a str,
    signals: Signals,
    /// The approvals that the user has yet to decide on. The first has been asked.
    questions: VecDeque<PendingApproval>,
    /// A line that is being read for such a question. Reading cannot be called off.
    answer: Option<JoinHandle<io::Result<Option<String>>>>,
}

pub(crate) async fn run(
    mut config: Config,
    extend: host::Extend,
    session: &str,
    message: &str,
) -> anyhow::Result<ExitCode> {
    let address_file = host::address_file(&config.state_dir);
    let token = config.server.token.clone();
    // A gateway of our own listens too, so that there is one way to talk, and other chats can join it.
    config.address = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 0);
    let host = match host::take_folder(&config.state_dir).await? {
        Some(lock) => {
            #[cfg(feature = "local-model")]
            crate::local_model::offer_trial(&mut config);
            Some(Host::start(config, lock, extend).await?)
        }
        None => None,
    };
    let result = async {
        let mut chat = Chat {
            client: Client::connect(&address_file, token).await?,
            session,
            signals: Signals::listen()?,
            questions: VecDeque::new(),
            answer: None,
        };
        if message.is_empty() { chat.prompt().await } else { chat.ask(message).await }
    }
    .await;
    if let Some(host) = host {
        host.stop().await;
    }
    result
}

impl Chat<'_> {
    async fn prompt(&mut self) -> anyhow::Result<ExitCode> {
        let mut editor = DefaultEditor::new()?;
        eprintln!("Type /help for commands. Ctrl-C stops a reply, and Ctrl-D leaves.");
        loop {
            // The line that a question has left unread is the next message.
            if let Some(mut reading) = self.answer.take() {
                eprint!("> ");
                let line = tokio::select! {
                    read = &mut reading => read??,
                    () = self.signals.next() => return Ok(ExitCode::from(INTERRUPTED)),
                };
                let Some(line) = line else { return Ok(ExitCode::SUCCESS) };
                self.say(&line).await?;
                continue;
            }
            let mut reading = tokio::task::spawn_blocking(move || (editor.readline("> "), editor));
            let line;
            (line, editor) = loop {
                tokio::select! {
                    read = &mut reading => break read?,
                    // Other sessions' events would otherwise pile up until the gateway hangs up.
                    event = self.client.event() => if let Event::ApprovalRequested(approval) = event? {
                        eprintln!("\r{}\nDecide with /approve {} allow-once, or deny.", harmless(&approval), approval.id);
                    },
                    () = self.signals.next() => return Ok(ExitCode::from(INTERRUPTED)),
                }
            };
            match line {
                Ok(line) => {
                    editor.add_history_entry(&line)?;
                    self.say(&line).await?;
                }
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => return Ok(ExitCode::SUCCESS),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Sends a line of the prompt. A turn that fails does not end the chat.
    async fn say(&mut self, line: &str) -> anyhow::Result<()> {
        if !line.trim().is_empty() {
            match self.ask(line).await {
                Err(error) if error.is::<wire::Error>() => eprintln!("{error}"),
                other => _ = other?,
            }
        }
        Ok(())
    }

    /// Prints the reply to `message` as it comes.
    async fn ask(&mut self, message: &str) -> anyhow::Result<ExitCode> {
        let id = uuid::Uuid::new_v4().to_string();
        // A turn of its own, so that the reply comes under our id even if the session is busy.
        let send = ChatSendParams::new(self.session, message, &id).queue_mode(QueueMode::Followup);
        if let ChatSendResult::Stopped(stopped) = self.client.call(send).await? {
            print(if stopped.aborted { "Stopped.\n" } else { "Nothing is running.\n" }).await?;
            return Ok(ExitCode::SUCCESS);
        }
        // The turn waits behind an earlier one that does.
        self.questions.clear();
        for approval in self.client.call(ApprovalListParams::new()).await? {
            self.consider(approval, &id);
        }
        let mut shown = String::new();
        loop {
            let event = tokio::select! {
                event = self.client.event() => event?,
                Some(line) = OptionFuture::from(self.answer.as_mut()) => {
                    self.answer = None;
                    self.decide(line??).await?;
                    continue;
                }
                () = self.signals.next() => {
                    self.client.call(ChatAbortParams::new(self.session).run_id(id.clone())).await?;
                    continue;
                }
            };
            let event = match event {
                Event::Chat(event) => event,
                Event::ApprovalRequested(approval) => {
                    self.consider(approval, &id);
                    continue;
                }
                Event::ApprovalResolved(resolved) => {
                    if self.questions.front().is_some_and(|asked| asked.id == resolved.id) {
                        eprintln!("{} (decided elsewhere)", resolved.decision);
                    }
                    self.forget(&resolved.id);
                    continue;
                }
                _ => continue,
            };
            if event.run_id != id {
                continue;
            }
            if let Some(text) = event.message.map(|message| message.content.text()) {
                // The last event repeats what was said along with tool calls, before what is shown.
                let after_shown = || {
                    let (_, more) = text.rsplit_once(shown.trim())?;
                    (event.state != ChatState::Delta).then_some(more)
                };
                match text.strip_prefix(&shown).or_else(after_shown) {
                    Some(more) => print(more).await?,
                    None => print(&format!("\n{text}")).await?,
                }
                shown = text;
            }
            if event.state != ChatState::Delta && !shown.is_empty() {
                print("\n").await?;
            }
            match event.state {
                ChatState::Delta => {}
                ChatState::Final => return Ok(ExitCode::SUCCESS),
                ChatState::Aborted => return Ok(ExitCode::from(INTERRUPTED)),
                _ => bail!(wire::Error::unavailable(event.error_message.unwrap_or_default())),
            }
        }
    }
}

/// Prints a model's text without its control characters, which could drive the terminal.
async fn print(text: &str) -> std::io::Result<()> {
    let mut out = tokio::io::stdout();
    out.write_all(text.replace(is_unsafe, "").as_bytes()).await?;
    out.flush().await
}
