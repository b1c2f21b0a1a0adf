//! The file tools. Each is a blocking function of its arguments and a [`Scope`].

mod edit;
mod find;
mod grep;
mod ls;
mod memory;
mod page;
mod path;
mod read;
mod scope;
mod upload;
mod walk;
mod write;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use cheliped_plugin::{
    BoxError, DynTool, Plugin, Registry, ToolContext, ToolError, ToolOutput, ToolSpec, parse_args,
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use self::scope::Scope;
use crate::PdfReader;

/// The settings of [`Files`].
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct FilesConfig {
    /// The folder that `~` stands for. By default there is none, and a path that starts with `~` is
    /// refused.
    pub home: Option<PathBuf>,
    /// The paths that no model may reach: the store, the config file, the token and files of
    /// secrets. While a workspace or a readable folder holds one of them, every call there is
    /// refused. Defaults to none.
    pub private: Vec<PathBuf>,
    /// What `read` opens PDFs with. By default it refuses them.
    pub pdf: Option<PdfReader>,
}

/// The plugin `files`: `read`, `write`, `edit`, `ls`, `grep`, `find`, `memory_search`, `memory_get`
/// and `UploadUserFile`, all confined to the workspace.
///
/// Clones of this plugin take turns to write, so none loses another's edit.
#[derive(Debug, Clone, Default)]
pub struct Files {
    config: Arc<FilesConfig>,
    /// One lock for all files, since links give a file many names.
    writing: Arc<Mutex<()>>,
    notes: Arc<memory::Index>,
}

impl Files {
    /// The file tools under `config`.
    pub fn new(config: FilesConfig) -> Self {
        Self { config: Arc::new(config), ..Self::default() }
    }

    /// The plugin's tools one by one, to add only some or to call one directly.
    pub fn tools(&self) -> impl Iterator<Item = impl DynTool + use<>> + use<> {
        [
            self.tool::<read::Read>(),
            self.tool::<write::Write>(),
            self.tool::<edit::Edit>(),
            self.tool::<ls::Ls>(),
            self.tool::<grep::Grep>(),
            self.tool::<find::Find>(),
            self.tool::<memory::Search>(),
            self.tool::<memory::Get>(),
            self.tool::<upload::Upload>(),
        ]
        .into_iter()
    }

    fn tool<C: Call>(&self) -> FileTool {
        FileTool {
            files: self.clone(),
            spec: || {
                let spec = ToolSpec::of::<C>(C::NAME, C::DESCRIPTION);
                if C::ONLY_READS { spec.read_only() } else { spec }
            },
            run: |args, scope| parse_args::<C>(args)?.run(scope),
        }
    }
}

impl Plugin for Files {
    fn name(&self) -> &str {
        "files"
    }

    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        self.tools().fold(registry, Registry::tool);
        Ok(())
    }
}

/// The arguments of a file tool, and what it does with them.
trait Call: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const DESCRIPTION: &str;
    const ONLY_READS: bool = false;

    fn run(self, scope: &Scope) -> Result<ToolOutput, ToolError>;
}

/// Runs one kind of [`Call`] off the runtime.
struct FileTool {
    files: Files,
    spec: fn() -> ToolSpec,
    run: fn(&str, &Scope) -> Result<ToolOutput, ToolError>,
}

#[async_trait]
impl DynTool for FileTool {
    fn spec(&self) -> ToolSpec {
        (self.spec)()
    }

    async fn call_json(&self, args: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let files = self.files.clone();
        let run = self.run;
        let args = args.to_owned();
        // A blocking task outlives this future, so it has to be told when that is dropped.
        let mut context = context.clone();
        context.cancellation = context.cancellation.child_token();
        let _stop = context.cancellation.clone().drop_guard();
        tokio::task::spawn_blocking(move || run(&args, &Scope::new(&files, &context)?)).await?
    }
}
