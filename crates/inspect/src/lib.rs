//! The methods by which clients look at a gateway's agents, skills, runs, outbox, usage and past
//! approvals. Each is
//! a function from the wire's parameters to its result, and fails as [`Error::UnknownAgent`] for an
//! agent that is not configured. An application calls them through its gateway.

mod approvals;
mod files;
mod menu;
mod outbox;
mod runs;
mod skills;
mod usage;

pub use approvals::{approval_history, grants, revoke_grant};
use cheliped_agents::input::given;
use cheliped_agents::{Agent, Error, Settings};
pub use files::{get_file, identity, list_files, set_file};
pub use menu::{commands, metadata, models, thinking_levels};
pub use outbox::list_outbox;
pub use runs::{find_run, list_calls, list_runs, run_details, standing};
pub use skills::skills;
pub use usage::usage;

/// The agent `id`, or that of the session `key`, or else the one that reports call the default.
fn agent<'a>(
    settings: &'a Settings,
    id: &Option<String>,
    key: &Option<String>,
) -> Result<&'a Agent, Error> {
    let roster = &settings.roster;
    match (given(id), given(key)) {
        (None, Some(key)) => Ok(roster.key(key, None)?.0),
        (id, _) => roster.get(id.unwrap_or(roster.first().as_str())),
    }
}

async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Unavailable(error.to_string()))
}
