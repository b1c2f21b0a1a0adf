//! Preparing the folders in which a turn's tools work.

use std::path::Path;

use cheliped_types::{Message, Note};

use super::Agent;
use crate::HostError;
use crate::folder::{file_name, name, save, within};

impl Agent<'_> {
    /// The workspace, if the turn has one and a tool to work in it with.
    pub(super) fn usable_workspace(&self) -> Option<&Path> {
        let has_tool = ["read", "write", "exec"].iter().any(|tool| self.offer.has(tool));
        self.context.workspace.as_deref().filter(|_| has_tool)
    }

    pub(super) async fn make_own_folder(&self) {
        let own = self
            .context
            .workspace
            .as_ref()
            .filter(|_| self.context.workspace != self.turn.spec.workspace);
        if let Some(own) = own
            && let Err(error) = tokio::fs::create_dir_all(own).await
        {
            tracing::warn!(folder = %own.display(), %error, "cannot create a turn's folder");
        }
    }

    /// Makes the session's three folders, unless the run has used a tool before.
    pub(super) async fn prepare_folder(&self) {
        let has_begun = self
            .conversation
            .items()
            .iter()
            .any(|item| item.is_own && matches!(item.message, Message::ToolResult(_)));
        let Some(workspace) = self.usable_workspace().filter(|_| !has_begun) else { return };
        let folder = name(&self.turn.session);
        let prepared = within(workspace, move |workspace| {
            for part in ["input", "output", "temp"] {
                workspace.create_dir_all(format!("{folder}/{part}"))?;
            }
            Ok(())
        });
        if let Err(error) = prepared.await {
            tracing::warn!(session = %self.turn.session, %error, "cannot prepare the session's folder");
        }
    }

    /// Puts the files that came with the input into `input/`, and notes where they are.
    pub(super) async fn save_input_files(&mut self) -> Result<(), HostError> {
        let Some(workspace) = self.usable_workspace() else { return Ok(()) };
        let mut saved = Vec::new();
        for file in self.conversation.unsaved_files() {
            let Some(bytes) = self.host.blob(&file.blob).await? else { continue };
            let folder = format!("{}/input", name(&self.turn.session));
            let name = file_name(&file, &bytes);
            match within(workspace, move |workspace| save(workspace, &folder, &name, &bytes)).await
            {
                Ok(path) => saved.push(Message::Note(Note::Saved { blob: file.blob, path })),
                Err(error) => tracing::warn!(blob = file.blob, %error, "cannot save an attachment"),
            }
        }
        self.conversation.record(saved).await
    }
}
