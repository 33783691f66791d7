//! Requests to one prefix of a bucket, with retries, and with errors that tell a missing object from an outage.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, PutMode, PutPayload};
use sealstone_platform::{Error, ErrorKind};
use tokio::runtime::Runtime;

/// A server that has never answered is more likely misspelt than down.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
const MAX_PAUSE: Duration = Duration::from_secs(1);
const MAX_LISTED: usize = 1 << 23;
/// The size of a page of a listing, and the most objects in one deletion.
const PAGE_OBJECTS: usize = 1000;

/// One for all buckets, so that none is ever dropped inside another runtime.
static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("sealstone-s3")
        .enable_all()
        .build()
});

/// How many requests of each kind a storage has sent, retries included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct S3Requests {
    /// Reads of a range.
    pub gets: u64,
    /// Whole objects, and the parts, starts and ends of uploads.
    pub puts: u64,
    /// Pages of listings.
    pub lists: u64,
    /// Deletions, of up to 1,000 objects each.
    pub deletes: u64,
}

#[derive(Clone, Copy)]
enum Kind {
    Get,
    Put,
    List,
    Delete,
}

pub(super) struct Bucket {
    client: AmazonS3,
    prefix: Path,
    pub url: String,
    patience: Duration,
    has_answered: AtomicBool,
    counts: [AtomicU64; 4],
}

/// Work that goes on while its caller does.
pub(super) struct Pending<T>(mpsc::Receiver<io::Result<T>>);

pub(super) fn start<T: Send + 'static>(
    work: impl Future<Output = io::Result<T>> + Send + 'static,
) -> Pending<T> {
    let (sender, receiver) = mpsc::sync_channel(1);
    match &*RUNTIME {
        Ok(runtime) => drop(runtime.spawn(async move { sender.send(work.await).ok() })),
        Err(cause) => drop(sender.send(Err(cause.kind().into()))),
    }
    Pending(receiver)
}

impl<T> Pending<T> {
    pub fn wait(self) -> io::Result<T> {
        self.0.recv().unwrap_or_else(|_| Err(io::Error::other("the S3 client has panicked")))
    }
}

impl Bucket {
    pub fn new(client: AmazonS3, prefix: Path, url: String, patience: Duration) -> Arc<Self> {
        Arc::new(Self {
            client,
            prefix,
            url,
            patience,
            has_answered: false.into(),
            counts: Default::default(),
        })
    }

    pub fn requests(&self) -> S3Requests {
        let [gets, puts, lists, deletes] = self.counts.each_ref().map(|count| count.load(Relaxed));
        S3Requests { gets, puts, lists, deletes }
    }

    /// As much of `range` as the object has, and its size.
    pub async fn get(self: Arc<Self>, name: String, range: Range<u64>) -> io::Result<(Bytes, u64)> {
        let (path, wanted) = (self.path(&name), (range.end - range.start) as usize);
        self.retry(Kind::Get, || async {
            let found = self
                .client
                .get_opts(&path, GetOptions::new().with_range(Some(range.clone())))
                .await?;
            let (size, mut bytes) = (found.meta.size, Vec::with_capacity(wanted));
            let mut body = found.into_stream();
            // However much the server sends, no more is taken than was asked for.
            while let Some(piece) = body.try_next().await? {
                let room = wanted - bytes.len();
                bytes.extend_from_slice(&piece[..piece.len().min(room)]);
                if piece.len() > room {
                    break;
                }
            }
            Ok((bytes.into(), size))
        })
        .await
    }

