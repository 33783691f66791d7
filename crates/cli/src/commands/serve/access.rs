//! Who gets in: the certificates and the users, and reloading them while the server runs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, SystemTime};

use sealstone::Db;
use sealstone_server::{Role, Server, Setup, Tls, User};

use super::certificates::Certificates;
use super::config::{CommandLine, Configuration};
use super::options::Options;
use crate::daemon::signals::Hangups;
use crate::daemon::sockets;
use crate::failure::Failure;
use crate::input::read_password;
use crate::output::logs::OPERATOR;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const DEFAULT_PASSWORD_KEY: &str = "client-password-file";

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
    command_line: CommandLine,
    first_configuration: Option<Configuration>,
    /// That of `--client-password-file`, which overrides the configuration's.
    given_password: Option<PathBuf>,
    has_users: bool,
}

impl Access {
    /// `configuration` is what `command_line` has given at the start.
    pub fn read(
        options: &Options,
        command_line: CommandLine,
        configuration: Option<Configuration>,
    ) -> Result<Self, Failure> {
        let configured_password =
            configuration.as_ref().and_then(|file| file.path(DEFAULT_PASSWORD_KEY));
        let given_password =
            options.client_password_file.clone().filter(|_| configured_password.is_none());
        let users = read_users(configuration.as_ref(), given_password.as_deref())?;
        let user_files = UserFiles {
            command_line,
            first_configuration: configuration,
            given_password,
            has_users: !users.is_empty(),
        };
        if options.listen.is_some() && options.client_ca.is_none() && users.is_empty() {
            return Err(Failure::bad_input(
                "--listen needs a way to authenticate clients; pass --client-ca or \
                 --client-password-file, or name users in --config",
            ));
        }

        let mut certificates = Certificates::of(options);
        let tls = certificates.as_mut().map(Certificates::load_first).transpose()?;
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
        let mut user_files = self.user_files;
        sockets::spawn(move || {
            loop {
                thread::sleep(POLL_INTERVAL);
                let is_asked = hangups.as_mut().is_some_and(Hangups::take);
                let now = SystemTime::now();
                if let Some(certificates) = &mut certificates
                    && (is_asked || certificates.need_reload(now))
                {
                    let outcome =
                        certificates.reload(now).and_then(|tls| self.tls.replace(&server, tls));
                    log_reload("certificates", outcome);
                }
                if is_asked {
                    log_reload("users", user_files.reload(&server));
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
    fn reload(&mut self, server: &Server) -> Result<(), Failure> {
        let configuration = Configuration::read(self.command_line)?;
        if let (Some(latest), Some(first)) = (&configuration, &self.first_configuration) {
            warn_of_other_changes(latest, first);
        }

        let users = read_users(configuration.as_ref(), self.given_password.as_deref())?;
        if self.has_users && users.is_empty() {
            return Err(Failure::bad_input(
                "no user is left, so clients would need no password; restart the server if you mean \
                 that",
            ));
        }
        let has_users = !users.is_empty();
        server.set_users(users)?;
        self.has_users = has_users;
        Ok(())
    }
}

fn read_users(
    configuration: Option<&Configuration>,
    given_password: Option<&Path>,
) -> Result<Vec<User>, Failure> {
    let mut users = configuration.map(Configuration::users).transpose()?.unwrap_or_default();
    let configured_password = configuration.and_then(|file| file.path(DEFAULT_PASSWORD_KEY));
    if let Some(path) = given_password.or(configured_password.as_deref()) {
        users.push(User::new("default", &read_password(path)?, Role::Writer)?);
    }
    Ok(users)
}

fn warn_of_other_changes(latest: &Configuration, first: &Configuration) {
    let mut keys = latest.changed_keys(first);
    keys.remove(DEFAULT_PASSWORD_KEY);
    if !keys.is_empty() {
        let keys = Vec::from_iter(keys).join(", ");
        tracing::warn!(target: OPERATOR, keys, "these changes take effect only at a restart");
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
