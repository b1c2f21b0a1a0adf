use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cheliped_plugin::{
    InputKind, Model, ModelError, ModelEvent, ModelInfo, ModelRequest, ModelStream, Prices,
};
use cheliped_types::StopReason;
use futures::future::select;
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc};

use crate::error::failed;
use crate::generate::{Generator, MAX_RESPONSE_TOKENS};
use crate::{Hub, LoadError, files};

/// More than this takes a CPU minutes to read, whatever the model would allow.
const WINDOW: u64 = 8192;
/// How often a call that is downloading or waiting for its turn shows that it is alive.
const PULSE: Duration = Duration::from_secs(1);

/// The one model in memory, with its folder. Whoever holds the lock on it may compute.
type Slot = Option<(PathBuf, Generator)>;
/// Unbounded, so that a slow reader holds up no other call. A response's length is its bound.
type Events = mpsc::UnboundedSender<Result<ModelEvent, ModelError>>;

/// Serves the models that it is given, and no others, so that a chat cannot start a download or
/// name a folder.
///
/// Calls take turns, and only the model used last stays in memory. Clones share both.
#[derive(Clone)]
pub struct LocalModel {
    hub: Hub,
    catalog: Vec<ModelInfo>,
    /// The models' folders, by id. Any other id in the catalog is a name on the hub.
    folders: BTreeMap<String, PathBuf>,
    slot: Arc<Mutex<Slot>>,
}

impl LocalModel {
    /// A server with no models yet, which downloads from `hub`.
    pub fn new(hub: Hub) -> Self {
        Self { hub, catalog: Vec::new(), folders: BTreeMap::new(), slot: Arc::default() }
    }

    /// Serves the hub's model `name`, such as `HuggingFaceTB/SmolLM2-135M-Instruct`, under that id.
    #[must_use]
    pub fn pretrained(self, name: &str) -> Self {
        self.list(name)
    }

    /// Serves the model in `folder` as `id`.
    #[must_use]
    pub fn folder(mut self, id: &str, folder: impl Into<PathBuf>) -> Self {
        self.folders.insert(id.into(), folder.into());
        self.list(id)
    }

    /// Downloads and reads the model `id` now, as its first call otherwise would. Cancel-safe.
    ///
    /// # Errors
    ///
    /// Fails if there is no model `id`, or it cannot be downloaded, read or run.
    pub async fn load(&self, id: &str) -> Result<(), LoadError> {
        self.take_turn(id).await.map(drop)
    }

    fn list(mut self, id: &str) -> Self {
        if !self.serves(id) {
            let info = ModelInfo::new(id).input([InputKind::Text]).no_tools(true);
            let info = info.cost(Prices::default());
            self.catalog.push(info.context_window(WINDOW).max_tokens(MAX_RESPONSE_TOKENS));
        }
        self
    }

    fn serves(&self, id: &str) -> bool {
        self.catalog.iter().any(|info| info.id == id)
    }

    /// Waits for the slot, and puts the model `id` in it.
    async fn take_turn(&self, id: &str) -> Result<OwnedMutexGuard<Slot>, LoadError> {
        let folder = match self.folders.get(id) {
            Some(folder) => folder.clone(),
            None if self.serves(id) => self.hub.fetch(id).await?,
            None => return Err(LoadError::NotFound(format!("{id} is not among the local models"))),
        };
        let mut slot = self.slot.clone().lock_owned().await;
        files::in_background(&folder, move |folder| {
            if slot.as_ref().is_none_or(|(loaded, _)| loaded != folder) {
                // Dropped first, so that two never have to fit.
                *slot = None;
                *slot = Some((folder.into(), Generator::load(folder)?));
            }
            Ok(slot)
        })
        .await
    }

    async fn respond(
        self,
        request: ModelRequest,
        events: Events,
    ) -> Result<StopReason, ModelError> {
        let mut slot = self.take_turn(&request.model.id).await?;
        let emit = move |event| events.send(Ok(event)).is_ok();
        let respond = move || match &mut *slot {
            Some((_, generator)) => generator.respond(&request, emit),
            None => Err(failed("it is not loaded")),
        };
        // From inside candle's pool, no operation has to wake a thread and wait for it.
        let in_pool = || candle_core::utils::with_threadpool(respond);
        tokio::task::spawn_blocking(in_pool).await.map_err(failed)?
    }
}

#[async_trait]
impl Model for LocalModel {
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, ModelError> {
        let (events, receiver) = mpsc::unbounded_channel();
        let response = self.clone().respond(request.clone(), events.clone());
        tokio::spawn(async move {
            let finish = async { events.send(response.await.map(ModelEvent::Finished)) };
            select(pin!(events.closed()), pin!(finish)).await;
        });
        Ok(Box::pin(futures::stream::unfold(receiver, |mut receiver| async {
            let event = tokio::time::timeout(PULSE, receiver.recv()).await;
            Some((event.unwrap_or(Some(Ok(ModelEvent::Progress)))?, receiver))
        })))
    }

    fn catalog(&self) -> &[ModelInfo] {
        &self.catalog
    }
}

impl fmt::Debug for LocalModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalModel").field("catalog", &self.catalog).finish_non_exhaustive()
    }
}
