use schemars::JsonSchema;

words! {
    /// When a system event is put before the agent.
    #[derive(Default, JsonSchema)]
    pub enum CronWakeMode {
        /// At once.
        #[default]
        Now = "now",
        /// With the agent's next heartbeat.
        NextHeartbeat = "next-heartbeat",
    }
}
