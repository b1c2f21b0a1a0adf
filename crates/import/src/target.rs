//! Writes what was found, each item once.
//!
//! An item is stored first and marked as imported after, and storing it twice is harmless. The mark
//! keeps a later run from bringing back what has been removed here.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use cheliped_admission::files::put_attachment;
use cheliped_config::Config;
use cheliped_config::private_files::create_private_file;
use cheliped_delivery::{PairingRequest, Pairings};
use cheliped_gateway::{Store, adopt_device};
use cheliped_sessions::{AgentId, SessionDraft, SessionKey};
use cheliped_store::{Clock, StoreError, SystemClock, Table, WriteError};

use crate::conversations::Conversation;
use crate::files::Copier;
use crate::found::Found;
use crate::{ImportError, Kind, Outcome, Report, blocking};

const MAX_NAMED_FILES: usize = 10;

pub(crate) struct Target<'a> {
    store: Arc<dyn Store>,
    /// By kind and id, a stamp of how the item was in OpenClaw.
    marks: Table<String>,
    config: &'a Config,
    report: Report,
    /// The channels whose first paired sender is known.
    owned: BTreeSet<String>,
}

/// An item in the source.
struct Item {
    kind: Kind,
    id: String,
    name: String,
    stamp: String,
}

impl Item {
    /// Returns an item that has nothing but its name.
    fn named(kind: Kind, name: String) -> Self {
        Self { kind, id: name.clone(), name, stamp: String::new() }
    }

    fn mark(&self) -> String {
        format!("{}/{}", self.kind, self.id)
    }
}

impl<'a> Target<'a> {
    pub(crate) fn new(store: Arc<dyn Store>, config: &'a Config, report: Report) -> Self {
        let marks = Table::new(store.clone(), "imported-from-openclaw");
        Self { store, marks, config, report, owned: BTreeSet::new() }
    }

    pub(crate) fn into_report(self) -> Report {
        self.report
    }

    pub(crate) async fn take(&mut self, found: Found) -> Result<(), ImportError> {
        let store = self.store.clone();
        match found {
            Found::Line(line) => self.report.lines.push(line),
            Found::Conversation(conversation) => self.conversation(*conversation).await?,
            Found::Checklist { agent, text } => self.checklist(&agent, text).await?,
            Found::Sender { account, sender } => self.sender(&account, &sender).await?,
            Found::Job { id, name, stamp, job } => {
                let item = Item { kind: Kind::Job, id: id.clone(), name, stamp };
                self.once(item, &id, job.store(store)).await?;
            }
            Found::Device { approval, token } => {
                let item = Item::named(Kind::Device, approval.device.device_id.clone());
                let adopt = adopt_device(store, &approval, &token);
                self.once(item, &approval.device.client_id, adopt).await?;
            }
        }
        Ok(())
    }

    /// Says whether `item` has been imported, and if so adds that to the report.
    async fn is_marked(&mut self, item: &Item) -> Result<bool, StoreError> {
        match self.marks.get(&item.mark()).await? {
            None => return Ok(false),
            Some(stamp) if stamp == item.stamp => {
                self.report.add(item.kind, Outcome::Earlier, &item.name, "")
            }
            Some(_) => {
                let why =
                    "it was imported earlier; what has changed in OpenClaw since stays behind";
                self.report.left_out(item.kind, &item.name, why);
            }
        }
        Ok(true)
    }

    /// Imports `item` by awaiting `write`, unless that has been done or this is a dry run.
    async fn once<E: From<StoreError>>(
        &mut self,
        item: Item,
        detail: &str,
        write: impl Future<Output = Result<(), E>>,
    ) -> Result<(), E> {
        if self.is_marked(&item).await? {
            return Ok(());
        }
        if !self.report.dry_run {
            write.await?;
            self.marks.update(&item.mark(), |mark| *mark = Some(item.stamp.clone())).await?;
        }
        self.report.add(item.kind, Outcome::Imported, item.name, detail);
        Ok(())
    }

    async fn conversation(&mut self, conversation: Conversation) -> Result<(), StoreError> {
        let Conversation { key, entry, mut transcript } = conversation;
        let stamp = format!("{} {}", entry.session_id, transcript.shown());
        let item = Item { stamp, ..Item::named(Kind::Conversation, key.to_string()) };
        if self.is_marked(&item).await? {
            return Ok(());
        }
        let Some((place, is_there)) = self.place(&key, &entry.session_id).await? else {
            self.report.left_out(Kind::Conversation, &key, "another conversation has its key here");
            return Ok(());
        };
        for (what, count) in &transcript.losses {
            self.report.left_out(Kind::Conversation, &key, format!("{what} ({count})"));
        }
        let mut detail = format!("{} messages", transcript.shown());
        if place != key {
            detail += &format!(", as {place}, because another conversation has its key here");
        }

        let store = self.store.clone();
        let write = async move {
            if is_there {
                return Ok(());
            }
            for (key, bytes) in std::mem::take(&mut transcript.blobs) {
                put_attachment(&store, &place, &key, bytes.into(), SystemClock.now()).await?;
            }
            let draft =
                SessionDraft::new(place.clone(), store.session(&place).await?, entry.updated_at);
            if draft.state().log.end > 0 {
                return Err(StoreError::Contended);
            }
            let mut write = transcript.write(draft, entry);
            let mut result = store.write_session(write.clone()).await;
            // A label is not worth a conversation.
            if let Err(WriteError::Taken(_)) = result {
                let entry = write.next.as_mut().and_then(|next| next.value.entry.as_mut());
                entry
                    .into_iter()
                    .for_each(|it| it.label = it.label.take().map(|label| label + " (OpenClaw)"));
                result = store.write_session(write).await;
            }
            result.map_err(|error| match error {
                WriteError::Store(error) => error,
                _ => StoreError::Contended,
            })
        };
        self.once(item, &detail, write).await
    }

