use std::fmt;
use std::mem::discriminant;
use std::sync::Arc;

use cheliped_sessions::{SessionKey, TranscriptEntry};
use cheliped_types::{
    ApprovalRequest, Message, ReplyPayload, Route, ToolCall, ToolResult, TurnOutcome,
};

use crate::{Hooks, ToolContext, ToolError, TurnStart, Verdict, guarded};

/// The [`Hooks`] of all plugins, run in the order in which they were added.
#[derive(Clone, Default)]
pub struct HookChain(Vec<(Arc<str>, Arc<dyn Hooks>)>);

/// Lets each hook change a copy of `$value`, which stands only if the hook returns well.
macro_rules! rewrite {
    ($chain:ident.$hook:ident($($arg:expr),*), $value:ident) => {
        for (plugin, hooks) in &$chain.0 {
            let mut copy = $value.clone();
            if guarded(plugin, stringify!($hook), hooks.timeout(), hooks.$hook($($arg,)* &mut copy)).await.is_some() {
                *$value = copy;
            }
        }
    };
}

macro_rules! tell {
    ($chain:ident.$hook:ident($($arg:expr),*)) => {
        for (plugin, hooks) in &$chain.0 {
            guarded(plugin, stringify!($hook), hooks.timeout(), hooks.$hook($($arg),*)).await;
        }
    };
}

impl HookChain {
    /// Appends `hooks`. The log names them as `plugin`.
    pub fn add(&mut self, plugin: &str, hooks: Arc<dyn Hooks>) {
        self.0.push((plugin.into(), hooks));
    }

    /// Appends all hooks of `later`.
    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// Whether there are no hooks.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Runs [`Hooks::before_turn`].
    pub async fn before_turn(&self, context: &ToolContext, start: &mut TurnStart) {
        rewrite!(self.before_turn(context), start);
    }

    /// Runs [`Hooks::after_turn`].
    pub async fn after_turn(&self, context: &ToolContext, outcome: &TurnOutcome) {
        tell!(self.after_turn(context, outcome));
    }

    /// Runs [`Hooks::before_tool`], and returns the approvals that `call` needs.
    ///
    /// # Errors
    ///
    /// Fails if a hook denies the call or fails itself.
    pub async fn before_tool(
        &self,
        context: &ToolContext,
        call: &mut ToolCall,
    ) -> Result<Vec<ApprovalRequest>, ToolError> {
        let mut reasons = Vec::new();
        for (plugin, hooks) in &self.0 {
            let verdict = hooks.before_tool(context, &call.name, &mut call.arguments);
            match guarded(plugin, "before_tool", hooks.timeout(), verdict).await {
                Some(Verdict::Allow) => {}
                Some(Verdict::Ask(reason)) => reasons.push(reason),
                Some(Verdict::Deny(reason)) => {
                    return Err(ToolError::new(format!("refused by {plugin}: {reason}")));
                }
                None => {
                    return Err(ToolError::new(format!(
                        "refused, because its guard {plugin} failed"
                    )));
                }
            }
        }
        // A person is shown the arguments that will be used, whichever hook changed them last.
        let subject = || format!("{} {}", call.name, call.arguments);
        Ok(Vec::from_iter(
            (!reasons.is_empty()).then(|| ApprovalRequest::new(subject(), reasons.join(" "))),
        ))
    }

    /// Runs [`Hooks::after_tool`].
    pub async fn after_tool(
        &self,
        context: &ToolContext,
        call: &ToolCall,
        result: &mut ToolResult,
    ) {
        rewrite!(self.after_tool(context, call), result);
        result.call_id.clone_from(&call.id);
    }

    /// Runs [`Hooks::before_write`].
    pub async fn before_write(&self, session: &SessionKey, message: &mut Message) {
        let shape = |message: &Message| {
            let ids = match message {
                Message::Assistant(response) => {
                    response.tool_calls().map(|call| call.id.clone()).collect()
                }
                Message::ToolResult(result) => vec![result.call_id.clone()],
                _ => Vec::new(),
            };
            (discriminant(message), ids)
        };
        for (plugin, hooks) in &self.0 {
            let mut copy = message.clone();
            let rewrite = async {
                hooks.before_write(session, &mut copy).await?;
                if shape(&copy) == shape(message) {
                    Ok(copy)
                } else {
                    Err("it changed the message's kind or its calls".into())
                }
            };
            if let Some(changed) =
                guarded(plugin, "before_write", hooks.timeout(), Box::pin(rewrite)).await
            {
                *message = changed;
            }
        }
    }

    /// Runs [`Hooks::after_write`].
    pub async fn after_write(&self, session: &SessionKey, entry: &TranscriptEntry) {
        tell!(self.after_write(session, entry));
    }

    /// Runs [`Hooks::before_send`].
    pub async fn before_send(&self, route: &Route, payload: &mut ReplyPayload) {
        rewrite!(self.before_send(route), payload);
    }

    /// Runs [`Hooks::after_send`].
    pub async fn after_send(&self, route: &Route, payload: &ReplyPayload, problem: Option<&str>) {
        tell!(self.after_send(route, payload, problem));
    }
}

impl fmt::Debug for HookChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(plugin, _)| plugin)).finish()
    }
}
