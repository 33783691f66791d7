//! Getting the keys of a store's files from its data key source.

use sealstone_platform::{Error, ErrorKind, Result};

use super::Terms;
use crate::keyring::{Custodian, Deposit, StoreId};
use crate::manifest::{Change, State};
use crate::storage::Files;

/// Supplies `state` with its keys. Returns the error for the first that has been retired, if any.
pub(crate) fn fetch_keys(
    files: &Files,
    state: &mut State,
    custodian: Option<&Custodian>,
) -> Result<Option<Error>> {
    let location = files.location();
    let is_lacking = |key: &&mut crate::keyring::FileKey| key.secret().is_none();
    let mut deposits = Vec::from_iter(state.witness);
    deposits.extend(state.deposited_keys().filter(is_lacking).filter_map(|key| key.deposit()));
    let custodian = match custodian {
        _ if deposits.is_empty() => return Ok(None),
        Some(custodian) => custodian,
        None => {
            let message = format!(
                "the store in {location} keeps its data keys in a data key source, and none was \
                 given; open it with its source"
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
    };
    let (source, mut keys) = (custodian.location(), custodian.fetch(&deposits)?.into_iter());
    if state.witness.is_some() && keys.next().flatten().is_none() {
        let message = format!(
            "{source} does not have the data keys of the store in {location}; open it with the \
             source that it was made with"
        );
        return Err(Error::new(ErrorKind::WrongKey, message));
    }
    let mut first_gone = None;
    for (key, fetched) in state.deposited_keys().filter(is_lacking).zip(keys) {
        first_gone = first_gone.or(fetched.is_none().then(|| key.name()));
        key.supply(fetched);
    }
    Ok(first_gone.map(|name| {
        let message = format!(
            "{source} no longer has the key of {}, so this is an old copy of the store, or another \
             copy has retired that key; put the latest copy back, or restore a backup",
            files.label(name)
        );
        Error::new(ErrorKind::Rollback, message)
    }))
}

pub(crate) fn custodian(terms: &Terms, store: StoreId) -> Option<Custodian> {
    terms.data_keys.clone().map(|source| Custodian::new(source, store))
}

/// Ties `state` to the custodian's source, unless it is tied already.
pub(crate) fn record_source(state: &mut State, custodian: Option<&Custodian>) -> Result<()> {
    if let Some(custodian) = custodian.filter(|_| state.witness.is_none()) {
        let (id, key) = custodian.take()?;
        state.apply_own(&[Change::KeySource(Deposit::of(id, &key))]);
    }
    Ok(())
}
