//! What has become of a commit under the writer's lock, and what its caller is told in the end.

use sealstone_platform::{Error, ErrorKind, Result};

use super::context::Context;
use super::errors::{indeterminate, read_not_durable, stored_but_not_anchored};
use super::publisher::Unpublished;
use super::writer::Writer;
use crate::types::sequence::Sequence;

/// An answer that depends on the commits so far, and so is held back until those are published.
#[derive(Clone)]
pub(super) enum Staged {
    /// The commit ends with this sequence.
    Written(Sequence),
    /// An increment has written this sum.
    Incremented(i64),
    /// Nothing was written, since there was nothing to write.
    Nothing,
    /// Nothing was written, because of what the store holds.
    Refused(Error),
}

/// Where a commit stands when the writer's lock is released.
#[derive(Clone)]
pub(super) struct WriteResult {
    outcome: Result<Staged>,
    /// The commits up to the end of its group. `None` if the group could not be written.
    unpublished: Option<Unpublished>,
}

impl Staged {
    /// Takes the result of [`Writer::stage`].
    #[inline]
    pub fn from_writer(staged: Result<Sequence>) -> Result<Self> {
        match staged {
            Ok(sequence) => Ok(Self::Written(sequence)),
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(Self::Refused(error)),
            Err(error) => Err(error),
        }
    }

    fn has_written(&self) -> bool {
        matches!(self, Self::Written(_) | Self::Incremented(_))
    }
}

impl WriteResult {
    #[inline]
    pub fn new(writer: &Writer, staged: Result<Staged>, written: &Result<()>) -> Self {
        let Err(cause) = written else {
            return Self { outcome: staged, unpublished: Some(writer.unpublished()) };
        };
        let error = match staged {
            Ok(staged) if staged.has_written() => indeterminate(cause),
            Ok(_) => read_not_durable(cause),
            Err(own) => own,
        };
        Self { outcome: Err(error), unpublished: None }
    }

    /// Publishes the commits up to the end of the group, and turns a refusal into its error.
    ///
    /// A commit that wrote nothing publishes the earlier ones too. Its answer may stem from one of them,
    /// which must then be neither lost nor hidden from a retry.
    #[inline(always)]
    pub fn publish(self, context: Context) -> Result<Staged> {
        let Some(unpublished) = self.unpublished else { return self.outcome };
        let published = context.publisher.wait_and_publish(context.env, unpublished);
        let staged = self.outcome?;
        published.map_err(|cause| not_published(context, &staged, &cause))?;
        match staged {
            Staged::Refused(error) => Err(error),
            staged => Ok(staged),
        }
    }
}

/// The error of a commit whose group was written, and then could not be synced or anchored.
#[cold]
fn not_published(context: Context, staged: &Staged, cause: &Error) -> Error {
    if !staged.has_written() {
        return read_not_durable(cause);
    }
    match context.tree.health().check_not_failed() {
        Ok(()) => stored_but_not_anchored(cause),
        Err(_) => indeterminate(cause),
    }
}
