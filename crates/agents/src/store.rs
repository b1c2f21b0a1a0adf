use cheliped_admission::RunStore;
use cheliped_store::{Blobs, Records};

/// Every port that a gateway needs of its store. Whatever implements them is one.
pub trait Store: RunStore + Records + Blobs {}

impl<S: RunStore + Records + Blobs> Store for S {}
