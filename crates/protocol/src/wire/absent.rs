//! Lists of things that only OpenClaw has. Its clients show an error unless they are answered, and
//! the true answer is that there are none.

use serde_json::Value;

params_record! {
    /// Parameters of `question.list`. An agent's questions come as its reply.
    #[derive(Default)]
    pub struct QuestionListParams {}

    /// Parameters of `plugin.approval.list`. `exec.approval.list` has the approvals of all tools.
    #[derive(Default)]
    pub struct PluginApprovalListParams {}

    /// Parameters of `openclaw.approval.list`. No agent can ask to change the config.
    #[derive(Default)]
    pub struct SystemApprovalListParams {}

    /// Parameters of `node.list`. No device runs commands for the gateway.
    #[derive(Default)]
    pub struct NodeListParams {}
}

schema_record! {
    /// The result of `question.list`.
    #[derive(Default)]
    pub struct QuestionList {
        /// Always empty.
        questions: Vec<Value>,
    }

    /// The result of `node.list`.
    #[derive(Default)]
    pub struct NodeList {
        /// Always empty.
        nodes: Vec<Value>,
    }
}
