//! The current configuration: which agents beat, with which runner, and which have a driver.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::agent::AgentHeartbeat;
use crate::runner::BeatRunner;

/// An agent's settings and the runner of the same configuration.
pub(crate) struct Assignment {
    pub(crate) agent: Arc<AgentHeartbeat>,
    pub(crate) runner: Arc<dyn BeatRunner>,
}

#[derive(Default)]
pub(crate) struct Roster {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    agents: BTreeMap<String, Arc<AgentHeartbeat>>,
    /// `None` before the first configuration and after closing.
    runner: Option<Arc<dyn BeatRunner>>,
    /// The agents that have a driver. A removed agent stays here until its beat is over, so that
    /// adding it back does not start a second driver.
    driven: BTreeSet<String>,
    is_closed: bool,
}

impl State {
    fn assignment(&self, id: &str) -> Option<Assignment> {
        Some(Assignment { agent: self.agents.get(id)?.clone(), runner: self.runner.clone()? })
    }
}

impl Roster {
    /// Replaces the configuration, and returns the agents for which the caller must start a driver.
    pub(crate) fn replace(
        &self,
        agents: Vec<AgentHeartbeat>,
        runner: Arc<dyn BeatRunner>,
    ) -> Vec<String> {
        let mut state = self.state.lock();
        state.agents =
            agents.into_iter().map(|agent| (agent.id.as_str().into(), Arc::new(agent))).collect();
        if state.is_closed {
            return Vec::new();
        }
        let added: Vec<_> =
            state.agents.keys().filter(|id| !state.driven.contains(*id)).cloned().collect();
        state.driven.extend(added.iter().cloned());
        let _previous = state.runner.replace(runner);
        // A runner's destructor may call back, so it runs after the lock is released.
        drop(state);
        added
    }

    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        let _previous = state.runner.take();
        drop(state);
    }

    pub(crate) fn agent(&self, id: &str) -> Option<Arc<AgentHeartbeat>> {
        self.state.lock().agents.get(id).cloned()
    }

    pub(crate) fn driven(&self) -> BTreeSet<String> {
        self.state.lock().driven.clone()
    }

    /// Returns true if the agent is configured and the roster is open.
    pub(crate) fn may_beat(&self, id: &str) -> bool {
        let state = self.state.lock();
        !state.is_closed && state.agents.contains_key(id)
    }

    /// Returns what the agent's driver works with next. After `None` the driver must end.
    pub(crate) fn assign_or_retire(&self, id: &str) -> Option<Assignment> {
        let mut state = self.state.lock();
        let assignment = state.assignment(id);
        if assignment.is_none() {
            state.driven.remove(id);
        }
        assignment
    }
}
