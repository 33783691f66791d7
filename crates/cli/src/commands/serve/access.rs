//! Who gets in: the certificates and the users, and reloading them while the server runs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use sealstone::Db;
use sealstone_server::{Role, Server, Setup, Tls, User};

use super::certificates::Certificates;
use super::config::ConfigFile;
use super::options::Options;
use crate::daemon::signals::Hangups;
use crate::daemon::sockets;
use crate::failure::Failure;
use crate::input::read_password;
use crate::output::logs::OPERATOR;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The files, and what they held at the start.
pub struct Access {
    certificates: Option<Certificates>,
    user_files: UserFiles,
    pub tls: CurrentTls,
    users: Vec<User>,
}

/// The certificates that the server has now. Clones share them. Hold the lock while giving them to the server.
#[derive(Clone)]
pub struct CurrentTls(Arc<Mutex<Option<Tls>>>);

struct UserFiles {
    config: Option<PathBuf>,
    default_password: Option<PathBuf>,
}

impl Access {
    pub fn read(options: &Options) -> Result<Self, Failure> {
        let user_files = UserFiles {
            config: options.config.clone(),
            default_password: options.client_password_file.clone(),
        };
        let users = user_files.read()?;
        if options.listen.is_some() && options.client_ca.is_none() && users.is_empty() {
            return Err(Failure::bad_input(
                "--listen needs a way to authenticate clients; pass --client-ca or \
                 --client-password-file, or name users in --config",
            ));
        }

        let mut certificates = Certificates::of(options);
        let tls = certificates.as_mut().map(Certificates::load).transpose()?;
        let tls = CurrentTls(Arc::new(Mutex::new(tls)));
        Ok(Self { certificates, user_files, tls, users })
    }

    pub fn set_up(&self, server: &Server, store: sealstone::Result<Db>) -> Result<(), Failure> {
        server.set_users(self.users.clone())?;
        // The password is that of a user called default, since a user can be replaced on its own.
        Ok(server.set_up(Setup { store, tls: self.tls.lock().clone(), password: None })?)
    }

    /// Starts a thread that reloads the certificates when they change, and everything at a hangup.
    pub fn keep_up_to_date(
        self,
        server: Arc<Server>,
        mut hangups: Option<Hangups>,
    ) -> Result<(), Failure> {
        let mut certificates = self.certificates.filter(Certificates::can_be_reloaded);
        let mut has_users = !self.users.is_empty();
        let mut reload_users = move |server: &Server| {
            let users = self.user_files.read()?;
            if has_users && users.is_empty() {
                return Err(Failure::bad_input(
                    "no user is left, so clients would need no password; restart the server if you \
                     mean that",
                ));
            }
            has_users = !users.is_empty();
            Ok(server.set_users(users)?)
        };

        sockets::spawn(move || {
            loop {
                thread::sleep(POLL_INTERVAL);
                let is_asked = hangups.as_mut().is_some_and(Hangups::take);
                if let Some(certificates) = &mut certificates
                    && (is_asked || certificates.have_changed())
                {
                    let outcome =
                        certificates.load().and_then(|tls| self.tls.replace(&server, tls));
                    log_reload("certificates", outcome);
                }
                if is_asked {
                    log_reload("users", reload_users(&server));
                }
            }
        })
    }
}

impl CurrentTls {
    pub fn lock(&self) -> MutexGuard<'_, Option<Tls>> {
        self.0.lock().expect("nothing panics under this lock")
    }

    fn replace(&self, server: &Server, tls: Tls) -> Result<(), Failure> {
        let mut current = self.lock();
        server.replace_tls(tls.clone())?;
        *current = Some(tls);
        Ok(())
    }
}

impl UserFiles {
    fn read(&self) -> Result<Vec<User>, Failure> {
        let mut users = match &self.config {
            Some(path) => ConfigFile::read(path)?.users()?,
            None => Vec::new(),
        };
        if let Some(path) = &self.default_password {
            users.push(User::new("default", &read_password(path)?, Role::Writer)?);
        }
        Ok(users)
    }
}

fn log_reload(what: &str, outcome: Result<(), Failure>) {
    match outcome {
        Ok(()) => tracing::info!(target: OPERATOR, "reloaded the {what}"),
        Err(failure) => {
            tracing::error!(target: OPERATOR, error = failure.to_string(), "kept the old {what}");
        }
    }
}
