//! The streams of an asynchronous scan.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_core::Stream;
use sealstone_platform::Result;

use super::cancellation::CancelledCommits;
use super::chunks::{ChunkedScan, IterSource};
use crate::Entry;

/// An async stream of keys and values in key order: the counterpart of [`Iter`](crate::Iter).
///
/// It shows the entries as they were when it was first polled. After an error it ends. Read it with
/// [`try_next`](Self::try_next), or as a [`Stream`].
#[doc(alias("AsyncIter", "async iterator", "cursor", "scan"))]
#[must_use = "a stream reads nothing until it is polled"]
pub struct EntryStream(pub(super) ScanStream<(Bytes, Bytes)>);

/// Like an [`EntryStream`], with other items: keys alone, or entries with their deadlines.
#[doc(alias("KeyStream"))]
#[must_use = "a stream reads nothing until it is polled"]
pub struct ScanStream<T> {
    pub(super) scan: ChunkedScan,
    convert: fn(Entry) -> Result<T>,
}

impl EntryStream {
    pub(super) fn new(cancelled_commits: &CancelledCommits, source: IterSource) -> Self {
        let scan = ChunkedScan::new(cancelled_commits, source);
        Self(ScanStream { scan, convert: |entry| Ok((entry.key, entry.value)) })
    }

    /// Reverses the stream, so that it yields the entries from the last to the first.
    ///
    /// # Panics
    /// If the stream has been polled.
    #[doc(alias("reverse", "descending"))]
    pub fn rev(self) -> Self {
        Self(self.0.rev())
    }

    /// Leaves out `key` and all keys before it. See [`Iter::after`](crate::Iter::after).
    ///
    /// # Panics
    /// If the stream has been polled.
    #[doc(alias("start_after", "paginate", "page"))]
    pub fn after(mut self, key: impl AsRef<[u8]>) -> Self {
        let key = key.as_ref().to_vec();
        self.0.scan.narrow(move |iter| Ok(iter.after(key)));
        self
    }

    /// Leaves out `key` and all keys after it. See [`Iter::before`](crate::Iter::before).
    ///
    /// # Panics
    /// If the stream has been polled.
    pub fn before(mut self, key: impl AsRef<[u8]>) -> Self {
        let key = key.as_ref().to_vec();
        self.0.scan.narrow(move |iter| Ok(iter.before(key)));
        self
    }

    /// Yields only the keys. See [`Iter::keys`](crate::Iter::keys).
    pub fn keys(mut self) -> ScanStream<Bytes> {
        self.0.scan.skip_values();
        self.0.yielding(|entry| Ok(entry.key))
    }

    /// Yields each entry with its deadline.
    pub fn entries(self) -> ScanStream<Entry> {
        self.0.yielding(Ok)
    }

    /// Returns the next entry, or `None` at the end. It needs no crate of stream adapters.
    ///
    /// It is cancel-safe: if the future is dropped, no entry is lost.
    #[doc(alias = "next")]
    pub async fn try_next(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        self.0.try_next().await
    }
}

impl<T> ScanStream<T> {
    /// See [`EntryStream::rev`].
    #[doc(alias("reverse", "descending"))]
    pub fn rev(mut self) -> Self {
        self.scan.reverse();
        self
    }

    /// Returns the next item, or `None` at the end. It is cancel-safe.
    #[doc(alias = "next")]
    pub async fn try_next(&mut self) -> Result<Option<T>> {
        std::future::poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await.transpose()
    }

    /// Returns how many items are left.
    pub async fn try_count(mut self) -> Result<u64> {
        let mut count = 0;
        while self.try_next().await?.is_some() {
            count += 1;
        }
        Ok(count)
    }

    pub(super) fn yielding<U>(self, convert: fn(Entry) -> Result<U>) -> ScanStream<U> {
        ScanStream { scan: self.scan, convert }
    }
}

impl Stream for EntryStream {
    type Item = Result<(Bytes, Bytes)>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Pin::new(&mut self.0).poll_next(context)
    }
}

impl<T> Stream for ScanStream<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let item = ready!(self.scan.poll_next(context)).map(|entry| entry.and_then(self.convert));
        if let Some(Err(_)) = item {
            self.scan.end();
        }
        Poll::Ready(item)
    }
}

impl fmt::Debug for EntryStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EntryStream").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ScanStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScanStream").finish_non_exhaustive()
    }
}
