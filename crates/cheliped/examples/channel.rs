//! A chat channel of one's own: each message becomes a file in a folder for its chat.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use cheliped::delivery::{Channel, ChannelInfo, Content, Format, Markup, Outgoing, SendError};
use cheliped::protocol::Route;
use cheliped_testkit::conformance::{self, Platform};

struct Folders(PathBuf, AtomicU64);

#[cheliped::async_trait]
impl Channel for Folders {
    fn info(&self) -> ChannelInfo {
        ChannelInfo::new("folders", Format::new(Markup::Plain, 1000_usize))
    }

    async fn send(&self, message: &Outgoing) -> Result<String, SendError> {
        let chat = message.route.to.as_deref().filter(|to| to.chars().all(char::is_alphanumeric));
        let (Some(chat), Content::Text(text, _)) = (chat, &message.content) else {
            return Err(SendError::Permanent("it takes text, for a chat named by a word".into()));
        };
        let id = format!("{:010}", self.1.fetch_add(1, Ordering::Relaxed));
        let written = tokio::fs::write(self.0.join(chat).join(&id), text).await;
        written.map(|()| id).map_err(|error| SendError::Permanent(error.to_string()))
    }
}

/// What the conformance suite sees of the platform.
struct Reader<'a>(&'a Path);

#[cheliped::async_trait]
impl Platform for Reader<'_> {
    fn route(&self) -> Route {
        Route::new("folders").to("ada")
    }

    async fn shown(&self) -> Vec<String> {
        let names = (0..).map(|id| self.0.join(format!("ada/{id:010}")));
        names.map_while(|name| std::fs::read_to_string(name).ok()).collect()
    }
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let root = tempfile::tempdir()?;
    std::fs::create_dir(root.path().join("ada"))?;
    // To use it, give it to `Gateway::builder().channel(..)`.
    let channel = Folders(root.path().into(), AtomicU64::new(0));
    let skipped = conformance::channel(&channel, &Reader(root.path())).await;
    println!("It passes. Skipped: {skipped:?}");
    Ok(())
}
