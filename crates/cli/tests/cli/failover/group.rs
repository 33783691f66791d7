//! Server processes that share a store and an anchor in etcd. Each reaches the services through proxies of its own.

use std::path::PathBuf;
use std::time::Duration;

use sealstone_testkit::eventually;
use sealstone_testkit::linearizability::WriterConnection;
use sealstone_testkit::resp::Client;
use sealstone_testkit::services::{EtcdServer, MinioServer, Process, Proxy};

use crate::running_server::harness::get;
use crate::scratch::Scratch;

const USER: &str = WriterConnection::LOGIN;

pub struct Group {
    pub members: Vec<Member>,
    pub scratch: Scratch,
    etcd: EtcdServer,
    minio: Option<MinioServer>,
}

pub struct Member {
    pub process: Process,
    pub to_anchor: Proxy,
    pub to_bucket: Option<Proxy>,
    pub socket: PathBuf,
}

impl Group {
    pub fn in_bucket() -> Self {
        Self { minio: Some(MinioServer::start()), ..Self::in_directory() }
    }

    pub fn in_directory() -> Self {
        let scratch = Scratch::new();
        scratch.write("password", USER);
        let config = format!("[users.{USER}]\nrole = 'admin'\npassword-file = 'password'\n");
        scratch.write("config.toml", config);
        Self { members: Vec::new(), scratch, etcd: EtcdServer::start(), minio: None }
    }

    pub fn add(&mut self, options: &str) {
        self.members.push(self.start(self.members.len(), options));
    }

    /// The process that had this index must have ended.
    pub fn start(&self, index: usize, options: &str) -> Member {
        let to_anchor = Proxy::new(self.etcd.port, Duration::ZERO);
        let to_bucket = self.minio.as_ref().map(|minio| Proxy::new(minio.port, Duration::ZERO));
        let store = if self.minio.is_some() { "s3://bucket/db" } else { "data" };
        let mut command = self.scratch.command(&format!(
            "serve {store} --config config.toml --socket {index}.socket --metrics 127.0.0.1:0 \
             --anchor etcd://127.0.0.1:{}/anchors/db --write-buffer 64KiB {options}",
            to_anchor.port
        ));
        command.envs(self.etcd.variables());
        if let (Some(minio), Some(proxy)) = (&self.minio, &to_bucket) {
            command.envs(minio.variables());
            command.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", proxy.port));
        }

        let (process, _) =
            Process::until_it_says(&mut command, self.scratch.dir(), "listening on ");
        let socket = self.scratch.path(&format!("{index}.socket"));
        Member { process, to_anchor, to_bucket, socket }
    }

    /// The words that send an administrator's command to a member.
    pub fn as_admin(index: usize) -> String {
        format!("--server unix://{USER}@{index}.socket --server-password-file password")
    }

    /// Waits until a load balancer would find exactly one writer.
    pub fn writer(&self) -> usize {
        let mut writers = Vec::new();
        eventually(|| {
            writers = Vec::from_iter(
                (0..self.members.len())
                    .filter(|index| get(&self.members[*index].process, "/writer").0 == 200),
            );
            writers.len() == 1
        });
        writers[0]
    }
}

impl Member {
    pub fn client(&self) -> Client {
        let mut client = Client::connect(&self.socket);
        client.expect(&format!("AUTH {USER} {USER} => +OK"));
        client
    }

    pub fn wait_until_healthy_standby(&self) {
        eventually(|| get(&self.process, "/metrics").1.contains("\nsealstone_replica 1\n"));
        eventually(|| get(&self.process, "/health").0 == 200);
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the log of {:?}:\n{}", self.socket, self.process.log());
        }
    }
}