    /// Fails with `AlreadyExists` if other bytes are there.
    pub async fn create(self: Arc<Self>, name: String, bytes: Bytes) -> io::Result<()> {
        let path = self.path(&name);
        match self
            .retry(Kind::Put, || {
                self.client.put_opts(&path, bytes.clone().into(), PutMode::Create.into())
            })
            .await
        {
            // An attempt whose answer was lost may have made it.
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                let (found, _) = self.get(name, 0..bytes.len() as u64 + 1).await?;
                if found == bytes { Ok(()) } else { Err(cause) }
            }
            outcome => outcome.map(drop),
        }
    }

    /// The objects in `folder` and below, by their names from there, with their sizes.
    pub async fn list(self: Arc<Self>, folder: String) -> io::Result<Vec<(String, u64)>> {
        let path = self.path(&folder);
        let objects = self.retry(Kind::List, || {
            let describe = |object: object_store::ObjectMeta| {
                let name = object.location.as_ref().get(path.as_ref().len()..).unwrap_or_default();
                (name.trim_start_matches('/').to_owned(), object.size)
            };
            self.client.list(Some(&path)).map_ok(describe).take(MAX_LISTED).try_collect::<Vec<_>>()
        });
        // A server could send empty pages for ever.
        let endless = |_| {
            io::Error::other(Error::new(
                ErrorKind::Unavailable,
                format!("the listing of {} does not end; check the server", self.url),
            ))
        };
        let objects =
            tokio::time::timeout(20 * self.patience, objects).await.map_err(endless)??;
        self.counts[Kind::List as usize].fetch_add((objects.len() / PAGE_OBJECTS) as u64, Relaxed);
        if objects.len() == MAX_LISTED {
            return Err(io::Error::other(format!("it lists over {MAX_LISTED} objects")));
        }
        Ok(objects)
    }

    pub async fn delete(self: Arc<Self>, names: Vec<String>) -> io::Result<()> {
        for names in names.chunks(PAGE_OBJECTS) {
            let paths = || {
                futures_util::stream::iter(Vec::from_iter(
                    names.iter().map(|name| Ok(self.path(name))),
                ))
            };
            self.retry(Kind::Delete, || {
                self.client.delete_stream(paths().boxed()).try_collect::<Vec<_>>()
            })
            .await?;
        }
        Ok(())
    }

    pub async fn begin_upload(self: Arc<Self>, name: String) -> io::Result<String> {
        let path = self.path(&name);
        self.retry(Kind::Put, || self.client.create_multipart(&path)).await
    }

    pub async fn put_part(
        self: Arc<Self>,
        name: String,
        upload: String,
        index: usize,
        part: PutPayload,
    ) -> io::Result<PartId> {
        let path = self.path(&name);
        self.retry(Kind::Put, || self.client.put_part(&path, &upload, index, part.clone())).await
    }

    pub async fn end_upload(
        self: Arc<Self>,
        name: String,
        upload: String,
        parts: Vec<PartId>,
        size: u64,
    ) -> io::Result<()> {
        let path = self.path(&name);
        let Err(cause) = self
            .retry(Kind::Put, || self.client.complete_multipart(&path, &upload, parts.clone()))
            .await
        else {
            return Ok(());
        };
        // An attempt whose answer was lost may have ended it.
        let is_there = cause.to_string().contains("NoSuchUpload")
            && self.get(name, 0..1).await.is_ok_and(|found| found.1 == size);
        if is_there { Ok(()) } else { Err(cause) }
    }

    pub async fn abort_upload(self: Arc<Self>, name: String, upload: String) -> io::Result<()> {
        let path = self.path(&name);
        self.retry(Kind::Delete, || self.client.abort_multipart(&path, &upload)).await
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(Path::from(name).parts()).collect()
    }

    /// Each attempt sends the same bytes.
    async fn retry<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        kind: Kind,
        attempt: impl Fn() -> F,
    ) -> io::Result<T> {
        let patience = if self.has_answered.load(Relaxed) {
            self.patience
        } else {
            self.patience.min(FIRST_PATIENCE)
        };
        let (began, mut pause) = (Instant::now(), Duration::from_millis(20));
        loop {
            self.counts[kind as usize].fetch_add(1, Relaxed);
            let cause = match attempt().await {
                Ok(value) => {
                    self.has_answered.store(true, Relaxed);
                    return Ok(value);
                }
                Err(cause) => cause,
            };
            if let Some(error) = self.as_final(&cause) {
                return Err(error);
            }
            if began.elapsed() + pause > patience {
                let message = format!(
                    "{} cannot be reached ({}); check AWS_ENDPOINT_URL and the network",
                    self.url,
                    gist(&cause)
                );
                return Err(io::Error::other(Error::new(ErrorKind::Unavailable, message)));
            }
            // With jitter, so that clients which failed together do not return together.
            let share =
                sealstone_crypto::random().map_or(1.0, |[byte]| 0.5 + f64::from(byte) / 512.0);
            tokio::time::sleep(pause.mul_f64(share)).await;
            pause = MAX_PAUSE.min(2 * pause);
        }
    }

    /// Only S3's own word makes an object missing: a gateway that is down can answer 404 too.
    fn as_final(&self, cause: &object_store::Error) -> Option<io::Error> {
        let text = cause.to_string();
        let has_code = |code: &str| text.contains(&format!("<Code>{code}</Code>"));
        let has_status = |statuses: &[&str]| {
            statuses.iter().any(|status| text.contains(&format!("status code: {status}")))
        };
        let (kind, finding) = match cause {
            _ if has_code("NoSuchKey") => return Some(io::ErrorKind::NotFound.into()),
            _ if has_code("InvalidRange") => return Some(io::ErrorKind::UnexpectedEof.into()),
            _ if has_code("PreconditionFailed") => {
                return Some(io::ErrorKind::AlreadyExists.into());
            }
            _ if has_code("NoSuchBucket") => (
                ErrorKind::NotAStore,
                "its bucket does not exist; check the name, or create it".into(),
            ),
            _ if has_status(&["401", "403"]) => (
                ErrorKind::Io,
                format!(
                    "the credentials are refused ({}); check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the policy",
                    gist(cause)
                ),
            ),
            _ if has_code("NoSuchUpload")
                || has_status(&["400", "405", "501", "507"]) && !has_code("RequestTimeout")
                || text.contains("Received redirect without LOCATION") =>
            {
                (
                    ErrorKind::Io,
                    format!(
                        "the request is refused ({}); check AWS_REGION and the server",
                        gist(cause)
                    ),
                )
            }
            _ => return None,
        };
        Some(io::Error::other(Error::new(kind, format!("at {}, {finding}", self.url))))
    }
}

/// S3's code, or else the innermost cause. It is the server's text, so it is kept short and tame.
fn gist(cause: &object_store::Error) -> String {
    let text = cause.to_string();
    let code = text
        .split_once("<Code>")
        .and_then(|(_, rest)| rest.split_once('<'))
        .map(|(code, _)| code.to_owned());
    let innermost =
        std::iter::successors(Some(cause as &dyn std::error::Error), |cause| cause.source()).last();
    code.or(innermost.map(ToString::to_string))
        .unwrap_or_default()
        .chars()
        .take(200)
        .flat_map(char::escape_debug)
        .collect()
}
