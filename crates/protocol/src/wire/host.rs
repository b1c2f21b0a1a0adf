//! The methods about a gateway's files. They are not built in: whoever has the files
//! answers them, as the `cheliped` command does.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::{Method, Scope};
use crate::is_default;

params_record! {
    /// Parameters of `config.get`.
    #[derive(Default)]
    pub struct ConfigGetParams {}

    /// Parameters of `config.schema`.
    #[derive(Default)]
    pub struct ConfigSchemaParams {}

    /// Parameters of `exec.approvals.get`.
    #[derive(Default)]
    pub struct ExecPolicyParams {}

    /// Parameters of `logs.tail`.
    #[derive(Default)]
    pub struct LogsTailParams {} optional {
        /// The `cursor` of the last result, for only the lines after it.
        cursor: Option<u64>,
        /// The most lines, up to 5000. The default is 500.
        limit: Option<usize>,
        /// The most bytes to read, up to a million. The default is 250000.
        max_bytes: Option<u64>,
    }
}

schema_record! {
    /// The result of `config.get`: the config in force, with a placeholder for each secret.
    pub struct ConfigSnapshot {
        /// The config's file.
        path: PathBuf,
        /// Whether that file exists.
        exists: bool,
        /// Always true, since a config with mistakes is never in force.
        valid: bool = true,
        /// The config.
        config: Value,
        /// The same as text.
        raw: String,
        /// Tells that text from any other.
        hash: String,
    }

    /// The result of `config.schema`, from which a client lays out the config.
    pub struct ConfigLayout {
        /// A JSON Schema of the settings that the config has, not of all that it could have.
        schema: Value,
    }

    /// The result of `exec.approvals.get`: when commands need approval.
    pub struct ExecPolicySnapshot {
        /// The config's file, in which the policy is set.
        path: PathBuf,
        /// Whether that file exists.
        exists: bool,
        /// The policy.
        file: ExecPolicies,
        /// Tells this policy from any other.
        hash: String,
    }

    /// The policies for commands.
    pub struct ExecPolicies {
        /// Always 1.
        version: u32 = 1,
        /// The policy of every agent that has none of its own.
        defaults: ExecPolicy,
        /// The agents' own policies.
        agents: BTreeMap<String, ExecPolicy>,
    }

    /// One policy for commands.
    pub struct ExecPolicy {
        /// `full`, `allowlist` or `deny`.
        security: String,
        /// `off`, `on-miss` or `always`.
        ask: String,
        /// Always `deny`: what becomes of a command if nobody decides.
        ask_fallback: String = "deny".into(),
        /// The commands that the allowlist lets pass.
        allowlist: Vec<ExecPattern>,
    }

    /// One entry of an allowlist.
    pub struct ExecPattern {
        /// The entry as the config has it.
        pattern: String,
    }

    /// The result of `logs.tail`.
    pub struct LogsTail {
        /// The log's file.
        file: PathBuf,
        /// Where the next call goes on.
        cursor: u64,
        /// The file's length.
        size: u64,
        /// The lines, oldest first. Each is JSON with `time`, `level` and `message`.
        lines: Vec<String>,
        /// True if earlier lines are left out.
        truncated: bool = false,
        /// True if the file is not the one that the cursor was for.
        reset: bool = false,
    }
}

impl Method for ConfigGetParams {
    const NAME: &str = "config.get";
    const SCOPE: Option<Scope> = Some(Scope::READ);
    type Output = ConfigSnapshot;
}

impl Method for ConfigSchemaParams {
    const NAME: &str = "config.schema";
    const SCOPE: Option<Scope> = Some(Scope::READ);
    type Output = ConfigLayout;
}

impl Method for ExecPolicyParams {
    const NAME: &str = "exec.approvals.get";
    const SCOPE: Option<Scope> = Some(Scope::ADMIN);
    type Output = ExecPolicySnapshot;
}

impl Method for LogsTailParams {
    const NAME: &str = "logs.tail";
    const SCOPE: Option<Scope> = Some(Scope::READ);
    type Output = LogsTail;
}
