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
    /// Parameters of `skills.search`, which are ignored. No registry of skills is asked.
    #[derive(Default)]
    pub struct SkillsSearchParams {}

    /// Parameters of `skills.library.list`, which are ignored. Skills are only in folders.
    #[derive(Default)]
    pub struct SkillsLibraryParams {}

    /// Parameters of `usage.status`, which are ignored. No provider is asked for its quota.
    #[derive(Default)]
    pub struct ProviderQuotasParams {}

    /// The result of `skills.search`.
    #[derive(Default)]
    pub struct SkillsFound {
        /// Always empty.
        results: Vec<Value>,
    }

    /// The result of `skills.library.list`.
    #[derive(Default)]
    pub struct SkillsLibrary {
        /// Always empty.
        entries: Vec<Value>,
    }

    /// The result of `usage.status`.
    #[derive(Default)]
    pub struct ProviderQuotas {
        /// Always empty.
        providers: Vec<Value>,
    }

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
