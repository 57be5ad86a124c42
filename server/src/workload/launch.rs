//! A query that is ready, and starts once it has been admitted.

use std::sync::Arc;

use futures::StreamExt;
use threescore_exec::{BatchStream, Prepared};
use threescore_resources::Account;
use threescore_types::Result;

use super::{Admission, admit};
use crate::environment::Viewpoint;
use crate::requests::Request;

pub struct Launch {
    pub prepared: Prepared,
    pub viewpoint: Arc<Viewpoint>,
    pub account: Arc<Account>,
    /// The request that planned it. A later one may be the first to ask for its rows.
    pub origin: Option<Arc<Request>>,
}

impl Launch {
    /// Waits in the queue, unless the query reads only constants and system views.
    pub async fn admit(&self) -> Result<Option<Arc<Admission>>> {
        if !self.prepared.reads_data() {
            return Ok(None);
        }
        admit(&self.viewpoint, &self.account, self.origin.as_deref()).await.map(Some)
    }

    /// The grant lasts as long as the stream.
    pub async fn start(&self) -> Result<BatchStream> {
        let admission = self.admit().await?;
        let batches = self.prepared.run()?.inspect(move |_| {
            let _owned_by_the_stream = &admission;
        });
        Ok(batches.boxed())
    }
}
