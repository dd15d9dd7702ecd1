//! Cancellation that follows ownership and remembers why.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use crate::Error;

#[derive(Clone, Default)]
pub(crate) struct Cancel(Arc<Node>);

#[derive(Default)]
struct Node {
    token: CancellationToken,
    cause: OnceLock<String>,
    parent: Option<Cancel>,
}

/// A guest that keeps renewing a deadline makes a chain of any length, so nothing here recurses.
impl Drop for Node {
    fn drop(&mut self) {
        let mut parent = self.parent.take();
        while let Some(mut node) = parent.and_then(|parent| Arc::into_inner(parent.0)) {
            parent = node.parent.take();
        }
    }
}

impl Cancel {
    pub fn child(&self) -> Self {
        Self(Arc::new(Node { token: self.0.token.child_token(), cause: OnceLock::new(), parent: Some(self.clone()) }))
    }

    /// The first cause wins.
    pub fn cancel(&self, cause: &str) {
        if !self.is_cancelled() {
            self.0.cause.get_or_init(|| cause.to_owned());
            self.0.token.cancel();
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.token.is_cancelled()
    }

    pub fn cause(&self) -> Option<&str> {
        let mut chain = std::iter::successors(self.is_cancelled().then_some(self), |node| node.0.parent.as_ref());
        chain.find_map(|node| node.0.cause.get()).map(String::as_str)
    }

    /// Whether it was cancelled itself, rather than through an ancestor.
    pub fn fired(&self) -> bool {
        self.0.cause.get().is_some()
    }

    pub async fn cancelled(&self) -> Error {
        self.0.token.cancelled().await;
        Error::cancelled(self.cause().unwrap_or_default())
    }

    /// Runs `work` until cancellation, and not at all after it.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        if let Some(cause) = self.cause() {
            return Err(Error::cancelled(cause));
        }
        self.try_run(work).await
    }

    /// As `run`, but work that needs no waiting is done even after cancellation.
    pub async fn try_run<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            biased;
            value = work => Ok(value),
            error = self.cancelled() => Err(error),
        }
    }
}
