//! Records what concurrent Redis clients see of servers that fail over, and has Porcupine check that it is
//! linearizable.

mod clients;
mod history;
mod model;

pub use self::clients::{Clients, WriterConnection};
pub use self::history::{Counts, History};
pub use self::model::{Command, Key};
