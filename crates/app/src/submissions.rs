//! Admitting the messages that an application has submitted in SQL.
//!
//! The queue is a namespace of empty records under `<tenant>/<conversation>/<order>/<run>`, of which the
//! first two parts are digests. Every node may work on it at once: each sends a conversation's messages
//! in their order and under their keys, so a message that another has sent already is a repeat.

use std::collections::{BTreeSet, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::Duration;

use cheliped_agents::{Error, Submission};
use cheliped_store::digest::digest;
use cheliped_store::{Bus, RecordQuery, RecordWrite, Records, StoreError, WriteError};
use futures::{FutureExt, StreamExt, stream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::scope::Scope;
use crate::{Conversation, Input, Node};

/// The queue's namespace, and the topic on which the bus tells of a new message.
const QUEUE: &str = "submissions";
/// How often the queue is looked at, since the bus can lose word of a message.
const POLL: Duration = Duration::from_secs(5);
/// How long the reason for a refusal can be asked for.
const REFUSAL_KEPT: Duration = Duration::from_hours(24);
const PAGE: usize = 256;
const CONVERSATIONS_AT_ONCE: usize = 8;

/// Admits the messages that have been submitted in SQL. Each tenant has a task of its own, so that
/// one whose agent is slow to look up delays no other. The future never completes.
pub async fn admit_submissions(node: Weak<dyn Node>, store: Arc<dyn Records>, bus: Arc<dyn Bus>) {
    let mut wakes = bus.subscribe(QUEUE).chain(stream::pending());
    let mut tasks = JoinSet::new();
    // The tenants that have a task, and whether it may have missed a message.
    let mut busy = HashMap::<String, bool>::new();
    loop {
        let tenants = groups(&*store, "").await.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot look for messages that were submitted in SQL");
            BTreeSet::new()
        });
        for tenant in tenants {
            busy.entry(tenant.clone()).and_modify(|has_missed| *has_missed = true).or_insert_with(
                || {
                    let (node, store) = (node.clone(), store.clone());
                    tasks.spawn(async move {
                        // A panic, as in a store, would leave the tenant busy for ever.
                        let admit =
                            AssertUnwindSafe(Box::pin(admit_tenant(&node, &*store, &tenant)));
                        let _ = admit.catch_unwind().await;
                        tenant
                    });
                    false
                },
            );
        }
        let poll_at = Instant::now() + POLL;
        loop {
            tokio::select! {
                biased;
                Some(Ok(tenant)) = tasks.join_next() => if busy.remove(&tenant) == Some(true) {
                    break;
                },
                _ = wakes.next() => break,
                () = sleep_until(poll_at) => break,
            }
        }
        while wakes.next().now_or_never().is_some() {}
    }
}

/// The different beginnings of the queue's keys, from `prefix` up to and with the next slash.
async fn groups(store: &dyn Records, prefix: &str) -> Result<BTreeSet<String>, StoreError> {
    let (mut groups, mut query) = (BTreeSet::new(), RecordQuery::new(QUEUE, prefix, PAGE));
    loop {
        let page = store.list_records(query.clone()).await?;
        let names = page.iter().filter_map(|(key, _)| key.strip_prefix(prefix)?.split_once('/'));
        groups.extend(names.map(|(name, _)| format!("{prefix}{name}/")));
        // The tilde sorts after every key of the last group.
        let after = groups.last().map(|group| format!("{group}~"));
        if page.len() < PAGE || after == query.after {
            return Ok(groups);
        }
        query.after = after;
    }
}

async fn admit_tenant(node: &Weak<dyn Node>, store: &dyn Records, tenant: &str) {
    let warn = |error: Error| tracing::warn!(%error, "cannot admit a message from SQL yet");
    let admit = |conversation: String| async move {
        let Some(node) = node.upgrade() else { return };
        admit_conversation(&node, &conversation).await.unwrap_or_else(warn);
    };
    match groups(store, tenant).await {
        Ok(all) => stream::iter(all).for_each_concurrent(CONVERSATIONS_AT_ONCE, admit).await,
        Err(error) => warn(error.into()),
    }
}

/// Stops at the first message that has to wait, so that none overtakes it.
async fn admit_conversation(node: &Arc<dyn Node>, prefix: &str) -> Result<(), Error> {
    let store = node.services().sessions.store.clone();
    loop {
        let page = store.list_records(RecordQuery::new(QUEUE, prefix, PAGE)).await?;
        for (key, record) in &page {
            let mut parts = key.rsplit('/');
            if let Some((id, order)) = parts.next().zip(parts.next().and_then(|it| it.parse().ok()))
            {
                admit(node, id, order).await?;
            }
            let remove = RecordWrite::new(QUEUE, key, Some(record.version), None);
            if let Err(WriteError::Store(error)) = store.write_records(vec![remove]).await {
                return Err(error.into());
            }
        }
        if page.len() < PAGE {
            return Ok(());
        }
    }
}

/// Sends the message with this `order` as the run `id`, or refuses it for good, unless it is gone.
async fn admit(node: &Arc<dyn Node>, id: &str, order: u64) -> Result<(), Error> {
    let table = Submission::table(node.services().sessions.store.clone()).expiring(REFUSAL_KEPT);
    let is_waiting = |it: &Submission| it.order == order && it.refusal.is_none();
    let Some(message) = table.get(id).await?.filter(is_waiting) else { return Ok(()) };
    let (tenant, user) = (message.tenant.clone(), Some(message.user.clone()));
    let conversation =
        Conversation::new(Scope { node: node.clone(), tenant, user }, &message.conversation);
    let refusal = match conversation.send(Input::of(&message)).await {
        Err(error) if error.is_retryable() => return Err(error),
        // The run has been stored before, and erased since.
        Ok(_) | Err(Error::NotFound(_)) => None,
        Err(error) => {
            tracing::error!(run = id, %error, "a message that was submitted in SQL is refused");
            Some(error.to_string())
        }
    };
    let settle = |stored: &mut Option<Submission>| {
        if let Some(mut message) = stored.take_if(|it| is_waiting(it)) {
            message.refusal.clone_from(&refusal);
            *stored = refusal.is_some().then_some(message);
        }
    };
    Ok(table.update(id, settle).await?)
}

/// Admits the message of the user in `scope` that is to become the run `id`, if one waits.
///
/// # Errors
///
/// Fails for the reason that keeps the message from being admitted.
pub(crate) async fn admit_now(scope: &Scope, id: &str) -> Result<(), Error> {
    let (user, store) = (scope.user()?, scope.node.services().sessions.store.clone());
    let table = Submission::table(store);
    let is_own = |it: &Submission| it.tenant == user.tenant && it.user == user.id;
    let Some(message) = table.get(id).await?.filter(is_own) else { return Ok(()) };
    let tenant = digest(&[&user.tenant], 16);
    let prefix = format!("{tenant}/{}/", digest(&[&user.id, &message.conversation], 16));
    let admitted = Box::pin(admit_conversation(&scope.node, &prefix)).await;
    match table.get(id).await?.map(|message| message.refusal) {
        None => Ok(()),
        Some(None) => admitted,
        Some(Some(why)) => Err(Error::invalid(format!("the message was refused: {why}"))),
    }
}
