//! Reads the configuration file and its users. An error names the line, but never quotes it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{self, Path, PathBuf};

use sealstone_server::{Role, User};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::failure::Failure;
use crate::format::escape::is_terminal_control;
use crate::format::text;
use crate::input::{read_file, read_password};

pub struct ConfigFile {
    /// It is absolute, and so is every path that is resolved against it.
    path: PathBuf,
    text: String,
}

#[derive(Deserialize)]
struct Users {
    #[serde(default)]
    users: BTreeMap<Spanned<String>, UserEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table such as [users.NAME]")]
struct UserEntry {
    #[serde(with = "RoleName")]
    role: Role,
    password_file: Spanned<PathBuf>,
    databases: Option<Spanned<Vec<u8>>>,
}

#[derive(Deserialize)]
#[serde(remote = "Role", rename_all = "lowercase")]
enum RoleName {
    Reader,
    Writer,
    Admin,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let unreadable =
            |cause: io::Error| Failure::bad_input(format!("cannot read {path:?}: {cause}"));
        let absolute = path::absolute(path).map_err(unreadable)?;
        // It is read more than once, and a pipe would then be empty.
        if !absolute.metadata().map_err(unreadable)?.is_file() {
            return Err(unreadable(io::Error::other("it is not a regular file")));
        }

        let bytes = read_file(&absolute)?;
        let mut decoded = text::validated(text::decode(&bytes[..]).map_err(unreadable)?);
        let mut text = String::new();
        decoded.read_to_string(&mut text).map_err(unreadable)?;
        Ok(Self { path: absolute, text })
    }

    pub fn users(&self) -> Result<Vec<User>, Failure> {
        let Users { users } = self.parse()?;
        users.into_iter().map(|(name, entry)| self.user(&name, entry)).collect()
    }

    fn user(&self, name: &Spanned<String>, entry: UserEntry) -> Result<User, Failure> {
        let password = read_password(&self.resolve(entry.password_file.get_ref()))
            .map_err(|failure| self.error_at(entry.password_file.span(), failure))?;
        let user = User::new(name.get_ref(), &password, entry.role)
            .map_err(|error| self.error_at(name.span(), error))?;
        let Some(databases) = entry.databases else { return Ok(user) };
        let span = databases.span();
        user.databases(databases.into_inner()).map_err(|error| self.error_at(span, error))
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        toml::from_str(&self.text).map_err(|error| {
            let mut fault = error.message().to_owned();
            // Only a user has fields, and every key below a table's header is in that table.
            if fault.starts_with("unknown field") {
                fault += "; if it is an option of the server, move it above the first [users.NAME]";
            }
            self.error_at(error.span().unwrap_or_default(), fault)
        })
    }

    /// A value as it is written in the file.
    pub(super) fn source(&self, span: Range<usize>) -> &str {
        &self.text[span]
    }

    /// A relative path begins at the file's directory.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        self.path.parent().expect("a file has a directory").join(path)
    }

    pub(super) fn error(&self, fault: impl Display) -> Failure {
        Failure::bad_input(format!("{:?}: {fault}", self.path))
    }

    pub(super) fn error_at(&self, span: Range<usize>, fault: impl Display) -> Failure {
        let line = self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
        let fault = fault.to_string().replace(is_terminal_control, " ");
        Failure::bad_input(format!("{:?}, line {line}: {fault}", self.path))
    }
}