    /// The key for the conversation `id`, and whether it is there already.
    async fn place(
        &self,
        key: &SessionKey,
        id: &str,
    ) -> Result<Option<(SessionKey, bool)>, StoreError> {
        let aside =
            SessionKey::new(&AgentId::new(key.agent()), &format!("openclaw:{}", key.rest()));
        for key in [Some(key.clone()), aside.ok()].into_iter().flatten() {
            let state = self.store.session(&key).await?.map(|it| it.value).unwrap_or_default();
            match state.entry {
                Some(entry) if entry.session_id == id => return Ok(Some((key, true))),
                None if state.log.end == 0 => return Ok(Some((key, false))),
                _ => {}
            }
        }
        Ok(None)
    }

    async fn sender(&mut self, account: &str, sender: &str) -> Result<(), StoreError> {
        let pairings = Pairings::new(self.store.clone());
        let now = SystemClock.now();
        let item = Item::named(Kind::Sender, format!("{sender} on {account}"));
        let channel = account.split('/').next().unwrap_or(account);
        let is_owner = self.config.gateway.commands.owner_allow_from.is_empty()
            && self.owned.insert(channel.into())
            && pairings.first(channel).await?.is_none();
        let detail = if is_owner {
            "the owner there, unless allowFrom or commands.ownerAllowFrom names one"
        } else {
            ""
        };
        let request = PairingRequest::new("", sender, "", "", now);
        self.once(item, detail, pairings.approve(account, &request, now)).await
    }

    /// OpenClaw keeps it with a job, and we in the workspace. One that was not copied is not ours to write to.
    async fn checklist(&mut self, agent: &str, text: String) -> Result<(), ImportError> {
        let agent = AgentId::new(agent);
        let workspace = self.config.gateway.agents.workspace(&agent);
        let usual = workspace
            .filter(|it| it.starts_with(&self.config.state_dir))
            .map(|it| it.join("HEARTBEAT.md"));
        let (file, advice) = match usual {
            Some(file) if matches!(tokio::fs::try_exists(&file).await, Ok(false)) => (file, ""),
            _ => (
                self.config.state_dir.join(format!("HEARTBEAT-{agent}.md")),
                "; move it to HEARTBEAT.md in the workspace",
            ),
        };
        let item = Item::named(Kind::Files, format!("the heartbeat checklist of {agent}"));
        let detail = format!("{}{advice}", file.display());
        let path = file.clone();
        let write = move || {
            create_private_file(&path, &text).map_err(|error| ImportError::file(&path, error))
        };
        self.once(item, &detail, blocking(&file, write)).await
    }

    /// Copies a file or a folder, if there is one. After the first time it only compares.
    pub(crate) async fn copy(&mut self, from: PathBuf, to: PathBuf) -> Result<(), ImportError> {
        let exists = async |path| !matches!(tokio::fs::try_exists(path).await, Ok(false));
        if !exists(&from).await {
            return Ok(());
        }
        let item = Item::named(Kind::Files, to.display().to_string());
        let is_done = exists(&to).await && self.marks.get(&item.mark()).await?.is_some();
        let mut copier = Copier { writes: !is_done && !self.report.dry_run, ..Copier::default() };
        let writes = copier.writes;
        let source = from.clone();
        let Copier { new, mut passed, .. } =
            blocking(&from, move || copier.copy(&source, &to).map(|()| copier)).await?;
        if writes {
            self.marks.update(&item.mark(), |mark| *mark = Some(String::new())).await?;
        }
        if is_done {
            passed.extend(new);
            self.report.add(Kind::Files, Outcome::Earlier, &item.name, "");
        } else {
            let detail = format!("{} files from {}", new.len(), from.display());
            self.report.add(Kind::Files, Outcome::Imported, &item.name, detail);
        }
        for file in passed.iter().take(MAX_NAMED_FILES) {
            self.report.left_out(
                Kind::Files,
                file.display(),
                "it differs from what is here, which stays",
            );
        }
        if let Some(more @ 1..) = passed.len().checked_sub(MAX_NAMED_FILES) {
            self.report.left_out(
                Kind::Files,
                from.display(),
                format!("{more} more files that differ"),
            );
        }
        Ok(())
    }
}
