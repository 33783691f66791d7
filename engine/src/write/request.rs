use sealstone_platform::{Error, ErrorKind, Result};

use crate::base::codec::Decoder;
use crate::base::operation::Operation;
use crate::base::sequence::Sequence;
use crate::version::Tree;

/// A commit that owns its bytes. Its sizes have been checked.
#[derive(Clone, Default)]
pub(crate) struct Request {
    encoded: Vec<u8>,
    pub requirements: Vec<Requirement>,
}

impl Request {
    pub fn push(&mut self, operation: &Operation) {
        operation.encode(&mut self.encoded);
    }

    pub(super) fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        let mut input = Decoder::new(&self.encoded);
        std::iter::from_fn(move || {
            (!input.is_empty())
                .then(|| Operation::decode(&mut input).expect("it was encoded by push"))
        })
    }
}

/// What a key must hold, or with no value that it must be absent, for a commit to happen.
#[derive(Clone)]
pub(crate) struct Requirement {
    pub key: Box<[u8]>,
    pub value: Option<Box<[u8]>>,
}

/// Checks against every earlier commit, visible yet or not. The caller holds the writer's lock.
pub(super) fn check_requirements(tree: &Tree, requirements: &[Requirement]) -> Result<()> {
    for (number, Requirement { key, value }) in (1..).zip(requirements) {
        if tree.get(key, Some(Sequence::LATEST))?.as_deref() != value.as_deref() {
            let message = format!(
                "requirement {number} of the batch does not hold in {}, so nothing was written; \
                 read the key again and retry",
                tree.tables.files.location()
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
    }
    Ok(())
}
