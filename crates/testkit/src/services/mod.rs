//! Real servers on loopback, for the tests that `cargo xtask services` runs. Each test starts its
//! own. Vault and etcd need TLS and authentication, and are administered over a second, plain port.

mod emulator;
mod etcd;
mod gateway;
mod http;
mod kubernetes;
mod launch;
mod minio;
mod moto;
mod pki;
mod probe;
mod process;
mod proxy;
mod redis;
mod standby;
mod swtpm;
mod tls;
mod vault;

pub use self::emulator::{Counts, emulate_sgx};

pub use self::etcd::EtcdServer;
pub use self::gateway::{Gateway, Message, Reply};
pub use self::kubernetes::Pod;
pub use self::launch::{free_ports, program};
pub use self::minio::MinioServer;
pub use self::moto::MotoServer;
pub use self::pki::Pki;
pub use self::probe::{enclave_file, start_probe};
pub use self::process::Process;
pub use self::proxy::Proxy;
pub use self::redis::RedisServer;
pub use self::standby::{KvCopy, Standby};
pub use self::swtpm::Swtpm;
pub use self::tls::{TlsStream, connect_tls};
pub use self::vault::VaultServer;
