//! Admitting the messages that an application has submitted in SQL.
//!
//! Every node may do so at once. Each sends a user's messages in their order and under their keys,
//! so a message that another node has sent already is a repeat.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use cheliped_agents::{Error, Submission};
use cheliped_store::digest::digest;
use cheliped_store::{Bus, RecordQuery, StoreError};
use futures::{FutureExt, StreamExt, stream};
use tokio::time::timeout;

use crate::scope::{Scope, run_key};
use crate::{Conversation, Input, Node};

/// How often the store is looked at, since the bus can lose word of a message.
const POLL: Duration = Duration::from_secs(5);
/// How long the reason for a refusal can be asked for.
const REFUSAL_KEPT: Duration = Duration::from_hours(24);
const PAGE: usize = 64;
const USERS_AT_ONCE: usize = 16;

/// Admits the messages that have been submitted in SQL, for as long as `node` lives.
pub async fn admit_submissions(node: Weak<dyn Node>, bus: Arc<dyn Bus>) {
    let mut wakes = bus.subscribe(Submission::NAME).chain(stream::pending());
    while let Some(node) = node.upgrade() {
        if let Err(error) = Box::pin(admit_all(node)).await {
            tracing::warn!(%error, "cannot admit the messages that were submitted in SQL yet");
        }
        let _ = timeout(POLL, wakes.next()).await;
        while wakes.next().now_or_never().is_some() {}
    }
}

async fn admit_all(node: Arc<dyn Node>) -> Result<(), StoreError> {
    let store = node.services().sessions.store.clone();
    let mut query = RecordQuery::new(Submission::NAME, "", PAGE);
    loop {
        let page = store.list_records(query.clone()).await?;
        let users = page.iter().filter_map(|(key, _)| Some(key.split_once('/')?.0.to_owned()));
        let users = BTreeSet::from_iter(users);
        // The tilde sorts after the slash, and so after all keys of the last user.
        query.after = users.last().map(|user| format!("{user}~"));
        let node = &node;
        let admit = |user: String| async move {
            if let Err(error) = admit_own(node, &user, None).await {
                tracing::warn!(%error, "cannot admit a user's messages from SQL yet");
            }
        };
        stream::iter(users).for_each_concurrent(USERS_AT_ONCE, admit).await;
        if page.len() < PAGE || query.after.is_none() {
            return Ok(());
        }
    }
}

/// Admits the message of the user in `scope` that is to become the run `id`, if one waits.
///
/// # Errors
///
/// Fails for the reason that keeps the message from being admitted.
pub(crate) async fn admit_now(scope: &Scope, id: &str) -> Result<(), Error> {
    let user = scope.user()?;
    let user = digest(&[&user.tenant, &user.id], 16);
    let table = Submission::table(scope.node.services().sessions.store.clone());
    match table.get(&format!("{user}/{id}")).await? {
        Some(_) => Box::pin(admit_own(&scope.node, &user, Some(id))).await,
        None => Ok(()),
    }
}

/// Admits the messages of the user with this digest. Fails if the store does, or if the run `wanted`
/// is kept out.
async fn admit_own(node: &Arc<dyn Node>, user: &str, wanted: Option<&str>) -> Result<(), Error> {
    let table = Submission::table(node.services().sessions.store.clone()).expiring(REFUSAL_KEPT);
    let mut waiting = table.all(&format!("{user}/")).await?;
    waiting.sort_by_key(|submission| submission.order);
    // No message may overtake one that has to wait.
    let mut held_up = BTreeMap::<&str, String>::new();
    for submission in &waiting {
        let Submission { tenant, conversation, .. } = submission;
        let (tenant, own) = (tenant.clone(), Some(submission.user.clone()));
        let scope = Scope { node: node.clone(), tenant, user: own };
        let run = run_key(Some(&scope.user()?), Some(&submission.key))?;
        let is_wanted = wanted == Some(run.id());
        let sent = match held_up.get(conversation.as_str()) {
            _ if submission.is_refused && !is_wanted => continue,
            Some(why) => Err(Error::TryAgain(why.clone())),
            None => Conversation::new(scope, conversation).send(Input::of(submission)).await,
        };
        let next = match &sent {
            Err(error) if error.is_retryable() => {
                held_up.insert(conversation, error.to_string());
                Some(submission.clone())
            }
            // The run has been stored before, and erased since.
            Ok(_) | Err(Error::NotFound(_)) => None,
            Err(error) => {
                tracing::error!(%run, %error, "a message that was submitted in SQL is refused");
                let mut refused = submission.clone();
                refused.is_refused = true;
                Some(refused)
            }
        };
        if next.as_ref() != Some(submission) {
            let settle = |stored: &mut Option<Submission>| {
                if stored.as_ref().is_some_and(|stored| stored.order == submission.order) {
                    stored.clone_from(&next);
                }
            };
            table.update(&format!("{user}/{}", run.id()), settle).await?;
        }
        if is_wanted {
            return sent.map(drop);
        }
    }
    Ok(())
}
