use schemars::JsonSchema;

words! {
    /// When a system event is put before the agent.
    #[derive(Default, JsonSchema)]
    pub enum CronWakeMode {
        /// The agent is woken at once. This is the default.
        #[default]
        Now = "now",
        /// The event waits for the agent's next heartbeat.
        NextHeartbeat = "next-heartbeat",
    }
}
