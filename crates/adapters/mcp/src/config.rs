use std::collections::BTreeMap;
use std::path::PathBuf;

use cheliped_plugin::Exposure;
use cheliped_types::Token;
use cheliped_types::{is_default, record, words};
use serde::{Deserialize, Deserializer};

record! {
    /// How to reach one server: an entry of `mcp.servers`. It needs either `command` or `url`.
    #[derive(Default)]
    pub struct McpConfig {} optional {
        /// `false` leaves the server out. The default is `true`.
        enabled: Option<bool>,
        /// The program. It is started directly, never through a shell.
        command: Option<String>,
        /// The program's arguments. Secrets belong in `env`.
        args: Vec<String>,
        /// The program's whole environment. Nothing is inherited.
        #[serde(deserialize_with = "scalars")]
        env: BTreeMap<String, Token>,
        /// The program's working folder. The default is the gateway's.
        cwd: Option<PathBuf>,
        /// The address of a server that speaks streamable HTTP. It may hold a key.
        url: Option<Token>,
        /// Headers for every request to `url`.
        #[serde(deserialize_with = "scalars")]
        headers: BTreeMap<String, Token>,
        /// The transport. By default it follows from `command` or `url`, with which it must agree.
        transport: Option<Transport>,
        /// How long connecting and listing the tools may take. The default is 30 seconds.
        connection_timeout_ms: Option<u64>,
        /// How long a call may take. The default is 60 seconds.
        request_timeout_ms: Option<u64>,
        /// Which of the server's tools are used.
        tool_filter: ToolFilter,
        /// How to log in to `url`. It replaces an `Authorization` header.
        auth: Option<Auth>,
        /// The details of an OAuth login.
        oauth: OAuthConfig,
        /// How models reach the tools. By default, each is offered as a tool.
        exposure: Exposure,
        /// What the server is for. Models read it before each tool's description.
        description: Option<String>,
    }

    /// Tools by the server's own names for them, in which `*` stands for any text.
    #[derive(Default)]
    pub struct ToolFilter {} optional {
        /// The only tools that are used. By default, all are.
        include: Option<Vec<String>>,
        /// The tools that are never used, even if they are included.
        exclude: Vec<String>,
    }

    /// The details of an OAuth login. Most servers need none.
    #[derive(Default)]
    pub struct OAuthConfig {} optional {
        /// The scopes to ask for, with spaces between. By default, those that the server names.
        scope: Option<String>,
        /// The id of a registered client. Without one, a client is registered for each login.
        client_id: Option<String>,
        /// The secret of the client that `client_id` names.
        client_secret: Option<Token>,
        /// The address of a client metadata document, for servers that take it as a client's id.
        client_metadata_url: Option<String>,
        /// Where the browser is sent after the login: an `http` address on loopback.
        redirect_url: Option<String>,
        /// Whose login the server is used under. The default is one login for all sessions.
        identity: Identity,
    }
}

words! {
    /// How messages reach a server.
    pub enum Transport {
        /// Through a child process's standard input and output.
        Stdio = "stdio",
        /// By streamable HTTP.
        StreamableHttp = "streamable-http",
        /// By HTTP+SSE, which streamable HTTP has replaced. It is refused.
        Sse = "sse",
    }

    /// A way to log in.
    pub enum Auth {
        /// MCP authorization.
        OAuth = "oauth",
    }

    /// Whose login a server is used under.
    #[derive(Default)]
    pub enum Identity {
        /// One login serves every session.
        #[default]
        Shared = "shared",
    }
}

impl McpConfig {
    /// A server that runs as a child process.
    pub fn stdio(command: &str, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new().command(command).args(Vec::from_iter(args.into_iter().map(Into::into)))
    }

    /// A server that is reached by streamable HTTP.
    pub fn http(url: &str) -> Self {
        Self::new().url(Token::new(url))
    }
}

impl ToolFilter {
    pub(crate) fn allows(&self, tool: &str) -> bool {
        let any = |patterns: &[String]| {
            patterns.iter().any(|glob| cheliped_types::text::fits(glob.trim(), tool))
        };
        self.include.as_deref().is_none_or(any) && !any(&self.exclude)
    }
}

/// Reads a map whose values may also be written as numbers and booleans.
fn scalars<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Token>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string, a number or a boolean")]
    enum Scalar {
        Text(String),
        Number(serde_json::Number),
        Flag(bool),
    }
    let token = |scalar| match scalar {
        Scalar::Text(text) => Token::new(text),
        Scalar::Number(number) => Token::new(number.to_string()),
        Scalar::Flag(flag) => Token::new(flag.to_string()),
    };
    let map = BTreeMap::<String, Scalar>::deserialize(from)?;
    Ok(map.into_iter().map(|(key, value)| (key, token(value))).collect())
}
