//! A client of HashiCorp Vault: key slots in its transit engine, and data keys in its KV version 2
//! engine. The anchor that uses it is in `anchor/vault.rs`.
//!
//! Each module imports only from the rows below it:
//!
//! | Modules | Job |
//! |---|---|
//! | `transit`, `courier`, `data_keys`, `clock` | The engine's traits: `KeyProvider`, `KeyCourier`, `DataKeySource`, `Clock` |
//! | `barrier` | Linearizable reads from a cluster whose nodes may lag |
//! | `kv`, `channel` | Requests that carry the token |
//! | `client` | [`Vault`], and its settings |
//! | `session`, `login`, `lockout` | Getting a token and keeping it valid |
//! | `server`, `path`, `response` | Requests, their paths and their errors |

mod barrier;
mod channel;
mod client;
mod clock;
mod courier;
mod data_keys;
mod kv;
mod lockout;
mod login;
mod path;
mod response;
mod server;
mod session;
mod transit;

pub(crate) use self::barrier::Barrier;
pub use self::client::Vault;
pub use self::clock::VaultClock;
pub use self::courier::VaultCourier;
pub use self::data_keys::VaultDataKeys;
pub use self::login::VaultLogin;
pub(crate) use self::path::SecretPath;
pub use self::transit::VaultKey;
