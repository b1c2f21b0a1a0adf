use std::time::Duration;

/// The bounds on a turn.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct WorkerConfig {
    /// How many responses with tool calls a run may have before it is stopped.
    pub max_tool_rounds: usize,
    /// Where a tool's result is cut, in characters.
    pub max_tool_result_chars: usize,
    /// How long a model may go without making progress.
    pub model_idle_timeout: Duration,
}

impl Default for WorkerConfig {
    fn default() -> Self {
        Self {
            max_tool_rounds: 100,
            max_tool_result_chars: 64_000,
            model_idle_timeout: Duration::from_mins(3),
        }
    }
}
