//! The handles that are both typed and asynchronous. They encode and decode on the caller's thread, so
//! keys and values need not be `'static`.

mod expiry;
mod keyspace;
mod scans;
mod stream;

pub use keyspace::AsyncTypedKeyspace;
pub use stream::TypedStream;
